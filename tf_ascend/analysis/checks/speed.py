"""The likeliest causes of a slow training step, the costliest first.

Each hint has a rough cost in microseconds a step. It only ranks the hints: step times cannot be told from a graph.
"""
import os
import sys
from typing import Dict, Iterator, List, Optional, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend.analysis.diagnostic import Diagnostic, at
from tf_ascend.analysis.workload import Workload
from tf_ascend.findings import finding
from tf_ascend.findings.catalogue.chip import MOST_HINTS
from tf_ascend.graph.nodes import Node
from tf_ascend.graph.origin import callers_op, is_made_by_us, is_made_directly, line_of
from tf_ascend.target.kernels import AI_CPU, kernels_of
from tf_ascend.target.ops import FASTER, NAN_TESTS, TRIVIAL, UNSUPPORTED_TYPES, VALUE_SHAPED, traits

Hint = Tuple[float, Diagnostic]

# Microseconds for one call, and bytes in a microsecond.
_CORE_CALL, _CORE_RATE = 2, 300_000
_CPU_CALL, _CPU_RATE = 100, 1_000
_ROUND_TRIP, _LINK_RATE = 500, 5_000
_MANY_BYTES = 16 << 20
_CUBE = 16  # The matrix unit multiplies tiles of this side, so a smaller product gains nothing.
_LAYERS_DROPOUT = "npu_bridge.estimator.npu.npu_convert_dropout"


def check(work: Workload) -> Iterator[Diagnostic]:
    if not (work.run.update and work.engines):
        return
    step = sum(_CORE_CALL + work.output_bytes(node) / _CORE_RATE for node in work.engines)
    hints = [*_debugging(work), *_on_ai_cpu(work), *_replaceable(work), *_transfers(work), *_precision(work, step),
             *_small_step(work, step)]
    for _, diagnostic in sorted(hints, key=lambda hint: -hint[0])[:MOST_HINTS]:
        yield diagnostic


def _debugging(work: Workload) -> Iterator[Hint]:
    level = os.environ.get("ASCEND_GLOBAL_LOG_LEVEL", "").strip()
    if level in ("0", "1"):
        yield float("inf"), Diagnostic(finding(
            "debug-logging", f"ASCEND_GLOBAL_LOG_LEVEL is {level}, so CANN writes a log of every step, which slows it.",
            mend="Set it to 3, which logs errors only."))
    for key in ("enable_dump", "enable_dump_debug", "profiling_mode"):
        if work.run.settings[key]:
            yield float("inf"), Diagnostic(finding("debug-logging", f"{key} is on, which slows the steps."))


def _on_ai_cpu(work: Workload) -> Iterator[Hint]:
    """Yields one hint for all the ops that one fix removes. Scalars, as in a schedule, are not worth a change."""
    groups: Dict[Tuple[str, str, Optional[str]], List[Node]] = {}
    for node, engine in work.engines.items():
        if engine == AI_CPU and _largest(node, work) > 8 and not is_made_by_us(node.op):
            cause = _cause(node, work)
            if cause:
                groups.setdefault(cause, []).append(node)
    for (code, subject, fix), nodes in groups.items():
        costs = {node: _CPU_CALL + _largest(node, work) / _CPU_RATE for node in nodes}
        worst = max(nodes, key=costs.__getitem__)
        yield sum(costs.values()), at(worst.op, code, f"{subject or worst.type} runs on the slow AI CPU in every step, "
                                      f"as in {callers_op(worst.op).name}.", mend=fix)


def _cause(node: Node, work: Workload) -> Optional[Tuple[str, str, Optional[str]]]:
    """Returns the code, what to call the ops, and the fix. Ops that share a fix of FASTER go by the costliest."""
    kernels, dtype = kernels_of(node.type, work.target.chip), work.dtypes[node]
    if node.type == "RandomUniform" and "dropout" in node.name.lower():
        is_layer = "/dropout/" in node.name.lower() and _LAYERS_DROPOUT in sys.modules  # The import replaces it.
        return None if is_layer else ("slow-op", "Stock dropout draws one number for each element, and that",
                                      "Use tf_ascend.ops.dropout, which has the vendor's faster kernel on the NPU.")
    if node.type in VALUE_SHAPED and (node.type != "Unique" or is_made_directly(node.op)):
        return None  # It has a finding of its own, which an optimizer's Unique has not.
    if node.type in FASTER:
        return "ai-cpu-op", "", FASTER[node.type]
    if dtype == "int64" and kernels and kernels.core:
        return "ai-cpu-op", "Work in int64", "Use int32 for labels and indexes, and output_type=tf.int32 in tf.argmax."
    if "int" in dtype and kernels and "float32" in kernels.core:
        return "ai-cpu-op", f"{node.type} in {dtype}", "Cast its input to float32."
    if dtype in UNSUPPORTED_TYPES:  # More than a cast gets a warning.
        return ("ai-cpu-op", "A cast", f"Keep {dtype} out of the graph.") if node.type == "Cast" else None
    # The other arrays' ops go with their reads and writes, and a check or a print is there on purpose.
    is_spared = node.type.startswith(("TensorArray", "Stack", "Assert", "Print", "CheckNumerics", *NAN_TESTS))
    return None if is_spared else ("ai-cpu-op", node.type, None)


