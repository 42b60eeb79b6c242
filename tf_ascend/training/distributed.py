"""Data-parallel training. With one rank, nothing here adds an op or needs HCCL or Horovod."""
from typing import Any, Callable, Dict, Iterable, List, Set, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend import backends
from tf_ascend.device.ranks import size
from tf_ascend.training import keras_optimizers
from tf_ascend.training.wrapping_optimizer import WrappingOptimizer

Pairs = List[Tuple[Any, tf.Variable]]
Combine = Callable[[Any], Any]

keras_optimizers.watch_files()  # A script that names a wrapper may go on to load a model that was saved with one.


class DistributedOptimizer(WrappingOptimizer):
    """Averages the gradients, dense and sparse, over all ranks before `optimizer` applies them.

    >>> optimizer = tf_ascend.DistributedOptimizer(tf.train.AdamOptimizer(1e-3 * tf_ascend.size()))
    >>> train_op = optimizer.minimize(tf.Variable(3.0) ** 2)

    `compute_gradients` returns the averages, so clipping them gives the same result on every rank. Gradients from
    `tf.gradients` are averaged by `apply_gradients`. A `LossScaleOptimizer` may go inside or outside: either way, a
    step that overflows on one rank is skipped on all. Each rank keeps its own statistics of batch norm. HCCL sends
    float64 as float32, and its sparse gradients must have the same number of rows on every rank.

    Args:
        optimizer: A tf.train optimizer, or a Keras one, which is changed in place and returned.

    Raises:
        TypeError: `optimizer` is of neither kind.
    """

    def __new__(cls, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(optimizer, tf.train.Optimizer):
            return super().__new__(cls)
        if hasattr(optimizer, "get_gradients"):
            return keras_optimizers.extend(optimizer, _KerasDistribution, _combine=staticmethod(cls._combine))
        raise TypeError(f"DistributedOptimizer wraps a tf.train or Keras optimizer, not {optimizer!r}")

    def __init__(self, optimizer: tf.train.Optimizer) -> None:
        super().__init__(optimizer)
        self._combined: Set[tf.Variable] = set()

    @staticmethod
    def _combine(gradient: Any) -> Any:
        return all_reduce(gradient, fuse=True)

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Pairs:
        """The averaged gradients, so that clipping them gives the same result on every rank."""
        pairs = _combine_pairs(self._combine, self._optimizer.compute_gradients(*args, **kwargs))
        self._combined.update(variable for gradient, variable in pairs if gradient is not None)
        return pairs

    def apply_gradients(self, grads_and_vars: Iterable[Any], global_step: Any = None, name: Any = None) -> Any:
        """Gradients that came straight from `tf.gradients` are averaged here, or the ranks would drift apart."""
        pairs = [
            (gradient if variable in self._combined else self._combine(gradient), variable)
            for gradient, variable in grads_and_vars]
        return self._optimizer.apply_gradients(pairs, global_step=global_step, name=name)


class _KerasDistribution:
    _combine: Any

    def get_gradients(self, loss: Any, params: Any) -> List[Any]:  # What `fit` calls.
        return [self._combine(gradient) for gradient in super().get_gradients(loss, params)]  # type: ignore

    def _compute_gradients(self, *args: Any, **kwargs: Any) -> Pairs:  # What tf.keras's `minimize` calls.
        return _combine_pairs(self._combine, super()._compute_gradients(*args, **kwargs))  # type: ignore

    def _wrappers(self) -> Dict[str, Any]:
        # The Horovod shim combines in its own way, and has its own `load_model`.
        return {"DistributedOptimizer": {}} if self._combine is DistributedOptimizer._combine else {}


def broadcast_variables(root_rank: int = 0) -> tf.Operation:
    """Returns the op that gives every rank the global variables of one rank, with slots and `global_step`.

    Run it once, after initializing or restoring; `tf_ascend.Estimator` does so for you. String variables are left out.

    >>> weight = tf.Variable(tf.random.normal([]))
    >>> with tf_ascend.Session() as sess:
    ...     sess.run(weight.initializer)
    ...     sess.run(tf_ascend.broadcast_variables())

    Args:
        root_rank: The rank whose values are sent.

    Raises:
        ValueError: The job has no such rank.
    """
    return broadcast_from(root_rank, tf.global_variables())


def broadcast_from(root_rank: int, variables: Iterable[tf.Variable]) -> tf.Operation:
    if not 0 <= root_rank < size():
        raise ValueError(f"root_rank is {root_rank}, but the job's ranks are 0 to {size() - 1}")
    if size() == 1:
        return tf.no_op("broadcast_variables")
    broadcast = backends.current().collectives.broadcast
    with tf.name_scope("broadcast_variables") as scope:
        copies = [
            tf.assign(variable, broadcast(tf.convert_to_tensor(variable), root_rank))
            for variable in variables if variable.dtype.base_dtype != tf.string]  # Neither library sends text.
        return tf.group(copies, name=scope)


class BroadcastHook(tf.train.SessionRunHook):
    """Runs `broadcast_variables` whenever a monitored session has been created."""

    def __init__(self, root_rank: int = 0) -> None:
        self._root_rank = root_rank

    def begin(self) -> None:
        self._broadcast = broadcast_variables(self._root_rank)

    def after_create_session(self, session: tf.Session, coord: Any) -> None:
        if size() > 1:
            session.run(self._broadcast)


def all_reduce(tensor: Any, reduction: str = "average", fuse: bool = False) -> Any:
    """The "average", "sum", "min", "max" or "prod" over all ranks of a tensor or of sparse slices. None stays None."""
    if tensor is None or size() == 1:
        return tensor
    collectives = backends.current().collectives
    if isinstance(tensor, tf.IndexedSlices) and reduction in ("average", "sum"):
        values, indices = collectives.all_gather(tensor.values), collectives.all_gather(tensor.indices)
        return tf.IndexedSlices(values / size() if reduction == "average" else values, indices, tensor.dense_shape)
    if reduction == "average":
        return all_reduce(tensor, "sum", fuse) / size()
    return collectives.all_reduce(tf.convert_to_tensor(tensor), reduction, fuse)


def on_any_rank(flag: tf.Tensor) -> tf.Tensor:
    """Whether a boolean scalar is true on at least one rank. Every rank gets the same answer."""
    if size() == 1:
        return flag
    return tf.reduce_any(all_reduce(tf.reshape(tf.cast(flag, tf.float32), [1]), "sum") > 0)


def _combine_pairs(combine: Combine, pairs: Pairs) -> Pairs:
    with tf.name_scope("all_ranks"):
        return [(combine(gradient), variable) for gradient, variable in pairs]
