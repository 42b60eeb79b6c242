"""`horovod.tensorflow`, for graph mode."""
from typing import Any, Iterable, List, Optional

import tensorflow.compat.v1 as tf

from tf_ascend import backends
from tf_ascend.training import distributed

from .. import basics
from ..basics import *  # noqa: F403


def allreduce(
    tensor: Any, average: Optional[bool] = None, *, op: Optional[str] = None, prescale_factor: float = 1.0,
    postscale_factor: float = 1.0, **tuning: Any,
) -> Any:
    op = op or (basics.Average if average or average is None else basics.Sum)
    if op == basics.Adasum:
        raise ValueError("HCCL cannot combine tensors by adasum. Use hvd.Average or hvd.Sum.")
    if not isinstance(tensor, tf.IndexedSlices):
        tensor = tf.convert_to_tensor(tensor)
    return _scaled(distributed.all_reduce(_scaled(tensor, prescale_factor), op), postscale_factor)


def grouped_allreduce(tensors: Iterable[Any], average: Optional[bool] = None, **settings: Any) -> List[Any]:
    return [allreduce(tensor, average, **settings) for tensor in tensors]


def rank_op(name: Optional[str] = None) -> tf.Tensor:
    return tf.constant(basics.rank(), name=name)


def local_rank_op(name: Optional[str] = None) -> tf.Tensor:
    return tf.constant(basics.local_rank(), name=name)


def size_op(name: Optional[str] = None) -> tf.Tensor:
    return tf.constant(basics.size(), name=name)


def allgather(tensor: Any, name: Optional[str] = None) -> tf.Tensor:
    tensor = tf.convert_to_tensor(tensor)
    return tensor if basics.size() == 1 else backends.current().collectives.all_gather(tensor)


def broadcast(tensor: Any, root_rank: int, name: Optional[str] = None) -> tf.Tensor:
    tensor = tf.convert_to_tensor(tensor)
    return tensor if basics.size() == 1 else backends.current().collectives.broadcast(tensor, root_rank)


def broadcast_variables(variables: Iterable[tf.Variable], root_rank: int) -> tf.Operation:
    return distributed.broadcast_from(root_rank, variables)


def broadcast_global_variables(root_rank: int) -> tf.Operation:
    return distributed.broadcast_variables(root_rank)


class BroadcastGlobalVariablesHook(distributed.BroadcastHook):
    def __init__(self, root_rank: int, device: str = "") -> None:
        super().__init__(root_rank)


def _scaled(tensor: Any, factor: float) -> Any:
    return tensor if factor == 1 else tf.scalar_mul(factor, tensor)
