"""Loss scaling that works alike on every back end."""
from typing import Any, Dict, Iterable, List

import tensorflow.compat.v1 as tf

from tf_ascend.options.loss_scaling import LossScale
from tf_ascend.training import keras_optimizers
from tf_ascend.training.scaler import FIRST_SCALE, Pairs, Scaler, guarded, refuse_unscaled, scaling
from tf_ascend.training.wrapping_optimizer import WrappingOptimizer


class LossScaleOptimizer(WrappingOptimizer):
    """Scales the backward pass up and its gradients down, so that small gradients survive float16.

    It works in graph mode, on every back end. `compute_gradients` returns gradients at their true size.
    `apply_gradients` refuses those of `tf.gradients`, which are not scaled.

    >>> weight = tf.Variable(3.0)
    >>> optimizer = tf_ascend.LossScaleOptimizer(tf.train.AdamOptimizer(0.1))
    >>> gradients, variables = zip(*optimizer.compute_gradients(weight ** 2))
    >>> train_op = optimizer.apply_gradients(zip(tf.clip_by_global_norm(gradients, 1.0)[0], variables))

    A step that overflows changes no weight and none of the optimizer's state, but still advances `global_step`.
    Updates outside the optimizer still run, such as the moving averages of batch norm. To skip without control flow,
    each update gets inputs that make it do nothing. The fused updates of `tf.train`'s RMSProp, Adagrad and Ftrl have no
    such inputs, so each step copies the values that they change.

    A dynamic scale lives in the variables `loss_scale/scale` and `loss_scale/good_steps`. A `Saver` saves them, and so
    does a `tf.train.Checkpoint` that holds the wrapper. A checkpoint without them restores too, and the scale starts
    again. With `tf.train.Checkpoint`, call `initialize_or_restore()` for that.

    A wrapped Keras optimizer survives `model_to_estimator`, and `save` with `load_model` of an HDF5 file, which keeps
    the scale too. Before you load, open a `tf_ascend.Session`, import this class or use `tf-ascend run`. Without
    tf_ascend, the file loads with the bare optimizer. The same holds for `DistributedOptimizer`.

    Args:
        optimizer: A tf.train optimizer, or a Keras one, which is changed in place and returned.
        loss_scale: A fixed number, or "dynamic". A dynamic scale halves on overflow and doubles after 2,000 good steps,
            between 1 and 2**24.
        first_scale: Where a dynamic scale starts.

    Raises:
        TypeError: `optimizer` is of neither kind.
    """

    def __new__(cls, optimizer: Any, loss_scale: LossScale = "dynamic", first_scale: float = FIRST_SCALE) -> Any:
        if isinstance(optimizer, tf.train.Optimizer):
            return super().__new__(cls)
        if not hasattr(optimizer, "get_gradients"):
            raise TypeError(f"LossScaleOptimizer wraps a tf.train or Keras optimizer, not {optimizer!r}")
        vars(optimizer)["_own_scaler"] = Scaler(loss_scale, first_scale)
        mixin = _KerasV2Scaling if hasattr(optimizer, "apply_gradients") else _KerasScaling
        return keras_optimizers.extend(optimizer, mixin, _scaling=(loss_scale, first_scale))

    def __init__(self, optimizer: tf.train.Optimizer, loss_scale: LossScale = "dynamic",
                 first_scale: float = FIRST_SCALE) -> None:
        super().__init__(optimizer)
        self._scaler = Scaler(loss_scale, first_scale)

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Pairs:
        """Returns the gradients at their true size, with their variables."""
        with scaling(self._scaler):
            return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(self, grads_and_vars: Iterable[Any], global_step: Any = None, name: Any = None) -> Any:
        """Returns the op that applies the gradients unless they overflowed.

        Raises:
            ValueError: They come from `tf.gradients`, and so were not scaled.
        """
        pairs = list(grads_and_vars)
        refuse_unscaled(pairs)
        update = guarded(lambda: self._optimizer.apply_gradients(pairs, global_step, name), pairs, [self._scaler],
                         global_step)
        self._scaler.attach_to(self)
        return update

    def variables(self) -> List[tf.Variable]:
        return super().variables() + self._scaler.variables


class _KerasScaling:
    """For an optimizer that computes and applies its gradients in `get_updates`, as those of Keras 2.3 do."""

    _scaling: Any

    @property
    def _scaler(self) -> Scaler:
        return vars(self).setdefault("_own_scaler", Scaler(*self._scaling))  # A copy made from the config has none.

    def get_updates(self, loss: Any, params: Any) -> Any:
        stock = super().get_updates  # type: ignore
        with scaling(self._scaler):
            return guarded(lambda: stock(loss=loss, params=params), None)

    def _wrappers(self) -> Dict[str, Any]:
        scaler = self._scaler
        scale = float(tf.keras.backend.batch_get_value(scaler.variables)[0]) if scaler.variables else self._scaling[1]
        return {"LossScaleOptimizer": {"loss_scale": scaler.loss_scale, "first_scale": scale}}


class _KerasV2Scaling(_KerasScaling):
    """For those of tf.keras, which scripts also use without a model."""

    def get_gradients(self, *args: Any, **kwargs: Any) -> Any:
        with scaling(self._scaler):
            return super().get_gradients(*args, **kwargs)  # type: ignore

    def _compute_gradients(self, *args: Any, **kwargs: Any) -> Any:
        with scaling(self._scaler):
            return super()._compute_gradients(*args, **kwargs)  # type: ignore

    def apply_gradients(self, grads_and_vars: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
        pairs, stock = list(grads_and_vars), super().apply_gradients  # type: ignore
        refuse_unscaled(pairs)
        update = guarded(lambda: stock(pairs, *args, **kwargs), pairs, [self._scaler])
        self._scaler.attach_to(self)
        return update
