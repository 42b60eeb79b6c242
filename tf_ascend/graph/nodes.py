"""The ops that one run executes, as plain objects that are quick to walk."""
import contextlib
import gc
import re
from typing import AbstractSet, Any, Container, Dict, Iterator, List, Optional, Sequence, Set, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.graph.functions import called_by
from tf_ascend.graph.signature import Signature
from tf_ascend.graph.view import View
from tf_ascend.target.ops import BACK_EDGES, ENTERS, MERGES, PLACEHOLDERS, SWITCHES

_REFERENCE_OFFSET = 100  # In DataType, each reference type is its base type plus this.
STRING, RESOURCE, VARIANT = (dtype.as_datatype_enum for dtype in (tf.string, tf.resource, tf.variant))
_NEVER_FOLDED = PLACEHOLDERS | BACK_EDGES | ENTERS | {"Exit", "LoopCond", "PyFuncStateless", "NoOp"}
ON_HOST = "_tf_ascend_on_host"  # A pass sets it on an op that must go to a host stage.
_MARKS = re.compile(b"_(?:NoNeedOptimize|without_npu_compile|graph_dynamic_input|device_only|tf_ascend_on_host)")


class Edge:
    """`source` is None for a feed, `sink` for a fetch, and `tensor` for a control dependency."""

    __slots__ = ("source", "sink", "tensor", "read_as", "is_reference", "is_handle", "is_binding")

    def __init__(self, source: Optional["Node"], sink: Optional["Node"], tensor: Any, read_as: int = 0) -> None:
        self.source, self.sink, self.tensor, self.read_as = source, sink, tensor, read_as
        self.is_reference = read_as > _REFERENCE_OFFSET
        self.is_handle = self.is_reference or read_as == RESOURCE  # The sink gets the state itself, not a value.
        self.is_binding = self.is_handle or read_as == STRING  # The adapter keeps both ends on one side.


class Kind:
    """What all ops of one type share. TensorFlow is slow to tell, so it is asked once."""

    def __init__(self, op: tf.Operation) -> None:
        definition = op.op_def
        self.type: str = op.type
        self.is_stateful: bool = definition.is_stateful
        self.folds = not (self.type in _NEVER_FOLDED or self.is_stateful)
        self.references = [argument.is_ref for argument in definition.input_arg]  # The last may stand for a list.
        self.holds_state = any(attr.name == "shared_name" for attr in definition.attr)  # It lasts from run to run.
        self.gives_handle = any(output.is_ref or output.type == RESOURCE for output in definition.output_arg)
        self.calls = self.type in tfcompat.functions(op.graph) or any("func" in attr.type for attr in definition.attr)


class Node:
    """`sources` run before it and `sinks` after it; neither follows the edge that closes a loop."""

    __slots__ = ("op", "kind", "type", "functions", "marks", "inputs", "outputs", "sources", "sinks", "constants",
                 "is_end")

    def __init__(self, op: tf.Operation, kind: Kind) -> None:
        self.op, self.kind, self.type = op, kind, kind.type
        self.functions = called_by(op) if kind.calls else []
        self.marks = _marks_of(op)
        self.inputs: List[Edge] = []
        self.outputs: List[Edge] = []
        self.sources: List[Node] = []
        self.sinks: List[Node] = []
        self.constants = 0  # Inputs that were folded away.
        self.is_end = False  # Whether the run asks for it.

    @property
    def name(self) -> str:
        return self.op.name


