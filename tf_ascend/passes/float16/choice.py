"""Choosing float16 or float32 for each op of one graph or function, and what is then known of its results."""
import math
from typing import Any, Dict, List, NamedTuple, Optional, Set, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend.passes.float16.node_defs import FLOAT32, Output, node_name
from tf_ascend.target.float16 import FOLLOWERS, KEEP_DTYPE, LARGEST, MATRIX_OPS, Precision, leading_input, rounds_input
from tf_ascend.target.ops import BACK_EDGES, ENTERS, EXITS, MERGES, PLACEHOLDERS, SWITCHES, VARIABLES

_RESOURCE = tf.resource.as_datatype_enum
_KNOWN_WHEN_COMPILED = frozenset({"Const", "Shape", "ShapeN", "Size", "Rank"})
_NEVER_FOLDED = PLACEHOLDERS | ENTERS | EXITS | MERGES | SWITCHES | BACK_EDGES
_READS = frozenset({"ReadVariableOp", "Identity", "StopGradient", "PreventGradient", "Snapshot"})
# Rounding is the cost of the simulation. These ops only move or select values, so their results need none.
_SELECTS = FOLLOWERS | ENTERS | EXITS | BACK_EDGES | frozenset({
    "Relu", "Relu6", "MaxPool", "MaxPoolV2", "MaxPool3D", "Transpose", "ConcatV2", "Slice", "StridedSlice",
    "StridedSliceGrad", "Split", "SplitV", "Pack", "Unpack", "Pad", "PadV2", "MirrorPad", "Tile", "BroadcastTo",
    "Fill", "Neg", "Abs", "Maximum", "Minimum", "ClipByValue", "Select", "SelectV2", "GatherV2", "GatherNd",
    "ReluGrad", "Relu6Grad", "ZerosLike", "ReverseV2", "DepthToSpace", "SpaceToDepth", "SpaceToBatchND",
    "BatchToSpaceND", "StackPushV2"})
_AT_MOST_ONE = frozenset({"Sigmoid", "Tanh", "Softmax", "Softsign", "Sin", "Cos", "Erf", "Sign"})


class Value(NamedTuple):
    """What is known of a float32 tensor."""

    half: bool = False  # The chip holds it in float16.
    exact: bool = False  # Float16 can hold it without rounding.
    peak: float = math.inf  # No entry is larger in size.
    scalar: Optional[float] = None  # The value of a constant.


