"""Keras optimizers stay wrapped through copies and files."""
import importlib
import json

import h5py
import numpy as np
import pytest

import tf_ascend
from tests.training.helpers import ROWS, tf
from tf_ascend import DistributedOptimizer, LossScaleOptimizer, Session
from tf_ascend.training import distributed

X, Y = ROWS[:8], ROWS[:8, :1]


@pytest.fixture(params=["tf.keras", "keras"])
def keras(request):
    if request.param == "keras" and not tf.__version__.startswith("1."):
        pytest.skip("On TensorFlow 2 they are one.")
    with Session() as sess:
        tf.keras.backend.set_session(sess)
        yield tf.keras if request.param == "tf.keras" else importlib.import_module("keras")
    tf.keras.backend.set_session(None)


def optimizers(keras):
    return getattr(keras.optimizers, "legacy", keras.optimizers)


def compiled(keras, optimizer):
    model = keras.Sequential([keras.layers.Dense(1, input_shape=[4], kernel_initializer="ones")])
    model.compile(optimizer, "mse")
    return model


def assert_same_state(model, other):
    for got, expected in zip(*[[*one.get_weights(), *one.optimizer.get_weights()] for one in (model, other)]):
        np.testing.assert_allclose(got, expected, rtol=1e-5)


# Not Adam: in Keras 2.3 it reads its count of steps in a race with the write, so two runs may differ.
@pytest.mark.parametrize("name, settings", [("RMSprop", {"clipnorm": 0.5}), ("SGD", {"momentum": 0.9, "clipvalue": 1})])
def test_it_trains_alike_and_skips_after_loading_too(keras, name, settings):
    kind = getattr(optimizers(keras), name)
    bare, model = compiled(keras, kind(0.1, **settings)), compiled(keras, LossScaleOptimizer(kind(0.1, **settings)))
    for _ in range(2):
        bare.train_on_batch(X, Y)
        model.train_on_batch(X, Y)
        model.train_on_batch(X * np.inf, Y)
        assert_same_state(model, bare)
        model.save("model.h5")
        model = keras.models.load_model("model.h5")
    training = tf_ascend.report()["training"]
    assert (training["skipped_steps"], training["loss_scale"]) == (2, 2**13)


def test_callbacks_reach_the_learning_rate(keras):
    model = compiled(keras, LossScaleOptimizer(optimizers(keras).SGD(0.1)))
    model.fit(X, Y, verbose=0, callbacks=[keras.callbacks.LearningRateScheduler(lambda epoch: 0.0)])
    assert (model.get_weights()[0] == 1).all()


def test_averaging_survives_a_file_that_stock_keras_reads(keras, monkeypatch):
    averaged = []
    monkeypatch.setattr(distributed, "all_reduce", lambda tensor, fuse: averaged.append(tensor) or tensor)
    model = compiled(keras, DistributedOptimizer(DistributedOptimizer(LossScaleOptimizer(optimizers(keras).Adam()))))
    model.train_on_batch(X, Y)
    model.save("model.h5")
    keras.models.load_model("model.h5").train_on_batch(X * np.inf, Y)
    assert len(averaged) == 4  # The kernel and the bias, once in each model.
    assert tf_ascend.report()["training"]["skipped_steps"] == 1
    with h5py.File("model.h5", "r") as file:
        saved = json.loads(file.attrs["training_config"])["optimizer_config"]
    assert saved["class_name"] == "Adam" and saved["config"].keys() == optimizers(keras).Adam().get_config().keys()


def test_both_survive_model_to_estimator(monkeypatch):
    averaged = []
    monkeypatch.setattr(distributed, "all_reduce", lambda tensor, fuse: averaged.append(tensor) or tensor)
    model = compiled(tf.keras, LossScaleOptimizer(DistributedOptimizer(optimizers(tf.keras).Adam())))
    estimator = tf.keras.estimator.model_to_estimator(model, model_dir="model", config=tf_ascend.RunConfig())
    averaged.clear()
    estimator.train(lambda: (tf.constant(X * 1e18), tf.constant(Y)), steps=2)
    assert len(averaged) == 2 and estimator.get_variable_value("global_step") == 2
    assert estimator.get_variable_value("loss_scale/scale") == 2**13
    tf.keras.backend.set_session(None)


def test_minimize_without_a_model():
    weight, x = tf.Variable(1.0, use_resource=True), tf.placeholder(tf.float32, [])
    optimizer = LossScaleOptimizer(optimizers(tf.keras).SGD(1e7))
    step = optimizer.minimize(lambda: tf.cast(tf.cast(weight, tf.float16) * 1, tf.float32) * x, [weight])
    with Session() as sess:
        sess.run(tf.global_variables_initializer())
        for value in (1e-8, np.nan):
            sess.run(step, {x: value})
        assert sess.run(weight) == pytest.approx(0.9, rel=1e-3)
