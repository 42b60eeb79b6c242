"""The collectives of the `npu` back end: HCCL, through the adapter's ops. See `collectives` for the interface."""
import os
from typing import Any, Callable, Collection

import tensorflow.compat.v1 as tf

from tf_ascend.backends import vendor
from tf_ascend.base.errors import UserError
from tf_ascend.device.ranks import size, uses_cm_variables

_REDUCIBLE = (tf.int8, tf.int32, tf.float16, tf.float32)  # On every chip and release.
_SENDABLE = (*_REDUCIBLE, tf.int16, tf.int64, tf.uint64)


def all_reduce(tensor: tf.Tensor, reduction: str, fuse: bool = False) -> tf.Tensor:
    if tensor.dtype.base_dtype == tf.int64:  # Older adapters cannot reduce it, and it may not fit an int32.
        return getattr(tf, f"reduce_{reduction}")(all_gather(tensor[None]), axis=0)
    return _as_one_of(_REDUCIBLE, tensor, lambda sent: _ops().allreduce(sent, reduction, fusion=int(fuse)))


def all_gather(tensor: tf.Tensor) -> tf.Tensor:
    return _as_one_of(_SENDABLE, tensor, lambda sent: _ops().allgather(sent, size()))


def broadcast(tensor: tf.Tensor, root_rank: int) -> tf.Tensor:
    fusion = 2 if tensor.dtype.base_dtype == tf.float32 else 0  # One message for the weights; one type a message.
    return _as_one_of(_SENDABLE, tensor, lambda sent: _ops().broadcast([sent], root_rank, fusion=fusion)[0])


def _as_one_of(types: Collection[tf.DType], tensor: tf.Tensor, send: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """A type that HCCL lacks travels as float32 or int32."""
    dtype = tensor.dtype.base_dtype
    if dtype in types:
        return send(tensor)
    return tf.cast(send(tf.cast(tensor, tf.float32 if dtype.is_floating else tf.int32)), dtype)


def _ops() -> Any:
    if not (os.environ.get("RANK_TABLE_FILE") or uses_cm_variables()):
        raise UserError(
            f"the job has {size()} ranks, but RANK_TABLE_FILE is not set, so the adapter leaves HCCL off. "
            f"Start it with `tf-ascend launch -n {size()}`.")
    return vendor.module("hccl.hccl_ops")