class Choice:
    """Meets each node after its sources."""

    def __init__(self, precision: Precision) -> None:
        self.precision = precision
        self.values: Dict[str, Value] = {}  # By tensor, as the ops after it see it.
        self._folded: Set[str] = set()  # Nodes that the compiler turns into constants.
        self._stored: Set[str] = set()  # Those, and variables. They take the type of what they meet.
        self._products: Set[str] = set()
        self._stacks: Dict[str, str] = {}  # The stack behind a handle.
        self._pushed: Dict[str, Value] = {}

    def kernel_if_lowered(self, node: tf.NodeDef, inputs: List[str], op_def: Any, stays: bool) -> Optional[str]:
        """Returns the kernel of a node that computes in float16, or None. One that `stays` is never lowered."""
        name, op, sources = node.name, node.op, [node_name(tensor) for tensor in inputs]
        if op in _KNOWN_WHEN_COMPILED or (
                sources and not op_def.is_stateful and op not in _NEVER_FOLDED and self._folded.issuperset(sources)):
            self._folded.add(name)
        if name in self._folded or op in VARIABLES or (op in _READS and sources[0] in self._stored):
            self._stored.add(name)
            return None
        if stays or op in FOLLOWERS or self.precision.kernel(op) is None or self.values.keys().isdisjoint(inputs):
            return None
        if any(argument.is_ref or argument.type == _RESOURCE for argument in op_def.input_arg):
            return None  # Variables are updated in float32.
        constant_args = all(node_name(tensor) in self._folded for tensor in inputs if tensor not in self.values)
        kept = KEEP_DTYPE in node.attr
        if self.precision.lowers(op, self._follows(node, inputs), kept, constant_args) or (
                self.is_fused(node, inputs) and not kept):
            if op in MATRIX_OPS and self.precision.rounds_output(op, 0):
                self._products.add(name)
            return self.precision.kernel(op, constant_args)
        return None

    def is_fused(self, node: tf.NodeDef, inputs: List[str]) -> bool:
        """Returns whether the node adds a bias inside the matrix op before it, which then rounds only once."""
        return node.op == "BiasAdd" and node_name(inputs[0]) in self._products

    def results(self, node: tf.NodeDef, inputs: List[str], outputs: List[Output], lowered: bool,
                stays: bool) -> List[Tuple[int, Value]]:
        """Notes the float32 results of a node. Returns each with its port, as it is before any rounding."""
        op, given = node.op, [self.values[tensor] for tensor in inputs if tensor in self.values]
        if lowered:
            given = [_rounded(self.values[tensor]) if rounds_input(op, index) else self.values[tensor]
                     for index, tensor in enumerate(inputs) if tensor in self.values]
        is_loop_start = op in MERGES and len(given) < len(inputs)  # The other input is not yet known.
        value = Value() if is_loop_start else self._computed(node, inputs, given)
        half = bool(given) and op in FOLLOWERS and not (stays or is_loop_start) and all(one.half for one in given)
        results = []
        for port, output in enumerate(outputs):
            if output.dtype == FLOAT32:
                result = value._replace(half=half or (lowered and self.precision.rounds_output(op, port)))
                self.values[f"{node.name}:{port}"] = _rounded(result) if result.half else result
                results.append((port, result))
        return results

    def _follows(self, node: tf.NodeDef, inputs: List[str]) -> bool:
        leading = leading_input(node.op, [
            tensor for tensor in inputs if tensor in self.values and node_name(tensor) not in self._stored])
        return leading is not None and self.values[leading].half

    def _computed(self, node: tf.NodeDef, inputs: List[str], given: List[Value]) -> Value:
        op, peaks = node.op, [value.peak for value in given]
        stack = self._stacks.get(inputs[0]) if inputs and self._stacks else None
        if op == "StackV2" or (stack and op in _SELECTS and op != "StackPushV2"):
            self._stacks.update((f"{node.name}:{port}", stack or node.name) for port in (0, 1))
        elif op == "StackPushV2" and stack and given:  # A loop keeps values for its gradient there.
            self._pushed[stack] = Value() if stack in self._pushed else given[0]
        elif op == "StackPopV2":
            return self._pushed.get(stack or "", Value())
        elif op == "Const":
            return _constant(node.attr["value"].tensor)
        if op in _AT_MOST_ONE:
            return Value(peak=1.0)
        if not given:
            return Value()
        if op in _SELECTS or (op == "MaxPoolGrad" and _windows_are_apart(node)):
            return Value(exact=all(value.exact for value in given), peak=max(peaks),
                         scalar=given[0].scalar if op in _READS | ENTERS | SWITCHES else None)
        if op in ("Mul", "SigmoidGrad", "TanhGrad") and len(given) == 2 and min(peaks) <= 1 and (
                op == "Mul" or peaks[0] <= 1):
            return Value(peak=max(peaks))
        return Value()


def _rounded(value: Value) -> Value:
    return value._replace(exact=True, peak=value.peak if value.peak < LARGEST else LARGEST)


def _constant(tensor: Any) -> Value:
    if len(tensor.float_val) != 1:
        return Value()
    scalar = tensor.float_val[0]  # It may stand for every entry of a larger tensor.
    return Value(exact=scalar in (0, 1, -1, 0.5, 2), peak=abs(scalar), scalar=scalar)


def _windows_are_apart(node: tf.NodeDef) -> bool:
    return all(size <= stride for size, stride in zip(node.attr["ksize"].list.i, node.attr["strides"].list.i))
