"""Python ops, queues and kernels that the device lacks."""
from typing import Iterator

import libcst as cst

from tf_ascend.findings import finding
from tf_ascend.migrate.checks import Fault
from tf_ascend.migrate.reading.expressions import last_name
from tf_ascend.migrate.reading.source import TENSORFLOW, Api, Source
from tf_ascend.target.ops import REPLACEMENTS

_PYTHON_OPS = ("py_func", "py_function", "numpy_function")
_QUEUES = (
    "string_input_producer", "slice_input_producer", "range_input_producer", "input_producer", "train.batch",
    "batch_join", "shuffle_batch", "shuffle_batch_join", "maybe_batch", "maybe_shuffle_batch", "QueueRunner",
    "bucket_by_sequence_length", "DatasetDataProvider", "prefetch_queue", "FIFOQueue", "PaddingFIFOQueue",
    "RandomShuffleQueue", "PriorityQueue", "maybe_batch_join", "maybe_shuffle_batch_join", "start_queue_runners")
_KERNELS = {
    "LSTMBlockCell": "LSTMBlockCell", "LSTMBlockFusedCell": "BlockLSTMGrad", "GRUBlockCell": "GRUBlockCell",
    "GRUBlockCellV2": "GRUBlockCell", "nccl.all_sum": "NcclAllReduce", "nccl_ops.all_sum": "NcclAllReduce",
    **dict.fromkeys(("CudnnLSTM", "CudnnGRU", "CudnnRNNTanh", "CudnnRNNRelu", "CuDNNLSTM", "CuDNNGRU"), "CudnnRNN"),
    "CudnnCompatibleLSTMCell": "LSTMBlockCell", "sparse_matmul": "SparseMatMul",
}
_HOST_OPS = Api([*TENSORFLOW, "keras"], [*_PYTHON_OPS, *_QUEUES, *_KERNELS])
WORDS = "|".join([*_PYTHON_OPS, *_QUEUES, *_KERNELS, r"\b(?:train|nccl|nccl_ops) +(?:as|import)\b"])


def apply(source: Source) -> Iterator[Fault]:
    for call, match in source.calls(_HOST_OPS):
        name = match.ending
        if name in _KERNELS:
            message = f"{name} needs the kernel {_KERNELS[name]}, which the built-in op list lacks."
            yield call, finding("cpu-only-kernel", message, mend=f"Use {REPLACEMENTS[_KERNELS[name]]}.")
        elif name in _QUEUES and ".data." not in match.name:
            yield call, finding("queue-input", f"{name} reads input through a queue.")
        elif name in _PYTHON_OPS and not is_in_pipeline(source, call):
            yield call, finding("python-op", f"{name} runs on the host.")


def is_in_pipeline(source: Source, node: cst.CSTNode) -> bool:
    """A function that `Dataset.map` is given runs on the host anyway."""
    function = source.tree.enclosing(node, cst.FunctionDef)
    return any(
        source.tree.contains(arg, node) or (function and last_name(arg.value) == function.name.value)
        for call in source.tree.all(cst.Call) if last_name(call.func) in ("map", "map_and_batch")
        for arg in call.args[:1])
