"""A loss scale and its two jobs: scaling a backward pass, and skipping the update that follows an overflow."""
import contextlib
import threading
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend import backends, tfcompat
from tf_ascend.base.errors import UserError
from tf_ascend.base.patching import attached, wrap
from tf_ascend.graph.traversal import ops_behind
from tf_ascend.options.loss_scaling import LossScale, check_scale
from tf_ascend.runtime import patch
from tf_ascend.runtime.skipped_steps import publish_status
from tf_ascend.target.ops import FORWARDING, VARIABLES
from tf_ascend.training import scaler_checkpoints
from tf_ascend.training.distributed import on_any_rank
from tf_ascend.training.precision import keep_float32
from tf_ascend.training.skipping import skip_if

FIRST_SCALE, _LOWEST_SCALE, _LARGEST_SCALE = 2.0**15, 1.0, 2.0**24
_STEPS_TO_DOUBLE = 2000

Pairs = List[Tuple[Any, Any]]
Chooser = Callable[[List[tf.Operation]], Optional["Scaler"]]  # Gets the variables whose gradients are wanted.


class Scaler:
    def __init__(self, loss_scale: LossScale, first_scale: float = FIRST_SCALE) -> None:
        self.loss_scale, self._first_scale = check_scale(loss_scale), first_scale
        self.variables: List[tf.Variable] = []  # The scale and the good steps, in the graph that was built last.

    def scale(self) -> tf.Tensor:
        if self.loss_scale != "dynamic":
            return tf.constant(self.loss_scale)
        return tf.maximum(self._state()[0], _LOWEST_SCALE)  # A copy, which another update of the run cannot change.

    def adjust(self, overflowed: tf.Tensor) -> Tuple[tf.Tensor, tf.Tensor]:
        """Returns the scale of the next step, and whether this one had the lowest."""
        if self.loss_scale != "dynamic":
            return self.scale(), tf.constant(True)
        scale, good_steps = self._state()
        is_lowest = scale <= _LOWEST_SCALE
        good = tf.where_v2(overflowed, 0, good_steps + 1)
        factor = tf.where_v2(overflowed, 0.5, tf.where_v2(good >= _STEPS_TO_DOUBLE, 2.0, 1.0))
        with tf.control_dependencies([is_lowest, good_steps.assign(good % _STEPS_TO_DOUBLE)]):
            return scale.assign(tf.clip_by_value(scale.read_value() * factor, _LOWEST_SCALE, _LARGEST_SCALE)), is_lowest

    def attach_to(self, optimizer: Any) -> None:
        """Lets tf.train.Checkpoint save the scale with `optimizer`."""
        for name, variable in zip(("loss_scale", "loss_scale_good_steps"), self.variables):
            tfcompat.track(optimizer, name, variable)

    def _state(self) -> List[tf.Variable]:
        if not self.variables or self.variables[0].graph is not tf.get_default_graph():
            first = {"scale": self._first_scale, "good_steps": 0}
            with tf.init_scope(), tf.name_scope("loss_scale/"):
                self.variables = [tf.Variable(value, trainable=False, name=name, use_resource=False)
                                  for name, value in first.items()]
            for variable, value in zip(self.variables, first.values()):
                scaler_checkpoints.make_optional(variable, value)
                for place in tfcompat.in_keras("track_variable", "backend"):  # Keras initializes only those.
                    getattr(*place)(variable)
        return self.variables


class _Backward(NamedTuple):
    scaler: Scaler
    overflowed: Callable[[List[tf.Tensor]], tf.Tensor]


class Scaled:
    """The backward passes of one graph that were scaled."""

    def __init__(self) -> None:
        self.gradients: Dict[tf.Operation, _Backward] = {}  # By the op that gives a gradient its true size.
        self.variables: Dict[tf.Operation, Scaler] = {}

    @staticmethod
    def of(graph: tf.Graph) -> "Scaled":
        return attached(graph, "_tf_ascend_scaled", Scaled)

    def behind(self, ops: Sequence[tf.Operation]) -> List[tf.Operation]:
        """Returns the scaled gradients that went into `ops`."""
        walked = ops_behind(ops, lambda op: op not in self.gradients) if self.gradients else []
        return [op for op in walked if op in self.gradients]

    def scalers_of(self, variables: Sequence[tf.Operation]) -> List[Scaler]:
        return list({self.variables[op]: None for op in variables if op in self.variables})


