"""Loss scaling that works alike on every back end."""
import math
import numbers
from typing import Any, Callable, Iterable, List, Optional, Set, Tuple, Union

import tensorflow.compat.v1 as tf

from tf_ascend import backends
from tf_ascend.graph.nodes import nodes_of
from tf_ascend.graph.signature import Signature
from tf_ascend.training.distributed import on_any_rank
from tf_ascend.training.wrapping_optimizer import WrappingOptimizer

_FIRST_SCALE, _LARGEST_SCALE = 2.0**15, 2.0**24
_STEPS_TO_DOUBLE = 2000


class LossScaleOptimizer(WrappingOptimizer):
    """Scales the loss up and the gradients down, so that small gradients survive float16.

        train_op = LossScaleOptimizer(tf.train.AdamOptimizer()).minimize(loss, global_step)

    A step that overflows changes no weight, but still advances `global_step`. A "dynamic" scale starts at 2**15, halves
    on overflow and doubles after 2,000 good steps; it lives in `loss_scale/scale` and `loss_scale/good_steps`, so
    checkpoints move between back ends. A number gives a fixed scale, and no variables.
    """

    def __init__(self, optimizer: tf.train.Optimizer, loss_scale: Union[str, float] = "dynamic") -> None:
        if not isinstance(optimizer, tf.train.Optimizer):
            raise TypeError(f"LossScaleOptimizer wraps a tf.train optimizer, not {optimizer!r}")
        is_number = isinstance(loss_scale, numbers.Real) and not isinstance(loss_scale, bool)
        if not (0 < float(loss_scale) < math.inf if is_number else loss_scale == "dynamic"):
            raise ValueError(f'loss_scale must be "dynamic" or a number above 0, not {loss_scale!r}')
        super().__init__(optimizer)
        self._fixed = float(loss_scale) if is_number else None
        self._state: List[tf.Variable] = []
        self._overflowed: Optional[Callable[[List[tf.Tensor]], tf.Tensor]] = None
        self._computed: Set[tf.Tensor] = set()

    def compute_gradients(self, loss: Any, *args: Any, **kwargs: Any) -> List[Tuple[Any, tf.Variable]]:
        """The gradients at their true size."""
        loss = loss() if callable(loss) else loss
        scale = self._scale()
        with tf.name_scope("loss_scale"):
            self._overflowed = backends.current().overflow_flag()
            wide = tf.float64 if loss.dtype == tf.float64 else tf.float32
            scaled = tf.cast(loss, wide) * tf.cast(scale, wide)
        pairs = self._optimizer.compute_gradients(scaled, *args, **kwargs)
        with tf.name_scope("loss_scale"):
            pairs = [(_times(gradient, 1 / scale), variable) for gradient, variable in pairs]
        self._computed = {tensor for tensor in self._computed if tensor.graph is loss.graph}.union(_tensors_in(pairs))
        return pairs

    def apply_gradients(self, grads_and_vars: Iterable[Any], global_step: Any = None, name: Any = None) -> Any:
        pairs = list(grads_and_vars)
        gradients, scope = _tensors_in(pairs), tf.get_default_graph().get_name_scope()
        if not gradients:
            return self._optimizer.apply_gradients(pairs, global_step, name)  # It says what is wrong.
        with tf.name_scope("loss_scale"):
            flag = self._overflowed or backends.current().overflow_flag()
            overflowed = on_any_rank(flag(gradients + self._before_clipping(gradients)))
            adjusted = self._adjust(overflowed)

        def update() -> tf.Operation:
            with tf.name_scope(scope and f"{scope}/"):  # Adam's variables keep the names that they have unwrapped.
                return tf.group(self._optimizer.apply_gradients(pairs, global_step))

        def skip() -> tf.Operation:
            return tf.no_op() if global_step is None else tf.group(tf.assign_add(global_step, 1))

        train_op = tf.group(tf.cond(overflowed, skip, update), adjusted, name=name or self.get_name())
        trainers = tf.get_collection_ref(tf.GraphKeys.TRAIN_OP)  # The wrapped optimizer listed an op inside the cond.
        trainers[:] = [*(op for op in trainers if train_op.graph.is_fetchable(op)), train_op]
        return train_op

    def variables(self) -> List[tf.Variable]:
        return super().variables() + self._state

    def _before_clipping(self, gradients: List[tf.Tensor]) -> List[tf.Tensor]:
        """Those of our own gradients that went into `gradients`. Clipping by value would hide their infinities."""
        changed = self._computed.difference(gradients)
        sources = nodes_of(Signature.of(fetches=gradients)) if changed else []
        return [tensor for node in sources for tensor in node.op.outputs
                if tensor in changed and tensor.graph.is_fetchable(tensor)]  # Not from inside a cond or a loop.

    def _scale(self) -> tf.Tensor:
        if self._fixed:
            return tf.constant(self._fixed)
        if not self._state or self._state[0].graph is not tf.get_default_graph():
            with tf.init_scope(), tf.name_scope("loss_scale/"):
                self._state = [tf.Variable(value, trainable=False, name=name, use_resource=False)
                               for name, value in (("scale", _FIRST_SCALE), ("good_steps", 0))]
        return self._state[0].value()

    def _adjust(self, overflowed: tf.Tensor) -> tf.Operation:
        if self._fixed:
            return tf.no_op()
        scale = self._scale()
        good_steps = tf.where_v2(overflowed, 0, self._state[1] + 1)
        doubled = tf.where_v2(good_steps >= _STEPS_TO_DOUBLE, tf.minimum(scale * 2, _LARGEST_SCALE), scale)
        new_scale = tf.where_v2(overflowed, tf.maximum(scale / 2, 1.0), doubled)
        return tf.group(self._state[0].assign(new_scale), self._state[1].assign(good_steps % _STEPS_TO_DOUBLE))


def _tensors_in(pairs: List[Tuple[Any, tf.Variable]]) -> List[tf.Tensor]:
    return [gradient.values if isinstance(gradient, tf.IndexedSlices) else tf.convert_to_tensor(gradient)
            for gradient, _ in pairs if gradient is not None]


def _times(gradient: Any, factor: tf.Tensor) -> Any:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(_times(gradient.values, factor), gradient.indices, gradient.dense_shape)
    return None if gradient is None else gradient * tf.cast(factor, gradient.dtype)
