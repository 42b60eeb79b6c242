import importlib
import sys

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tf_ascend.runner import imports


@pytest.fixture
def serve_horovod(monkeypatch, graph):
    def unload():
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "horovod"}

    def start(backend):
        with monkeypatch.context() as patch:
            patch.setenv("TF_ASCEND_BACKEND", backend)
            imports.serve_shims()

    real = unload()
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    yield start
    unload()
    sys.modules.update(real)


@pytest.fixture
def hvd(serve_horovod):
    """The shim, even where Horovod is installed."""
    serve_horovod("npu")
    return importlib.import_module("horovod.tensorflow.keras")


def test_an_installed_horovod_reads_the_arguments_as_the_shim_does(serve_horovod, monkeypatch, tmp_path):
    (tmp_path / "horovod/keras").mkdir(parents=True)
    (tmp_path / "horovod/__init__.py").touch()
    (tmp_path / "horovod/keras/callbacks.py").write_text(
        "class LearningRateWarmupCallback:\n    def __init__(self, initial_lr, warmup_epochs=5): pass")
    monkeypatch.syspath_prepend(tmp_path)
    serve_horovod("rehearsal")
    with pytest.raises(TypeError, match="two meanings"):
        importlib.import_module("horovod.keras.callbacks").LearningRateWarmupCallback(5.0)


def test_learning_rate_callbacks_keep_their_meaning_in_both_orders(hvd, monkeypatch):
    monkeypatch.delitem(sys.modules, "keras", raising=False)
    warmup, schedule = hvd.callbacks.LearningRateWarmupCallback, hvd.callbacks.LearningRateScheduleCallback
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[1])])
    model.compile(hvd.DistributedOptimizer(tf.keras.optimizers.SGD(0.01)), "mse")
    for callback, expected in [
        (warmup(5), 0.01), (warmup(5, True), 0.01), (warmup(warmup_epochs=2.0), 0.01), (warmup(5, initial_lr=2), 2),
        (warmup(0.02), 0.02), (warmup(0.02, 1), 0.02), (warmup(8.0, 3), 8), (warmup(1.0, warmup_epochs=3), 1),
        (schedule(0.1), 0.001), (schedule(0.1, start_epoch=1), 0.01), (schedule(lambda epoch: 3, 0, 9), 0.03),
        (schedule(0.02, 0.1), 0.002), (schedule(0.02, lambda epoch: 3), 0.06), (schedule(0.02, multiplier=2), 0.04),
    ]:
        tf.keras.backend.set_value(model.optimizer.lr, 0.01)
        model.fit(np.ones((4, 1)), np.ones((4, 1)), batch_size=4, verbose=0, callbacks=[callback])
        assert tf.keras.backend.get_value(model.optimizer.lr) == pytest.approx(expected)


@pytest.mark.parametrize("name, args", [("Warmup", (5.0,)), ("Warmup", (1,)), ("Schedule", (0.1, 30))])
def test_ambiguous_arguments_raise(hvd, name, args):
    with pytest.raises(TypeError, match="two meanings.*Pass them by name"):
        getattr(hvd.callbacks, f"LearningRate{name}Callback")(*args)


def test_what_is_lacking_says_so(hvd):
    with pytest.raises(AttributeError, match="shim lacks horovod.tensorflow.keras.elastic"):
        hvd.elastic  # noqa: B018