class _Thread(threading.local):
    choose: Optional[Chooser] = None  # Set on the class, it holds for every thread.
    is_guarding = False


_thread = _Thread()


@contextlib.contextmanager
def scaling(scaler: Optional[Scaler]) -> Iterator[None]:
    """Gradients that are computed in the block are scaled by `scaler`, if any, and come out at their true size."""
    _install()
    with _setting("choose", scaler and (lambda variables: scaler)):
        yield


def scale_everywhere(choose: Chooser) -> None:
    """From now on, `choose` names the scaler of each backward pass that has none."""
    _install()
    _Thread.choose = staticmethod(choose)  # type: ignore


def guarded(build: Callable[[], Any], pairs: Optional[Pairs], scalers: Sequence[Scaler] = (),
            global_step: Any = None) -> Any:
    """Returns the update that `build` makes, changed so that it does nothing in a step that overflows.

    Args:
        pairs: The gradients and variables, or None if `build` computes them and returns Keras's list of updates.
        scalers: Those to adjust if the gradients do not show theirs, as when they are fed or summed in variables.
    """
    if _thread.is_guarding:  # An optimizer around this one does it.
        return build()
    gradients = tensors_in(pairs or [])
    graph = gradients[0].graph if gradients else tf.get_default_graph()
    scaled, since = Scaled.of(graph), graph.version
    with _setting("is_guarding", True):
        built = build()
    with graph.as_default():
        if pairs is None:
            built = [tf.group([tf.assign(*one) if isinstance(one, tuple) else one for one in built])]
        sources = scaled.behind(built if pairs is None else [gradient.op for gradient in gradients])
        backwards = [scaled.gradients[op] for op in sources]
        scalers = list({backward.scaler: None for backward in backwards}) or scalers
        if not scalers:
            return built
        update = tf.group(built) if isinstance(built, (list, tuple)) else graph.as_graph_element(built)
        update = getattr(update, "op", update)
        # Clipping by value would hide an infinity, so the gradients are tested before it too.
        tested = dict.fromkeys([*gradients, *(op.outputs[0] for op in sources if tfcompat.is_in_scope(op))])
        counters = [*graph.get_collection(tf.GraphKeys.GLOBAL_STEP), global_step]
        with _our_ops():
            flag = backwards[0].overflowed if backwards else backends.current().overflow_flag()
            overflowed = on_any_rank(flag(list(tested)))
            adjusted = [scaler.adjust(overflowed) for scaler in scalers]
            with tf.control_dependencies([scale for scale, _ in adjusted]):
                skip = publish_status(overflowed, *adjusted[0])
            done = skip_if(skip, update, since, variables_in(counters))
    patch.install()  # So that a stock session counts the skipped steps too.
    if done is update and not isinstance(built, (list, tuple)):
        return built
    trainers = graph.get_collection_ref(tf.GraphKeys.TRAIN_OP)
    trainers[:] = [done if op is update else op for op in trainers]
    return [done] if pairs is None else done


def refuse_unscaled(pairs: Pairs) -> None:
    """Raises if the gradients come from a backward pass that no scaler has seen."""
    ops = [tensor.op for tensor in tensors_in(pairs)]
    scaled = Scaled.of(ops[0].graph) if ops else None
    if scaled is None or scaled.behind(ops):
        return
    if not scaled.gradients or any(tfcompat.forward_op(op) is not op for op in ops_behind(ops)):
        raise ValueError(
            "LossScaleOptimizer did not compute these gradients, so they are not scaled. Replace tf.gradients(loss, "
            "variables) with [g for g, _ in optimizer.compute_gradients(loss, variables)], or with "
            "optimizer.get_gradients(loss, variables) in Keras. Or remove the wrapper, and start the script with "
            "`tf-ascend run --loss-scale dynamic`.")


