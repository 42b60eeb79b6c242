"""ops and LossScaleOptimizer: one conformance suite for every back end."""
import math

import mock
import numpy as np
import pytest

from tests.training.helpers import ROWS, findings, regression, tf
from tf_ascend import LossScaleOptimizer, Session, ops


def test_gelu_and_its_gradient(backend):
    values = np.linspace(-4, 4, 17, dtype="float32")
    x = tf.placeholder(tf.float32, [17])
    y = ops.gelu(x)
    with Session() as sess:
        got, slope = sess.run([y, tf.gradients(y, x)[0]], {x: values})
    cdf = np.array([(1 + math.erf(value / 2**0.5)) / 2 for value in values])
    np.testing.assert_allclose(got, values * cdf, atol=5e-3)
    np.testing.assert_allclose(slope, cdf + values * np.exp(-values**2 / 2) / (2 * math.pi)**0.5, atol=5e-3)


def test_dropout_drops_the_rate_and_scales_the_rest(backend):
    x, rate = tf.placeholder(tf.float32, [100, 100]), tf.placeholder(tf.float32, [])
    with Session() as sess:
        for dropped in sess.run([ops.dropout(x, rate=0.2, seed=1), ops.dropout(x, rate=rate, seed=2)],
                                {x: np.ones([100, 100]), rate: 0.2}):
            assert (dropped == 0).mean() == pytest.approx(0.2, abs=0.03)
            np.testing.assert_allclose(dropped[dropped != 0], 1.25, rtol=1e-3)
    assert ops.dropout(x, rate=0) is x
    with pytest.raises(ValueError, match="share to drop"):
        ops.dropout(x, rate=1)


def test_on_npu_the_vendors_ops_are_called(mock_bridge):
    vendor_dropout = mock_bridge.estimator.npu_ops.dropout = mock.create_autospec(
        lambda x, keep_prob, noise_shape=None, seed=None, name=None: None)
    x = tf.ones([2])
    assert ops.dropout(x, rate=0.25, seed=3) is vendor_dropout.return_value
    vendor_dropout.assert_called_once_with(x, 0.75, seed=3)
    ops.gelu(x)
    mock_bridge.estimator.npu_unary_ops.npu_unary_ops.gelu.assert_called_once_with(x)


@pytest.mark.parametrize("loss_scale", ["dynamic", 128])
def test_loss_scaling_trains_alike_and_skips_an_overflow(backend, loss_scale, monkeypatch):
    monkeypatch.setenv("TF_ASCEND_FLOAT16", "off")
    x = tf.placeholder(tf.float32, ROWS.shape)
    loss, weights = regression(x)
    step = tf.train.get_or_create_global_step()
    unscaled = weights - 0.1 * tf.gradients(loss, weights)[0]
    train = LossScaleOptimizer(tf.train.GradientDescentOptimizer(0.1), loss_scale).minimize(loss, step)
    state = {variable.op.name: variable for variable in tf.global_variables("loss_scale")}
    with Session(precision_mode="allow_mix_precision") as sess:
        sess.run(tf.global_variables_initializer())
        expected = sess.run(unscaled, {x: ROWS / 100})
        sess.run(train, {x: ROWS / 100})
        trained = sess.run(weights)
        np.testing.assert_allclose(trained, expected, rtol=1e-6 if backend != "npu" else 1e-3)
        assert (trained != 0.5).all()
        sess.run(train, {x: ROWS * 1e30})
        np.testing.assert_array_equal(sess.run(weights), trained)
        assert sess.run(step) == 2
        assert sess.run(state) == ({} if loss_scale == 128 else {"loss_scale/scale": 2**14, "loss_scale/good_steps": 0})
    assert not findings("warning")


def test_the_scale_doubles_after_2000_good_steps_with_sparse_gradients():
    table = tf.Variable(ROWS)
    train = LossScaleOptimizer(tf.train.AdagradOptimizer(0.01)).minimize(tf.reduce_sum(tf.gather(table, [1])))
    with Session() as sess:
        sess.run(tf.global_variables_initializer())
        for _ in range(2000):
            sess.run(train)
        assert sess.run("loss_scale/scale:0") == 2**16
        assert (sess.run(table) != ROWS).any(axis=1).nonzero()[0].tolist() == [1]


def test_clipping_does_not_hide_an_overflow(backend):
    weight, x = tf.Variable(1.0), tf.placeholder(tf.float32, [])
    optimizer = LossScaleOptimizer(tf.train.GradientDescentOptimizer(0.25))
    ((gradient, _),) = optimizer.compute_gradients(weight * x)
    train = optimizer.apply_gradients([(tf.clip_by_value(gradient, -1, 1), weight)])
    with Session() as sess:
        sess.run(tf.global_variables_initializer())
        for value in (3, 1e38):
            sess.run(train, {x: value})
        assert sess.run([weight, "loss_scale/scale:0"]) == [0.75, 2**14]


def test_gradients_that_were_summed_in_a_variable_are_applied_without_a_feed():
    weight, total, x = tf.Variable(1.0), tf.Variable(0.0, trainable=False), tf.placeholder(tf.float32, [])
    optimizer = LossScaleOptimizer(tf.train.GradientDescentOptimizer(0.25))
    gather = total.assign_add(optimizer.compute_gradients(weight * x)[0][0])
    train = optimizer.apply_gradients([(total, weight)])
    with Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(gather, {x: 2})
        sess.run(train)
        assert sess.run(weight) == 0.5


def test_wrapping_adds_variables_and_renames_none():
    def names(wrap):
        with tf.Graph().as_default():
            loss = tf.Variable(1.0) ** 2
            wrap(tf.train.AdamOptimizer()).minimize(loss)
            with tf.name_scope("critic"):
                wrap(tf.train.AdamOptimizer()).minimize(loss)
            return {variable.op.name for variable in tf.global_variables()}

    ours = {f"loss_scale/{name}" for name in ("scale", "good_steps", "scale_1", "good_steps_1")}
    assert names(LossScaleOptimizer) == names(lambda optimizer: optimizer) | ours


@pytest.mark.parametrize("loss_scale", [0, -1, float("inf"), float("nan"), True, "auto", None])
def test_a_bad_loss_scale_is_refused(loss_scale):
    with pytest.raises(ValueError, match="loss_scale"):
        LossScaleOptimizer(tf.train.AdamOptimizer(), loss_scale)
