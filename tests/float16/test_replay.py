import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.float16 import models
from tf_ascend.runtime.observers import Observer
from tf_ascend.runtime.process import PROCESS
from tf_ascend.runtime.replay import Recorder, Replay
from tf_ascend.target.chip import FIRST_910
from tf_ascend.target.float16 import Precision

MIXED = Precision(FIRST_910, "allow_mix_precision", saturates=True)


def recorded(model, steps=6, **options):
    """Returns the losses of a run, and its replay."""
    replays = []

    class Recording(Observer):
        @classmethod
        def of(cls, run):
            observer = cls()
            observer.recorder = Recorder(run)
            observer.fetches = observer.recorder.fetches
            return observer

        def before(self, feeds):
            if not replays:
                replays.append(Replay(self.recorder.program, self.recorder.weights(), []))

        def after(self, feeds, values):
            replays[0].batches.append(self.recorder.batch(feeds, values))

    PROCESS.observers.append(Recording)
    losses = models.train(model, steps, **options)
    PROCESS.observers.clear()
    return losses, replays[0]


def with_input_and_draws(images, labels):
    noise = tf.data.make_one_shot_iterator(tf.data.Dataset.range(100).shuffle(100)).get_next()
    with tf.variable_scope("resources", use_resource=True):
        hidden = tf.layers.dense(images + tf.cast(noise, tf.float32) / 100, 4)
    return models.cross_entropy(tf.nn.dropout(hidden, rate=0.5), labels)


@pytest.mark.parametrize("precision, loss_scale", [(None, None), (MIXED, None), (MIXED, "dynamic")])
def test_a_trial_gives_the_losses_of_the_run(precision, loss_scale):
    options = {"precision_mode": precision.mode} if precision else {}
    losses, replay = recorded(with_input_and_draws, loss_scale=loss_scale, **options)
    for _ in range(2):
        np.testing.assert_allclose(replay.trial(precision).losses, losses, rtol=1e-5)


def test_a_loss_scale_saves_small_gradients_and_skips_what_overflows():
    losses, replay = recorded(models.tiny_gradients)
    unscaled, scaled, too_large = (replay.trial(MIXED, scale) for scale in (None, 2**14, 2**60))
    assert scaled.is_clean and scaled.losses == pytest.approx(losses, rel=0.01)
    assert unscaled.is_clean and unscaled.losses[-1] > 1.2 * losses[-1]
    assert all(too_large.overflows) and too_large.losses == pytest.approx(unscaled.losses, rel=0.02)


def test_only_the_outer_pass_of_a_gradient_penalty_is_scaled():
    def model(images, labels):
        loss = tf.reduce_mean(tf.tanh(tf.layers.dense(images, 2)))
        return loss + tf.reduce_sum(tf.square(tf.gradients(loss, images)[0]))

    replay = recorded(model, 3)[1]
    unscaled, scaled = replay.trial(None).values, replay.trial(None, 64).values
    assert len(scaled) == 2
    for name, gradient in scaled.items():
        np.testing.assert_allclose(gradient, unscaled[name], rtol=1e-5)
