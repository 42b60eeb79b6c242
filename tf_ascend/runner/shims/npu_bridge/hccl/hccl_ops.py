"""Collectives over all ranks of the job. `fusion` and `fusion_id` change speed alone."""
from typing import Any, Callable, List, Sequence

import tensorflow.compat.v1 as tf
from hccl.manage.api import WORLD, members

from tf_ascend import backends
from tf_ascend.device.ranks import rank, size
from tf_ascend.runner.lacking import lacks

from .._shared import device_only


def allreduce(tensor: Any, reduction: str, fusion: int = 1, fusion_id: int = -1, group: str = WORLD) -> tf.Tensor:
    if reduction not in ("sum", "min", "max", "prod"):
        raise ValueError(f'reduction must be "sum", "min", "max" or "prod", not {reduction!r}')
    return _exchange(backends.current().collectives.all_reduce, tensor, group, reduction)


def allgather(tensor: Any, rank_size: int, group: str = WORLD, fusion: int = 0, fusion_id: int = -1) -> tf.Tensor:
    return _exchange(backends.current().collectives.all_gather, tensor, group)


def broadcast(tensor: Sequence[Any], root_rank: int, fusion: int = 2, fusion_id: int = 0,
              group: str = WORLD) -> List[tf.Tensor]:
    if not isinstance(tensor, (list, tuple)):
        raise TypeError(f"broadcast takes a list of tensors, not {tensor!r}")
    return [_exchange(backends.current().collectives.broadcast, each, group, root_rank) for each in tensor]


def reduce(tensor: Any, reduction: str, root_rank: int, fusion: int = 0, fusion_id: int = -1,
           group: str = WORLD) -> tf.Tensor:
    """Here every rank gets the result; on the chip only the root does."""
    return allreduce(tensor, reduction, group=group)


def reduce_scatter(tensor: Any, reduction: str, rank_size: int, group: str = WORLD, fusion: int = 0,
                   fusion_id: int = -1) -> tf.Tensor:
    return tf.split(allreduce(tensor, reduction, group=group), rank_size)[rank()]


def _exchange(collective: Callable[..., tf.Tensor], tensor: Any, group: str, *args: Any) -> tf.Tensor:
    if len(members(group)) != size():
        raise NotImplementedError(lacks(f"collectives among only some ranks, as in the group {group!r}"))
    tensor = tf.convert_to_tensor(tensor)
    return device_only(tf.identity(tensor) if size() == 1 else collective(tensor, *args))