def _replaceable(work: Workload) -> Iterator[Hint]:
    gelus = [node for node in work.of_type("Erf", "Tanh") if _is_gelu(node) and not is_made_by_us(node.op)]
    if gelus:
        yield sum(20 * (_CORE_CALL + work.output_bytes(node) / _CORE_RATE) for node in gelus), at(
            gelus[0].op, "slow-op", "This GELU and its gradient are about 20 ops, where the vendor has two.",
            mend="Use tf_ascend.ops.gelu, which has the tanh form.")
    for node in [node for node in work.run.placement.host if traits(node.type).dequeues][:1]:
        yield _ROUND_TRIP, at(node.op, "slow-op", "Every step waits for a queue that Python threads fill.",
                              mend="Read the data with tf.data, and end the pipeline with prefetch.")
    sums = [node for node in work.of_type("Sum") if work.dtypes.get(node) == "float16"
            and _largest(node, work) > 1 << 17 and "gradients" not in node.name]
    if sums:
        yield sum(32 * _largest(node, work) / _CORE_RATE for node in sums), at(
            sums[0].op, "slow-op", f"{sums[0].name} sums in float16, which uses only one of the chip's cores.",
            mend="Cast its input to float32.")


def _is_gelu(node: Node) -> bool:
    """Returns whether the node is the f in x * (1 + f(...)), with Erf or with the Tanh of a cube."""
    if not any(sink.type in ("Add", "AddV2") and sink.constants for sink in node.sinks):
        return False
    earlier = [node]
    for _ in range(4):
        earlier = [source for later in earlier for source in later.sources]
        if any(source.type == "Pow" for source in earlier):
            return True
    return node.type == "Erf"


def _transfers(work: Workload) -> Iterator[Hint]:
    sent = [tensor for tensor in work.inputs() if tensor.dtype != tf.uint8]
    on_device = set(work.nodes)
    fetched = list({id(edge.tensor): edge.tensor for node in work.nodes for edge in node.outputs
                    if edge.sink not in on_device and edge.tensor is not None}.values())
    for tensors, way, fix in (
            (sent, "to", None), (fetched, "from", "Fetch it, or write its summary, only every hundred steps or so.")):
        total = sum(map(work.bytes, tensors))
        if total >= _MANY_BYTES:
            largest = max(tensors, key=work.bytes)
            yield total / _LINK_RATE, at(largest.op, "host-transfer", f"Every step copies {total >> 20} MB {way} the "
                                         f"device, most of all {largest.name}.", mend=fix)


def _precision(work: Workload, step: float) -> Iterator[Hint]:
    if work.is_lowered:
        return
    is_scaled = any("loss_scal" in node.name.lower() or "LossScale" in node.name for node in work.of_type("Mul"))
    fix = "Set precision_mode=\"allow_mix_precision\"." if is_scaled else None
    for node, dtype in work.dtypes.items():
        if dtype == "float32" and traits(node.type).matrix and (
                "Conv" in node.type or min(work.shape(node.op.inputs[-1])[-2:], default=0) >= _CUBE):
            yield step / 2, at(node.op, "mixed-precision-off", f"Mixed precision is off: precision_mode is "
                               f"{work.precision}, and the chip is made for float16.", mend=fix)
            return


def _small_step(work: Workload, step: float) -> Iterator[Hint]:
    run = work.run
    if step > _ROUND_TRIP or not work.sizes_are_known or run.settings.loop_steps > 1 or run.update is None:
        return
    blocker = _loop_blocker(work)
    yield _ROUND_TRIP - step, at(
        run.update.op, "small-step", "This step is so small that the call to the device will cost more than its work."
        + (f" {blocker} rules out a loop on the device." if blocker else ""))


def _loop_blocker(work: Workload) -> Optional[str]:
    placement = work.run.placement
    feeds = sorted(tensor.name for tensor in work.run.signature.feeds)
    unknown = [tensor for tensor in work.inputs() if not tensor.shape.is_fully_defined()]
    on_host = [node for node in placement.host if node.type not in TRIVIAL and not traits(node.type).host_chore]
    if feeds:
        return f"Feeding {feeds[0]}, in place of reading it with tf.data,"
    if placement.of_type("OneShotIterator"):
        return "The one-shot iterator, in place of an initializable one,"
    if unknown:
        return f"The unknown size in {unknown[0].name}"
    return f"The host op {on_host[0].name} ({line_of(on_host[0].op)})" if on_host else None


def _largest(node: Node, work: Workload) -> int:
    """Returns the bytes of the largest tensor that the op takes or gives."""
    tensors = [edge.tensor for edge in node.inputs if edge.tensor is not None and not edge.is_handle]
    return max(map(work.bytes, [*tensors, *node.op.outputs]), default=0)
