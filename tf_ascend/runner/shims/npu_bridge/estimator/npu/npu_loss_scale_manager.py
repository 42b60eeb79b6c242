"""What chooses the scale for NPULossScaleOptimizer."""
import abc

import tensorflow.compat.v1 as tf


class LossScaleManager(abc.ABC):
    _loss_scale: tf.Tensor

    def get_loss_scale(self) -> tf.Tensor:
        return self._loss_scale

    @abc.abstractmethod
    def update_loss_scale(self, finite_grads: tf.Tensor) -> tf.Operation:
        """The op to run at every step."""


class FixedLossScaleManager(LossScaleManager):
    def __init__(self, loss_scale: float, enable_overflow_check: bool = True) -> None:
        if loss_scale < 1:
            raise ValueError(f"loss_scale must be 1 or more, not {loss_scale}")
        self._loss_scale = tf.constant(loss_scale, tf.float32, name="loss_scale")
        self._checks = enable_overflow_check

    def update_loss_scale(self, finite_grads: tf.Tensor) -> tf.Operation:
        return tf.no_op()

    def get_enable_overflow_check(self) -> bool:
        return self._checks


class ExponentialUpdateLossScaleManager(LossScaleManager):
    """Its three variables have the vendor's names, so checkpoints move between here and the chip."""

    def __init__(self, init_loss_scale: float, incr_every_n_steps: int, decr_every_n_nan_or_inf: int = 2,
                 incr_ratio: float = 2, decr_ratio: float = 0.8) -> None:
        self._good_limit, self._bad_limit = incr_every_n_steps, decr_every_n_nan_or_inf
        self._up, self._down = incr_ratio, decr_ratio
        first = tf.convert_to_tensor(init_loss_scale, tf.float32)  # As on the chip, it takes control dependencies.
        self._loss_scale = tf.Variable(first, trainable=False, name="loss_scale")
        self._num_good_steps = tf.Variable(0, trainable=False, name="good_steps")
        self._num_bad_steps = tf.Variable(0, trainable=False, name="bad_steps")

    def update_loss_scale(self, finite_grads: tf.Tensor) -> tf.Operation:
        """An overflow ends a row of good steps, but a good step forgives no overflow."""
        scale = self._loss_scale
        good = tf.where_v2(finite_grads, self._num_good_steps + 1, 0)
        bad = tf.where_v2(finite_grads, self._num_bad_steps, self._num_bad_steps + 1)
        grows, shrinks = finite_grads & (good >= self._good_limit), ~finite_grads & (bad >= self._bad_limit)
        grown = tf.where_v2(grows & tf.is_finite(scale * self._up), scale * self._up, scale)
        return tf.group(tf.assign(scale, tf.where_v2(shrinks, tf.maximum(scale * self._down, 1.0), grown)),
                        tf.assign(self._num_good_steps, tf.where_v2(grows, 0, good)),
                        tf.assign(self._num_bad_steps, tf.where_v2(grows | shrinks, 0, bad)))
