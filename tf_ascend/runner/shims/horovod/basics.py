"""The names that all of Horovod's interfaces share."""
import os
from collections import Counter
from typing import Any, List, Optional

import tensorflow.compat.v1 as tf

from tf_ascend.device import rank_table
from tf_ascend.device.ranks import local_rank, rank, size
from tf_ascend.training import distributed

__all__ = [
    "Adasum", "Average", "Compression", "DistributedOptimizer", "Max", "Min", "Product", "Sum", "cross_rank",
    "cross_size", "cuda_built", "gloo_built", "gloo_enabled", "init", "is_homogeneous", "is_initialized", "local_rank",
    "local_size", "mpi_built", "mpi_enabled", "mpi_threads_supported", "nccl_built", "rank", "rocm_built", "shutdown",
    "size",
]

Average, Sum, Adasum, Min, Max, Product = "average", "sum", "adasum", "min", "max", "prod"


class Compression:
    """Accepted, and without effect: tensors are sent in their own type."""

    none = "none"
    fp16 = "fp16"


def init(comm: Any = None) -> None:
    """The launcher has set up the ranks, and HCCL starts with the first session."""
    if comm is not None:
        raise ValueError("hvd.init(comm) cannot choose a subset of the ranks here. Launch only those ranks.")


def shutdown() -> None:
    """HCCL ends with the process."""


def is_initialized() -> bool:
    return True


def nccl_built() -> bool:
    return False


mpi_built = mpi_enabled = mpi_threads_supported = gloo_built = gloo_enabled = cuda_built = rocm_built = nccl_built


def local_size() -> int:
    servers = _servers()
    return servers.count(servers[rank()])


def is_homogeneous() -> bool:
    return len(set(Counter(_servers()).values())) == 1


def _servers() -> List[str]:
    """Returns each rank's server."""
    path = os.environ.get("RANK_TABLE_FILE")
    return [device.server for device in rank_table.read(path).devices] if size() > 1 and path else [""] * size()


def cross_size() -> int:
    return size() // local_size()


def cross_rank() -> int:
    return rank() // local_size()


def DistributedOptimizer(
    optimizer: Any, name: Optional[str] = None, *, op: str = Average, sparse_as_dense: bool = False,
    backward_passes_per_step: int = 1, **tuning: Any,
) -> Any:
    """`tuning` takes Horovod's other arguments, which say only how and where gradients travel."""
    if op not in (Average, Sum):
        raise ValueError(f"HCCL cannot combine gradients by {op}. Use hvd.Average or hvd.Sum.")
    if backward_passes_per_step != 1:
        raise ValueError("backward_passes_per_step must be 1 here. Accumulate the gradients in the script.")

    class Distributed(distributed.DistributedOptimizer):
        @staticmethod
        def _combine(gradient: Any) -> Any:
            if sparse_as_dense and gradient is not None:
                gradient = tf.convert_to_tensor(gradient)
            return distributed.all_reduce(gradient, op, fuse=True)

    return Distributed(optimizer)
