"""The collectives of the CPU back ends: Horovod over Gloo. See `collectives` for the interface."""
import functools
import os
from typing import Any

import tensorflow.compat.v1 as tf

from tf_ascend.base.errors import UserError
from tf_ascend.device.ranks import size


def all_reduce(tensor: tf.Tensor, reduction: str, fuse: bool = False) -> tf.Tensor:
    """Horovod decides for itself what to fuse."""
    hvd = _horovod()
    operation = {"sum": hvd.Sum, "min": hvd.Min, "max": hvd.Max, "prod": hvd.Product}[reduction]
    return hvd.allreduce(tensor, op=operation, name="all_reduce")


def all_gather(tensor: tf.Tensor) -> tf.Tensor:
    return _horovod().allgather(tensor, name="all_gather")


def broadcast(tensor: tf.Tensor, root_rank: int) -> tf.Tensor:
    return _horovod().broadcast(tensor, root_rank, name="broadcast")


@functools.lru_cache(maxsize=None)
def _horovod() -> Any:
    if os.environ.get("HOROVOD_SIZE") != str(size()):  # Horovod would carry on alone.
        raise UserError(
            f"RANK_SIZE is {size()}, but without NPUs the ranks can only connect if one launcher starts them all. "
            f"Use `tf-ascend launch -n {size()}`, or unset RANK_SIZE to train in one process.")
    try:
        import horovod.tensorflow as hvd
        import horovod.tensorflow.mpi_ops  # noqa: F401  The shim that `run` serves has no such module.
    except ImportError as error:
        raise UserError(
            f"several ranks without NPUs need Horovod, which did not load ({error}). Install the extra `horovod` as "
            "docs/install.md says, or use run_scripts/train_full_8p.sh, which builds it.") from None
    hvd.init()
    return hvd
