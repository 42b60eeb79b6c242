"""An unedited Horovod script on the `npu` back end: over a mock of the adapter's ops, and over the real ones."""
import json

import pytest

from tests.support import ROOT, cli
from tf_ascend.target.installation import device_nodes

HCCL_OPS = """
import tensorflow as tf

calls = []

def allreduce(tensor, reduction, fusion=1, fusion_id=-1, group="hccl_world_group"):
    calls.append(f"allreduce {tensor.dtype.name} {reduction} fusion={fusion}")
    return tf.identity(tensor)

def allgather(tensor, rank_size, group="hccl_world_group"):
    calls.append(f"allgather {tensor.dtype.name} of {rank_size}")
    return tf.concat([tensor] * rank_size, 0)

def broadcast(tensor, root_rank, fusion=2, fusion_id=0, group="hccl_world_group"):
    calls.extend(f"broadcast {each.dtype.base_dtype.name} from {root_rank} fusion={fusion}" for each in tensor)
    return [tf.identity(each) for each in tensor]
"""
GRAPH = """
import json
import tensorflow as tf
import horovod.tensorflow as hvd

hvd.init()
table, weight = tf.Variable([[1.0], [2.0]]), tf.Variable(3.0)
tf.Variable(True, trainable=False)
loss = tf.reduce_sum(tf.gather(table, [1]) * weight)
optimizer = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(0.5), compression=hvd.Compression.fp16)
step = optimizer.minimize(loss, tf.train.get_or_create_global_step())
count = hvd.allreduce(tf.constant([1], tf.int64), average=False)
hook = hvd.BroadcastGlobalVariablesHook(1)
"""


def test_every_collective_goes_to_hccl_in_a_type_that_it_has(tmp_path):
    (tmp_path / "npu_bridge" / "hccl").mkdir(parents=True)
    (tmp_path / "npu_bridge" / "__init__.py").touch()
    (tmp_path / "npu_bridge" / "hccl" / "hccl_ops.py").write_text(HCCL_OPS)
    (tmp_path / "train.py").write_text(GRAPH + """
hook.begin()
from npu_bridge.hccl.hccl_ops import calls
print(json.dumps([hvd.rank(), hvd.size(), count.dtype.name, calls]))
""")
    job = {"TF_ASCEND_BACKEND": "npu", "RANK_SIZE": 4, "RANK_ID": 2, "PYTHONPATH": ROOT}
    result = cli("run", "train.py", cwd=tmp_path, env={**job, "RANK_TABLE_FILE": "table.json"})
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == [2, 4, "int64", [
        "allgather float32 of 4", "allgather int32 of 4", "allreduce float32 sum fusion=1", "allgather int64 of 4",
        "broadcast float32 from 1 fusion=2", "broadcast float32 from 1 fusion=2",
        "broadcast int32 from 1 fusion=0", "broadcast int64 from 1 fusion=0"]]


@pytest.mark.npu
def test_two_ranks_train_through_the_adapter(tmp_path):
    if sum(node.name[-1].isdigit() for node in device_nodes()) == 1:
        pytest.skip("needs two cards")
    (tmp_path / "train.py").write_text(GRAPH + """
with tf.train.MonitoredTrainingSession(hooks=[hook]) as session:
    session.run(step)
    print("result", json.dumps([value.tolist() for value in session.run([table, weight, count])]))
""")
    result = cli("launch", "-n", "2", "tf-ascend", "run", "train.py", cwd=tmp_path)
    assert result.stdout.count("result [[[1.0], [0.5]], 2.0, [2]]") == 2, result.stdout + result.stderr
    graphs = json.loads(next(tmp_path.glob("output/*/report_1.json")).read_text())["graphs"]
    assert {name.split()[0] for graph in graphs if graph["offloaded"] for name in graph["collectives"]} == {
        "HcomAllGather", "HcomAllReduce", "HcomBroadcast"}
