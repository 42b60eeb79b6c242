import importlib.util

import pytest

from tests.support import cli

SCRIPT = """
from npu_bridge.npu_init import *

started, _ = init_resource()
me = get_rank_id()
weight, overflow = tf.Variable(10.0 + me), tf.placeholder(tf.float32, [])
sgd = tf.train.GradientDescentOptimizer
scaled = NPULossScaleOptimizer(NPUDistributedOptimizer(sgd(1)), FixedLossScaleManager(8), is_distributed=True)
loss = weight * (1 + 2 * me) * overflow
steps = [each.minimize(loss) for each in (scaled, npu_distributed_optimizer_wrapper(sgd(1)))]
mine = tf.constant([me + 1.0, 5.0])
others = [hccl_ops.allgather(mine, 2), hccl_ops.allreduce(mine, "max"), hccl_ops.reduce_scatter(mine, "sum", 2)]
with tf.train.MonitoredTrainingSession(hooks=npu_hooks_append(), config=npu_config_proto()) as sess:
    for step in steps:
        sess.run(step, {overflow: 1})
    sess.run(steps[0], {overflow: [1, float("inf")][me]})
    with open(f"rank{me}.txt", "w") as file:
        print(sess.run(weight), *[values.tolist() for values in sess.run(others)], file=file)
"""


@pytest.mark.rehearsal_only
@pytest.mark.skipif(not importlib.util.find_spec("horovod"), reason="several ranks without NPUs need Horovod")
def test_two_ranks_broadcast_average_and_skip_together(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    done = cli("launch", "-n", "2", "tf-ascend", "run", "--as-is", "train.py", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    results = [(tmp_path / f"rank{rank}.txt").read_text().strip() for rank in range(2)]
    assert results == [f"6.0 [1.0, 5.0, 2.0, 5.0] [2.0, 5.0] [{share}]" for share in (3.0, 10.0)]
