"""TensorFlow 2's behavior, its adapter, and versions that we do not support."""
import json
import sys

import pytest

import tf_ascend
from tests.rehearsal import scripts
from tests.support import cli
from tests.training.helpers import ADAPTER, ROWS, fed_training, findings, tf
from tf_ascend import LossScaleOptimizer, Session, backends, tfcompat
from tf_ascend.base.errors import UserError

only_on_2 = pytest.mark.skipif(ADAPTER != "npu_device", reason="needs TensorFlow 2")


@pytest.fixture
def v2_behavior(graph):
    """Builds graphs as a script does that never calls disable_v2_behavior."""
    tf.enable_resource_variables()
    tf.enable_control_flow_v2()
    tf.enable_v2_tensorshape()
    tf.enable_tensor_equality()
    yield
    tf.disable_v2_behavior()
    tf.disable_control_flow_v2()
    tf.disable_tensor_equality()


def scaled_training(config):
    x, loss, _ = fed_training()
    train = LossScaleOptimizer(tf.train.AdamOptimizer(0.1)).minimize(loss, tf.train.get_or_create_global_step())
    initializer = tf.global_variables_initializer()
    with tf.Session(config=config) as sess:
        sess.run(initializer)
        return [sess.run([loss, train], {x: ROWS[:rows]})[0] for rows in (8, 8, 3)]


@pytest.mark.parametrize("script", [
    scaled_training, scripts.host_op_between_layers, scripts.host_op_in_a_cond, scripts.host_op_in_a_while_loop,
    scripts.learning_rate_from_python, scripts.table_in_a_dataset, scripts.fused_lstm])
def test_a_graph_with_v2_behavior_trains_as_on_stock_tensorflow(v2_behavior, script):
    with tf.Graph().as_default():
        expected = script(tf.ConfigProto())
    assert script(tf_ascend.config_proto()) == pytest.approx(expected, rel=1e-5)
    assert not findings("error") and tf_ascend.report()["graphs"][-1]["offloaded"]


SCRIPT = """
import numpy as np, tensorflow.compat.v1 as tf
{}
    x = tf.placeholder(tf.float32, [None, 4])
    step = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.matmul(x, tf.get_variable("w", [4, 1])) ** 2))
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for rows in (8, 3):
            sess.run(step, {{x: np.ones([rows, 4])}})
"""


@pytest.mark.parametrize("start", [
    "tf.disable_v2_behavior()\nif True:", pytest.param("tf.disable_eager_execution()\nif True:", marks=only_on_2),
    pytest.param("with tf.Graph().as_default():", marks=only_on_2)])
def test_run_takes_a_compat_v1_script(tmp_path, start):
    (tmp_path / "job.py").write_text(SCRIPT.format(start))
    done = cli("run", "--report", "report.json", "job.py")
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert [found for found in report["findings"] if found["severity"] != "note"] == []
    assert (report["graphs"][-1]["offloaded"], report["graphs"][-1]["builds"]) == (True, 2)


@only_on_2
def test_a_script_that_leaves_eager_execution_on_is_told_the_switch(tmp_path):
    (tmp_path / "job.py").write_text(SCRIPT.format("if True:"))
    done = cli("run", "job.py")
    assert done.returncode == 1 and "Fix: Call tf.compat.v1.disable_v2_behavior() first" in done.stderr


@pytest.mark.parametrize("version, cann, theirs", [
    ("1.15.5", "5.0.3", None), ("2.6.5", "9.0.0", None), ("2.6.5", "5.0.3", "1.15"),
    ("2.15.1", "9.0.0", "1.15 or 2.6.5")])
def test_the_rehearsal_says_when_its_tensorflow_is_not_the_targets(monkeypatch, version, cann, theirs):
    monkeypatch.setenv("TF_ASCEND_CANN", cann)
    monkeypatch.setattr(tfcompat, "VERSION", version)
    line = backends.current().describe()
    assert f"TensorFlow {version} is not the target's ({theirs})" in line if theirs else "target's" not in line


def test_an_unsupported_tensorflow_is_refused_except_on_plain(monkeypatch):
    monkeypatch.setattr(tfcompat, "VERSION", "2.18.0")
    with pytest.raises(UserError, match="^TensorFlow 2.18.0 is not supported.*TF_ASCEND_BACKEND=plain"):
        Session()
    monkeypatch.setenv("TF_ASCEND_BACKEND", "plain")
    with Session() as sess:
        assert sess.run(tf.constant(1) + 1) == 2
    with pytest.raises(UserError, match="^iterations_per_loop does not work on TensorFlow 2.18.0"):
        Session(iterations_per_loop=2)


@only_on_2
@pytest.mark.rehearsal_only
def test_npu_device_is_enabled_once_and_leaves_the_scripts_behavior(v2_behavior, tmp_path, monkeypatch):
    """As in the vendor's package, the attribute `compat` hides a module of that name."""
    (tmp_path / "npu_device" / "compat").mkdir(parents=True)
    (tmp_path / "npu_device" / "__init__.py").write_text("import npu_device.compat\nfrom . import _api as compat\n")
    (tmp_path / "npu_device" / "_api.py").write_text(
        "import tensorflow as tf\ncalls = []\ndef enable_v1():\n    calls.append(tf.compat.v1.disable_v2_behavior())\n")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        for _ in range(2):
            Session().close()
        assert len(sys.modules["npu_device._api"].calls) == 1 and tf.control_flow_v2_enabled()
    finally:
        for name in ("npu_device", "npu_device.compat", "npu_device._api"):
            sys.modules.pop(name, None)