def tensors_in(pairs: Pairs) -> List[tf.Tensor]:
    return [gradient.values if isinstance(gradient, tf.IndexedSlices) else tf.convert_to_tensor(gradient)
            for gradient, _ in pairs if gradient is not None]


def variables_in(values: Sequence[Any]) -> List[tf.Operation]:
    """Returns the ops of those `values` that are variables, or reads of one."""
    found = []
    for op in (getattr(value, "op", None) for value in values):
        while op is not None and op.type in FORWARDING | {"ReadVariableOp"}:
            op = op.inputs[0].op
        if op is not None and op.type in VARIABLES:
            found.append(op)
    return found


def _install() -> None:
    wrap(*tfcompat.gradients_place(), _gradients)
    wrap(tf.GradientTape, "gradient", _tape_gradient)


def _gradients(stock: Any, ys: Any, xs: Any, grad_ys: Any = None, *args: Any, **kwargs: Any) -> Any:
    return _scaled(lambda seeds: stock(ys, xs, seeds, *args, **kwargs), ys, xs, grad_ys)


def _tape_gradient(stock: Any, tape: Any, target: Any, sources: Any, output_gradients: Any = None, *args: Any,
                   **kwargs: Any) -> Any:
    return _scaled(lambda seeds: stock(tape, target, sources, seeds, *args, **kwargs), target, sources,
                   output_gradients)


def _scaled(backward: Callable[[Any], Any], losses: Any, sources: Any, seeds: Any) -> Any:
    """Starts the backward pass from the scale in place of 1, and divides what it gives."""
    choose = _thread.choose
    if choose is None:
        return backward(seeds)
    with tf.init_scope():
        if tf.executing_eagerly():
            raise UserError("loss scaling needs graph mode. Call tf.compat.v1.disable_eager_execution() first.")
    variables = variables_in(tf.nest.flatten(sources))
    scaler = choose(variables)
    if scaler is None:
        return backward(seeds)
    losses = [tf.convert_to_tensor(loss) for loss in tf.nest.flatten(losses)]
    graph = losses[0].graph
    with graph.as_default():
        with _our_ops():
            record = _Backward(scaler, backends.current().overflow_flag())
            scale = scaler.scale()
            given = [None] * len(losses) if seeds is None else tf.nest.flatten(seeds)
            # The flag is read after the gradients, and must show an overflow in the loss too.
            with tf.control_dependencies([tf.identity(loss) for loss in losses]):
                seeds = [_times(tf.ones_like(y) if seed is None else seed, scale) for y, seed in zip(losses, given)]
        with scaling(None):  # A function or a custom gradient may start a backward pass of its own.
            gradients = backward(seeds)
        with _our_ops():
            inverse = 1 / scale
            gradients = tf.nest.map_structure(lambda gradient: _times(gradient, inverse), gradients)
    scaled = Scaled.of(graph)
    scaled.variables.update(dict.fromkeys(variables, scaler))
    for tensor in tensors_in([(gradient, None) for gradient in tf.nest.flatten(gradients)]):
        scaled.gradients[tensor.op] = record
    return gradients


def _times(gradient: Any, factor: tf.Tensor) -> Any:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(_times(gradient.values, factor), gradient.indices, gradient.dense_shape)
    if gradient is None:
        return None
    gradient = tf.convert_to_tensor(gradient)
    return gradient * tf.cast(factor, gradient.dtype.base_dtype)


@contextlib.contextmanager
def _our_ops() -> Iterator[None]:
    """In float16, a gradient would flush to zero just as it gets its true size."""
    with tf.name_scope("loss_scale"), keep_float32():
        yield


@contextlib.contextmanager
def _setting(name: str, value: Any) -> Iterator[None]:
    before = dict(vars(_thread))
    setattr(_thread, name, value)
    try:
        yield
    finally:
        vars(_thread).clear()
        vars(_thread).update(before)
