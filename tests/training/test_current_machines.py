"""Overflow, changing shapes and the CM_* variables on today's releases and chips, over mocks of the adapter."""
import sys
import types

import numpy as np
import pytest

import tf_ascend
from tests.training.helpers import ADAPTER, findings, tf
from tf_ascend import DistributedOptimizer, LossScaleOptimizer, Session
from tf_ascend.base.errors import UserError

LARGEST = 65504.0


class MockChip:
    """A chip's overflow flag, with the ops that read it and one op that can overflow."""

    def __init__(self, saturates):
        self.saturates, self.flag = saturates, False

    def to_float16(self, x):
        def cast(value):
            if value > LARGEST and self.saturates:
                self.flag = True
            return np.float32(value if value <= LARGEST else LARGEST if self.saturates else np.inf)

        return tf.reshape(tf.py_func(cast, [x], tf.float32), [])

    def first_ops(self):
        def get(addr):  # It fills its argument, and returns nothing of use.
            return tf.zeros_like(tf.assign(addr, self._read(tf.float32)), optimize=False)

        return {"npu_alloc_float_status": lambda: tf.raw_ops.VariableV2(shape=[8], dtype=tf.float32),
                "npu_get_float_status": get,
                "npu_clear_float_status": lambda addr: tf.py_func(self._clear, [addr], tf.float32)}

    def v2_ops(self):
        return {"npu_get_float_status_v2": lambda: self._read(tf.int32),
                "npu_clear_float_status_v2": lambda: tf.py_func(self._clear, [], tf.float32).op}

    def _read(self, dtype):
        return tf.py_func(lambda: np.full([8], self.flag, dtype.as_numpy_dtype), [], dtype)

    def _clear(self, *after):
        self.flag = False
        return np.zeros([8], "float32")


@pytest.fixture
def attach(mock_bridge, monkeypatch):
    def attach(cann, chip, ops, inf_nan=None):
        """`inf_nan` is the adapter's answer, or None for one that cannot be asked."""
        monkeypatch.setenv("TF_ASCEND_CANN", cann)
        monkeypatch.setenv("TF_ASCEND_CHIP", chip)
        package = sys.modules[ADAPTER]
        package.gen_npu_ops = mock_bridge.helper.helper.get_gen_ops.return_value = types.SimpleNamespace(**ops)
        plugin = package if ADAPTER == "npu_device" else mock_bridge.estimator.npu.npu_plugin
        monkeypatch.setitem(sys.modules, "npu_bridge.estimator.npu.npu_plugin", plugin)
        if inf_nan is None:
            del plugin.is_inf_nan_enabled
        else:
            plugin.is_inf_nan_enabled.return_value = inf_nan

    return attach


@pytest.mark.parametrize("cann, name, inf_nan, saturates, op_sets", [
    ("5.0.3", "910", None, True, ["first_ops"]),
    ("6.0.RC1", "910", None, True, ["first_ops"]),
    ("9.0.0", "910", False, True, ["first_ops", "v2_ops"]),
    ("9.0.0", "A3", False, True, ["v2_ops"]),  # The script has switched the mode.
    ("9.0.0", "A2", True, False, ["first_ops", "v2_ops"]),
    ("9.0.0", "A3", True, False, []),
    ("9.0.0", "A2", None, False, []),
    ("9.0.0", "910", None, False, ["first_ops"]),  # The chip is not what we think: inf, and a flag that stays clear.
])
def test_the_scaler_skips_exactly_the_steps_that_overflow(attach, cann, name, inf_nan, saturates, op_sets):
    chip = MockChip(saturates)
    attach(cann, name, {key: op for one in op_sets for key, op in getattr(chip, one)().items()}, inf_nan)
    weight, x = tf.Variable(1.0), tf.placeholder(tf.float32, [])
    train = LossScaleOptimizer(tf.train.GradientDescentOptimizer(0.25)).minimize(weight * chip.to_float16(x))
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        seen = []
        for value in (1, 1e5, 1, 1e5):
            sess.run(train, {x: value})
            seen.append(sess.run([weight, "loss_scale/scale:0"]))
    assert seen == [[0.75, 2**15], [0.75, 2**14], [0.5, 2**14], [0.5, 2**13]]


@pytest.mark.parametrize("cann", ["5.0.3", "7.0.0", "9.0.0"])
def test_a_short_batch_under_a_cond_is_compiled_per_shape(monkeypatch, cann):
    monkeypatch.setenv("TF_ASCEND_CANN", cann)
    x = tf.placeholder(tf.float32, [None, 2])
    y = tf.matmul(x, tf.Variable(tf.ones([2, 1])))
    loss = tf.reduce_mean(tf.square(tf.cond(tf.placeholder_with_default(True, []), lambda: y * 0.5, lambda: y)))
    train = LossScaleOptimizer(tf.train.GradientDescentOptimizer(0.01)).minimize(loss)
    with Session() as sess:
        sess.run(tf.global_variables_initializer())
        losses = [sess.run([loss, train], {x: np.ones([rows, 2])})[0] for rows in (8, 3, 5, 8)]
    assert all(np.diff(losses) < 0) and not findings("warning") + findings("error")
    assert tf_ascend.report()["graphs"][-1]["builds"] == 3  # A build for all shapes would make it 2.


@pytest.fixture
def cm_job(mock_bridge, monkeypatch):
    hccl_ops = types.SimpleNamespace()
    prefix = "npu_bridge" if ADAPTER == "npu_bridge" else "npu_device.compat.v1"
    monkeypatch.setitem(sys.modules, f"{prefix}.hccl.hccl_ops", hccl_ops)
    for name, value in {"TF_ASCEND_CANN": "9.0.0", "TF_ASCEND_CHIP": "A2", "ASCEND_DEVICE_ID": "3",
                        "CM_CHIEF_IP": "127.0.0.1", "CM_CHIEF_PORT": "6000", "CM_CHIEF_DEVICE": "0",
                        "CM_WORKER_SIZE": "8", "CM_WORKER_IP": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    return hccl_ops


def test_ranks_started_by_cm_variables_average_their_gradients(cm_job):
    cm_job.allreduce = lambda tensor, reduction, fusion=1, fusion_id=-1: tensor + 22  # The other seven ranks' sum.
    weight = tf.Variable(1.0)
    train = DistributedOptimizer(tf.train.GradientDescentOptimizer(0.25)).minimize(weight * weight)
    Session().close()
    with tf.Session() as sess:
        sess.run(weight.initializer)
        sess.run(train)
        assert sess.run(weight) == 0.25
    assert (tf_ascend.size(), tf_ascend.rank(), findings("error")) == (8, 3, [])


def test_a_rank_that_cm_variables_do_not_give_is_refused(cm_job, monkeypatch):
    monkeypatch.setenv("CM_WORKER_SIZE", "16")
    with pytest.raises(UserError, match="16 ranks, but not which one"):
        tf_ascend.rank()