# An op's type, inputs and control inputs, and the ops that must run before it.
Needs = Tuple[str, Sequence[tf.Tensor], List[tf.Operation], List[tf.Operation]]


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """Pauses the garbage collector, which is slow beside a large graph and is set off by making many objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def nodes_of(signature: Signature, view: Optional[View] = None, done: Container[tf.Operation] = ()) -> List[Node]:
    """Returns the nodes of a run as the adapter meets them, each after its sources.

    What TensorFlow would fold into constants is left out.

    Args:
        done: Ops that an earlier stage has run. They are left out unless this run needs their values.
    """
    return connect(in_order(signature, view or View(), done), signature, folds_waiting=True)


@without_collections()
def in_order(signature: Signature, view: View, done: Container[tf.Operation] = ()) -> Dict[tf.Operation, Needs]:
    """Returns every op that a run executes, each after those that it needs."""
    order: Dict[tf.Operation, Needs] = {}
    fed = {id(tensor) for tensor in signature.feeds}
    entered = {tensor.op for tensor in signature.feeds if tensor.op.type in PLACEHOLDERS}
    waiting: Dict[tf.Operation, Needs] = {}
    stack = signature.ends()[::-1]
    back_edges: List[tf.Operation] = []  # They close a loop, so they come later.
    while stack or back_edges:
        op = stack.pop() if stack else back_edges.pop()
        if op in entered:
            if op in waiting:  # Its second visit, after all that it needs.
                order[op] = waiting.pop(op)
            continue
        entered.add(op)
        op_type, (inputs, controls) = op.type, view.inputs(op)
        if done and controls:
            controls = [control for control in controls if control not in done]
        sources = [tensor.op for tensor in reversed(inputs) if id(tensor) not in fed] + controls
        waiting[op] = op_type, inputs, controls, sources
        stack.append(op)
        for source in sources:
            if source not in entered:
                (back_edges if op_type in MERGES and source.type in BACK_EDGES else stack).append(source)
    return order


@without_collections()
def connect(order: Dict[tf.Operation, Needs], signature: Signature, folds_waiting: bool) -> List[Node]:
    """Returns the nodes for the ops that `in_order` gave, without those that are constant.

    Args:
        folds_waiting: Whether a constant that waits for another op is left out too. Its users then wait instead.
            Otherwise the nodes keep every order and every branch that the graph has.
    """
    nodes: Dict[tf.Operation, Node] = {}
    kinds: Dict[str, Kind] = {}
    fed = {id(tensor) for tensor in signature.feeds}
    folded: Set[tf.Operation] = set()
    waits: Dict[tf.Operation, List[tf.Operation]] = {}
    for op, (op_type, inputs, controls, sources) in order.items():
        kind = kinds.get(op_type) or kinds.setdefault(op_type, Kind(op))
        is_constant = kind.folds and folded.issuperset(sources) and fed.isdisjoint(map(id, inputs))
        inherited = [awaited for source in sources if source in waits and source in folded
                     for awaited in waits[source]] if waits else []
        if (is_constant or op_type == "Const") if folds_waiting else (is_constant and op_type not in SWITCHES):
            folded.add(op)
            inherited += [control for control in controls if control in nodes]
        else:
            nodes[op] = Node(op, kind)
        if inherited:
            waits[op] = list(dict.fromkeys(inherited))
    for op, node in nodes.items():
        _, inputs, controls, _ = order[op]
        _add_edges(node, inputs, controls + waits[op] if op in waits else controls, nodes, fed)
    for op in signature.ends():
        if op in nodes:
            nodes[op].is_end = True
    for tensor in signature.fetches - signature.feeds:
        if tensor.op in nodes:
            source = nodes[tensor.op]
            source.outputs.append(Edge(source, None, tensor, tensor.dtype.base_dtype.as_datatype_enum))
    return list(nodes.values())


def _add_edges(node: Node, inputs: Sequence[tf.Tensor], controls: List[tf.Operation], nodes: Dict[tf.Operation, Node],
               fed: AbstractSet[int]) -> None:
    references = node.kind.references
    for index, tensor in enumerate(inputs):
        is_fed = id(tensor) in fed
        source = None if is_fed else nodes.get(tensor.op)
        if source or is_fed:
            read_as = tensor.dtype.as_datatype_enum
            if read_as > _REFERENCE_OFFSET and not references[min(index, len(references) - 1)]:
                read_as -= _REFERENCE_OFFSET  # Most ops take a variable's value.
            node.inputs.append(Edge(source, node, tensor, read_as))
        else:
            node.constants += 1
    if controls:
        node.inputs += [Edge(nodes[op], node, None) for op in controls if op in nodes]
    for edge in node.inputs:
        if edge.source:
            edge.source.outputs.append(edge)
            if edge.source.type not in BACK_EDGES:
                edge.source.sinks.append(node)
                node.sources.append(edge.source)


def _marks_of(op: tf.Operation) -> Dict[str, bool]:
    """Returns the private switches that steer placement. Few ops have one, and parsing every NodeDef is slow."""
    if not _MARKS.search(tfcompat.serialized(op)):
        return {}
    return {name: attr.b for name, attr in op.node_def.attr.items() if name[0] == "_"}
