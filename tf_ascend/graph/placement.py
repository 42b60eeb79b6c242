"""Where each op of one run executes, worked out as the adapter does it."""
from collections import defaultdict
from typing import Dict, List, NamedTuple, Optional

import tensorflow.compat.v1 as tf

from tf_ascend.graph.candidates import Blame, Mode, host_nodes, is_device_input
from tf_ascend.graph.nodes import Edge, Node, without_collections
from tf_ascend.graph.subgraphs import every_subgraph, largest_subgraph
from tf_ascend.graph.traversal import between_others
from tf_ascend.target.ops import INITIALIZED_TESTS, ITERATORS, TRIVIAL


class Subgraph(NamedTuple):
    """One device graph."""

    nodes: List[Node]
    inputs: List[tf.Tensor]

    @property
    def skipped_lists(self) -> List[tf.Tensor]:
        """Returns the outputs of report_uninitialized_variables. The adapter makes them empty, and skips the graph."""
        return [node.op.outputs[0] for node in self.nodes if node.type == "Where" and lists_uninitialized(node.op)]


class Placement:
    @without_collections()
    def __init__(self, nodes: List[Node], mode: Mode, blame: Optional[Dict[Node, Blame]] = None) -> None:
        """`blame` is given for a host stage, where we keep every node on the host."""
        self.nodes, self.mode = nodes, mode
        self._by_type: Dict[str, List[Node]] = defaultdict(list)
        for node in nodes:
            self._by_type[node.type].append(node)
        self.blame = host_nodes(nodes, mode) if blame is None else blame  # The nodes that cannot go to the device.
        groups = self._groups()
        self.subgraph_of = {node: index for index, group in enumerate(groups) for node in group}
        self.host = [node for node in nodes if node not in self.subgraph_of]
        # Work that the device could do, left on the host because a run has only one device graph.
        self.stranded = [node for node in self.host if node not in self.blame and node.type not in TRIVIAL]
        self.crossings: List[Edge] = []  # The data edges between two ops that enter or leave a device graph.
        self.subgraphs = self._with_inputs(groups)
        self._cutters: Optional[List[Node]] = None

    def on_device(self, node: Optional[Node]) -> bool:
        return node in self.subgraph_of

    def of_type(self, *types: str) -> List[Node]:
        return [node for op_type in types for node in self._by_type.get(op_type, ())]

    def cutters(self) -> List[Node]:
        """Returns the host ops with work that the device could do both before and after them."""
        if self._cutters is None:
            idle = [node for node in self.nodes if node in self.blame or node.type in TRIVIAL]
            between = between_others(idle)
            self._cutters = [node for node in self.host if node in self.blame and node in between]
        return self._cutters

    def why_on_host(self, node: Node) -> Blame:
        if node in self.blame:
            return self.blame[node]
        if not self.cutters():
            return Blame(node, "is cut off from the run's one device graph")
        culprit, reason = self.blame[self.cutters()[0]]
        return Blame(culprit, f"{reason}, and cuts the run in two, of which only the larger part is offloaded")

    def _groups(self) -> List[List[Node]]:
        mode = self.mode
        if not (mode.mixed or mode.lazy):
            return largest_subgraph(self.nodes, self.blame)
        readers = [
            node for node in self.of_type(*ITERATORS, "IteratorGetNext") if mode.lazy and node not in self.blame
            and (node.type in ITERATORS or is_device_input(node, mode))]  # These get a device graph of their own.
        return [readers] * bool(readers) + every_subgraph(self.nodes, {*self.blame, *readers})

    def _with_inputs(self, groups: List[List[Node]]) -> List[Subgraph]:
        inputs: List[Dict[int, tf.Tensor]] = [{} for _ in groups]
        subgraph_of = self.subgraph_of.get
        for node in self.nodes:
            index = subgraph_of(node)
            for edge in node.inputs:
                if subgraph_of(edge.source) != index and edge.tensor is not None:  # type: ignore
                    if edge.source:
                        self.crossings.append(edge)
                    if index is not None and not edge.is_binding:
                        inputs[index][id(edge.tensor)] = edge.tensor
        return [Subgraph(group, list(entering.values())) for group, entering in zip(groups, inputs)]


def lists_uninitialized(where: tf.Operation) -> bool:
    """Returns whether the adapter takes this Where for the one in report_uninitialized_variables."""
    op = where.inputs[0].op
    op = op.inputs[0].op if op.type == "Reshape" else op
    if op.type != "LogicalNot":
        return False
    flags = op.inputs[0].op  # TensorFlow rewrites a Pack of one, and the adapter then misses it.
    return flags.type == "Pack" and len(flags.inputs) > 1 and flags.inputs[0].op.type in INITIALIZED_TESTS
