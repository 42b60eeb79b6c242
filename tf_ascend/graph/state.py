"""Variables, tables and queues. Host and device each keep their own copy, so it matters which side touches one."""
from typing import Any, Iterable, Iterator, List, NamedTuple, Optional, Set

import tensorflow.compat.v1 as tf

from tf_ascend.graph.functions import op_types_in
from tf_ascend.graph.nodes import Edge, Node
from tf_ascend.graph.origin import callers_name
from tf_ascend.graph.placement import Placement
from tf_ascend.target.ops import FORWARDING, VARIABLES, traits


class Access(NamedTuple):
    """What one run does to one holder of state."""

    holder: Node
    kind: str  # variable, table or queue
    on_device: bool
    sets: bool
    writes: bool
    reader: Optional[Node]  # An op that needs the value from before the run.


def accesses(placement: Placement) -> List[Access]:
    found = []
    for node in placement.nodes:
        kind = None if node.inputs else _kind_of(node.type)
        if kind:
            sets = writes = False
            reader = None
            for edge in users(node):
                reads = not edge.is_handle
                if edge.is_handle and edge.sink:
                    user = traits(edge.sink.type)
                    sets, writes = sets or user.sets, writes or user.writes
                    reads = not (user.sets or user.ignores_value)
                reader = reader or ((edge.sink or node) if reads else None)
            found.append(Access(node, kind, placement.on_device(node), sets, writes, None if sets else reader))
    return found


def users(holder: Node) -> Iterator[Edge]:
    """Yields the edges by which a run uses state, past the ops that only hand its handle on."""
    pending = [holder]
    while pending:
        for edge in pending.pop().outputs:
            if edge.sink and edge.is_handle and edge.sink.type in FORWARDING:
                pending.append(edge.sink)
            elif edge.tensor is not None:
                yield edge


def writers(variable: Node) -> List[Node]:
    """Returns the nodes that may change a variable, themselves or in a function."""
    return [edge.sink for edge in users(variable) if edge.sink and edge.is_handle and (
        traits(edge.sink.type).writes or any(traits(op_type).writes for name in edge.sink.functions
                                             for op_type in op_types_in(name, edge.sink.op.graph)))]


def written_weights(nodes: Iterable[Node], graph: tf.Graph) -> List[Node]:
    """Returns the trainable variables among `nodes` that the run writes."""
    variables = [node for node in nodes if node.type in VARIABLES]
    trainable = _trainable_names(graph) if variables else set()
    return [node for node in variables if any(_trains(user.type, node.name in trainable) for user in writers(node))]


def weights_written_in(partition: Any, graph: tf.Graph) -> List[str]:
    """Returns the same for a partition graph, which shows what TensorFlow really ran on the host."""
    trainable = _trainable_names(graph)
    by_name = {node.name: node for node in partition.node}
    written = set()
    for writer in partition.node:
        node = writer
        while node is not None and node.input and (node is writer or node.op in FORWARDING):
            node = by_name.get(node.input[0].partition(":")[0])
        if node is not None and node.op in VARIABLES and _trains(writer.op, callers_name(node.name) in trainable):
            written.add(callers_name(node.name))
    return sorted(written)


def update_in(nodes: List[Node]) -> Optional[Node]:
    """Returns an op that changes a variable, if the run computes gradients. Not every optimizer uses an Apply op."""
    changes = [node for node in nodes if traits(node.type).writes]
    applied = next((node for node in changes if "Apply" in node.type), None)
    if applied or not changes:
        return applied
    return changes[-1] if any(node.type.endswith("Grad") or "gradients" in node.name for node in nodes) else None


def is_training(nodes: List[Node]) -> bool:
    return update_in(nodes) is not None


def _trainable_names(graph: tf.Graph) -> Set[str]:
    """Text and counters are marked as trainable by default too, but no gradient reaches them."""
    return {variable.name.rpartition(":")[0] for variable in graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)
            if variable.dtype.is_floating or variable.dtype.is_complex}


def _trains(op_type: str, is_trainable: bool) -> bool:
    return traits(op_type).writes and (is_trainable or "Apply" in op_type)


def _kind_of(op_type: str) -> Optional[str]:
    if op_type in VARIABLES:
        return "variable"
    return "table" if traits(op_type).table else "queue" if traits(op_type).queue else None
