"""The findings about the vendor's loss scaler."""
import pytest
import tensorflow.compat.v1 as tf

import tf_ascend


def scaler(npu):
    return npu.NPULossScaleOptimizer(tf.train.AdamOptimizer(), npu.ExponentialUpdateLossScaleManager(1024, 100))


def complaints():
    return [found["code"] for found in tf_ascend.report()["findings"] if found["severity"] != "note"]


@pytest.mark.parametrize("build, expected", [
    (lambda npu, loss, weight: scaler(npu).minimize(loss), []),
    (lambda npu, loss, weight: [scaler(npu).minimize(loss), scaler(npu).minimize(-loss)], ["two-loss-scalers"]),
    (lambda npu, loss, weight: scaler(npu).apply_gradients([(tf.gradients(loss, weight)[0], weight)]),
     ["no-loss-scaling"])])
def test_it_must_be_alone_and_compute_the_gradients(serve, build, expected):
    weight = tf.Variable(0.1)
    step = build(serve(), weight**2, weight)
    with tf_ascend.Session(precision_mode="allow_mix_precision") as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(step)
    assert complaints() == expected


def test_a_manager_made_under_control_dependencies_is_named(serve):
    npu, loss = serve(), tf.Variable(0.1) * tf.placeholder(tf.float32, [])
    with tf.control_dependencies([loss]):
        scaler(npu).minimize(loss)
    with tf_ascend.Session() as sess, pytest.raises(tf.errors.OpError):
        sess.run(tf.global_variables_initializer())
    assert complaints() == ["loss-scale-in-scope"]
