"""Which nodes cannot go to the device, and which node is to blame for each."""
from typing import Dict, FrozenSet, List, NamedTuple, Optional, Set

from tf_ascend.graph.control_flow import loop_frames
from tf_ascend.graph.functions import is_noinline, op_types_in
from tf_ascend.graph.nodes import Node
from tf_ascend.target.op_list import BUILTIN, OpList
from tf_ascend.target.ops import CALLS, ITERATORS, TRIVIAL

_ACTIVATIONS = frozenset({"Relu", "Relu6", "Elu"})


class Mode(NamedTuple):
    """The settings that decide placement."""

    ops: OpList = BUILTIN
    mixed: bool = False
    lazy: bool = False
    device_input: bool = False
    remapping: bool = False
    marked_functions: FrozenSet[str] = frozenset()  # Those that bring _NoNeedOptimize into a run when inlined.


class Blame(NamedTuple):
    """Why a node is on the host. `reason` completes a sentence that starts with the culprit's name."""

    culprit: Node
    reason: str


UNSUPPORTED = "has no kernel on the device"
FUSED = "is fused by remapping into an op that the device lacks"
INITIALIZES_ITERATOR = "initializes an iterator, which keeps the whole run on the host"
INLINED = "calls a tf.function or Defun, whose inlined ops keep the whole run on the host"


def host_nodes(nodes: List[Node], mode: Mode) -> Dict[Node, Blame]:
    for node in nodes:
        if node.type == "MakeIterator":
            return dict.fromkeys(nodes, Blame(node, INITIALIZES_ITERATOR))
        if "_NoNeedOptimize" in node.marks:
            return dict.fromkeys(nodes, Blame(node, "is marked _NoNeedOptimize, which keeps the run on the host"))
        if node.functions and node.functions[-1] in mode.marked_functions and _is_inlined(node):
            return dict.fromkeys(nodes, Blame(node, INLINED))
    supported = {op_type: mode.ops.has(op_type, mode.mixed) for op_type in {node.type for node in nodes}}
    host = {}
    for node in nodes:
        if node.functions or mode.mixed or not supported[node.type]:
            reason = reason_to_stay(node, mode, supported)
            if reason:
                host[node] = Blame(node, reason)
    if mode.remapping:
        host.update((node, Blame(node, FUSED)) for node in _fused(nodes))
    if mode.mixed:
        frames = loop_frames(nodes)
        spoilt = {frames[node]: blame for node, blame in host.items() if node in frames}
        host.update({node: spoilt[frame] for node, frame in frames.items() if frame in spoilt and node not in host})
    _spread(nodes, host)
    return host


def is_device_input(node: Node, mode: Mode) -> bool:
    """Returns whether this is the GetNext of an iterator that feeds the device's queue."""
    return mode.device_input and node.type == "IteratorGetNext" and any(
        source.type in ITERATORS for source in node.sources)


def reason_to_stay(node: Node, mode: Mode, supported: Dict[str, bool]) -> Optional[str]:
    """Returns why the adapter keeps the node itself on the host, if it does.

    Args:
        supported: The answer for each op type of the run. It gains those for functions.
    """
    if is_device_input(node, mode) or (node.type in ITERATORS and any(is_device_input(s, mode) for s in node.sinks)):
        return None
    if not (supported[node.type] or node.type in node.functions):
        return UNSUPPORTED
    for name in node.functions:
        if f"{name}()" not in supported:
            supported[f"{name}()"] = all(mode.ops.has(op, mode.mixed) for op in op_types_in(name, node.op.graph))
        if not supported[f"{name}()"]:
            return "calls a function with an op that the device lacks"
    if mode.mixed and node.marks.get("_without_npu_compile"):
        return "is in without_npu_compile_scope"
    if mode.mixed and _has_other_resource(node):
        return "uses a resource other than a plain variable, which mixed compilation keeps on the host"
    return None


def is_call(node: Node) -> bool:
    """Returns whether the node calls a tf.function or a Defun."""
    return bool(node.functions) and (node.type in CALLS or node.type == node.functions[-1])


def _is_inlined(node: Node) -> bool:
    """Returns whether this is a call that leaves ops behind when TensorFlow has inlined it and cleaned up."""
    name, graph = node.functions[-1], node.op.graph
    return is_call(node) and not is_noinline(name, graph) and not op_types_in(name, graph) <= TRIVIAL


def _has_other_resource(node: Node) -> bool:
    for edge in node.inputs:
        if edge.is_handle and not edge.is_reference:
            return edge.source is None or edge.source.type != "VarHandleOp"
    return node.type != "VarHandleOp" and any(edge.is_handle and not edge.is_reference for edge in node.outputs)


def _fused(nodes: List[Node]) -> Set[Node]:
    """Returns what TensorFlow's remapper joins: a MatMul or Conv2D, its bias or batch norm, and the activation."""
    def only_sink(node: Node) -> Optional[Node]:
        plain = len(node.outputs) == 1 and all(edge.tensor is not None for edge in node.inputs + node.outputs)
        return node.outputs[0].sink if plain else None

    fused = set()
    for node in nodes:
        if node.type not in ("MatMul", "Conv2D") or node.op.outputs[0].dtype.name != "float32":
            continue
        second = only_sink(node)
        if second and all(edge.tensor is not None for edge in second.inputs + second.outputs) and (
                second.type == "BiasAdd" or (second.type.startswith("FusedBatchNorm") and node.type == "Conv2D"
                                             and not second.op.get_attr("is_training"))):
            third = only_sink(second)
            fused.update([node, second, third] if third and third.type in _ACTIVATIONS else [node, second])
    return fused


def _spread(nodes: List[Node], host: Dict[Node, Blame]) -> None:
    """Lets a host end pull the other end over, since text, references and resources cannot cross the border."""
    for node in nodes:
        for edge in node.inputs + node.outputs if node.is_end else node.inputs:  # Only an end has a fetched output.
            if edge.is_binding and not (edge.source and edge.sink) and node not in host and node.type != "Assert":
                what = f"{edge.tensor.name}, which is {'fetched' if edge.source else 'fed'}"
                host[node] = Blame(node, f"handles {what}, but strings and resources cannot pass to or from the device")
    pending = list(host)
    while pending:
        node = pending.pop()
        for edge in node.inputs + node.outputs:
            other = edge.sink if edge.source is node else edge.source
            if edge.is_binding and other and other not in host and other.type != "Assert":
                host[other] = host[node]
                pending.append(other)
