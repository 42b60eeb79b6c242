"""What the chip's compiler may refuse: a type with no kernel, a limit, or a shape that depends on the data."""
from typing import Iterator, List, Optional, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend.analysis.diagnostic import Diagnostic, at
from tf_ascend.analysis.workload import NO_KERNEL, Workload, engine_of
from tf_ascend.findings import NOTE
from tf_ascend.graph.nodes import Node
from tf_ascend.graph.origin import callers_op, is_made_directly, line_of
from tf_ascend.target.kernels import CONVOLUTION_LIMITS, MAX_RANK, kernels_of
from tf_ascend.target.ops import SWITCHES, UNSUPPORTED_TYPES, VALUE_SHAPED

_EVIDENCE = "This rests on the kernel tables of CANN 8.1, not on a compilation."
_DENSE = "Give this call dense input of a fixed shape, such as padded ids for tf.nn.embedding_lookup."


def check_types(work: Workload) -> Iterator[Diagnostic]:
    """Yields one diagnostic for each type, since one source spoils all that follows it."""
    chip, told = work.target.chip, set()
    for node in sorted((node for node in work.engines if _is_refused(node, work)),
                       key=lambda node: work.engines[node] != NO_KERNEL):
        dtype, name = work.dtypes[node], f"{callers_op(node.op).name} ({node.type})"
        if dtype in told:
            continue
        told.add(dtype)
        if dtype == "float32":
            yield at(node.op, "precision-no-kernel", f"{name} has only a float16 kernel on the {chip.name}, which "
                     f"{work.precision} forbids. {_EVIDENCE}")
        else:
            source = _source_of(node, dtype)
            lack = (f"has no {dtype} kernel on the {chip.name}. {_EVIDENCE}" if work.engines[node] == NO_KERNEL else
                    "computes with it on the device. The vendor's manual lists this type as unsupported.")
            yield at(source.op, "unsupported-dtype", f"{source.name} is {dtype}, and {name} {lack}",
                     mend="Keep the real and the imaginary part as two float32 tensors, or compute this part in the "
                     "input pipeline." if "complex" in dtype else None)


def check_limits(work: Workload) -> Iterator[Diagnostic]:
    for node in work.engines:
        for what, value, limit in _measures(node, work):
            if value > limit:
                yield at(node.op, "kernel-limit", f"{node.name} ({node.type}) has a {what} of {value}, and the AI "
                         f"Core takes at most {limit}. {_EVIDENCE}")
                return


def check_shapes(work: Workload) -> Iterator[Diagnostic]:
    """From CANN 6.0.0 on such shapes only cost time, unless the graph has v1 control flow."""
    loops = [node for node in work.of_type("TensorArrayV3") if node.op.get_attr("dynamic_size")]
    for node in loops[:1]:
        yield at(node.op, "v1-control-flow", f"{node.name} grows in a v1 loop, so the length of the loop's output "
                 "depends on the data.", mend="Run a fixed number of steps (tf.nn.dynamic_rnn or static_rnn over "
                 "padded input, or a TensorArray of fixed size), and mask the rest.")
    has_switches = bool(work.of_type(*SWITCHES))
    severity = NOTE if work.target.release.rebuilds and not has_switches else None
    lines = {line_of(node.op) for node in loops}
    for node in work.of_type(*VALUE_SHAPED, "Range"):
        fix = _fix_for(node, work)
        if fix and line_of(node.op) not in lines:
            lines.add(line_of(node.op))
            is_direct = is_made_directly(node.op)  # Ports with feature columns, which hold such ops, train well.
            yield at(node.op, "value-dependent-shape", f"The shape of {node.name} ({node.type}) depends on the data, "
                     "so the device graph has unknown shapes. It then runs slowly, and may not compile.",
                     severity=severity if is_direct else NOTE, mend=fix if is_direct else _DENSE)


def _is_refused(node: Node, work: Workload) -> bool:
    dtype = work.dtypes[node]
    if work.engines[node] == NO_KERNEL:
        kernels = kernels_of(node.type, work.target.chip)
        if dtype == "float32":
            return engine_of(node.type, dtype, work.target) != NO_KERNEL  # Another precision mode would help.
        return dtype in (*UNSUPPORTED_TYPES, "bfloat16") or bool(kernels and not kernels.cpu and not kernels.inferred)
    is_step = bool(work.run.update or work.run.signature.fetches)  # It shows the source better than an initializer.
    # A schedule that divides integer steps gives a float64 scalar, and a cast only brings a feed to float32.
    return dtype in UNSUPPORTED_TYPES and is_step and node.type != "Cast" and any(
        work.elements(tensor) > 1 for tensor in node.op.outputs)


def _source_of(node: Node, dtype: str) -> tf.Tensor:
    """Returns the tensor at which `dtype` enters the graph."""
    tensor, seen = (node.op.outputs or node.op.inputs)[0], set()
    op = node.op
    while op not in seen:
        seen.add(op)
        earlier = [given for given in op.inputs if given.dtype.base_dtype.name == dtype]
        if earlier:
            tensor, op = earlier[0], earlier[0].op
    return tensor


def _measures(node: Node, work: Workload) -> List[Tuple[str, int, int]]:
    """Returns what is limited in the op, each with its value and its limit."""
    op = node.op
    if node.type in ("Conv2D", "Conv3D"):
        values = {"kernel size": max(work.shape(op.inputs[1])[:-2], default=1),
                  "stride": max(op.get_attr("strides")), "dilation": max(op.get_attr("dilations"))}
        return [(what, values[what], limit) for what, limit in CONVOLUTION_LIMITS.items()]
    return [("rank", len(work.shape(tensor)), MAX_RANK) for tensor in op.outputs[:1]]


def _fix_for(node: Node, work: Workload) -> Optional[str]:
    """Returns None for an op whose shape is no trouble after all."""
    if node.type == "Range":
        earlier = [node]
        for _ in range(4):  # Past the casts and bounds that sequence_mask puts on its longest length.
            earlier = [source for later in earlier for source in later.sources if source not in work.folded]
            if any(source.type in ("Max", "Sum") for source in earlier):
                return "Give it a fixed length, such as maxlen in tf.sequence_mask."
        return None
    if "report_uninitialized" in node.name:
        return None
    # Optimizers merge the rows of a sparse gradient in this way, and ports that do so train well.
    is_sparse_gradient = node.type == "Unique" and any("Apply" in sink.type or "Scatter" in sink.type or (
        sink.type == "UnsortedSegmentSum") for sink in node.sinks)
    return None if is_sparse_gradient else VALUE_SHAPED[node.type]
