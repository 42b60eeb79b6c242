"""From a signature to the runs that compute it: passes, stages, and the ops that they need in the private graph."""
import threading
from collections import defaultdict
from typing import Any, Dict, List, NamedTuple, Optional, Set, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.analysis.run import all_on_host
from tf_ascend.findings.report import add_passes
from tf_ascend.graph.candidates import Blame, Mode
from tf_ascend.graph.control_flow import inner_nodes
from tf_ascend.graph.nodes import VARIANT, Node, connect, in_order, nodes_of, without_collections
from tf_ascend.graph.placement import Placement
from tf_ascend.graph.signature import Request, Signature, Stage
from tf_ascend.graph.traversal import upstream
from tf_ascend.passes import apply_passes
from tf_ascend.passes.editor import Editor
from tf_ascend.runtime.loan import Loan
from tf_ascend.runtime.private_graph import Link, PrivateGraph
from tf_ascend.runtime.sides import Sides
from tf_ascend.runtime.stages import Cut, borrowed_variables, cut_into_stages
from tf_ascend.target.float16 import Precision
from tf_ascend.target.ops import MESSAGES, PLACEHOLDERS, TRIVIAL, VARIABLES, traits


class Plan(NamedTuple):
    placement: Placement  # Of the whole signature.
    stages: List[Tuple[Stage, Placement]]
    is_whole: bool  # Whether its one stage is the request as it was made.

    @classmethod
    def whole(cls, request: Request, placement: Placement, on_host: bool = False) -> "Plan":
        return cls(placement, [(Stage(request, on_host), placement)], True)


class Planner:
    def __init__(self, graph: tf.Graph, mode: Mode, cuts: bool, precision: Optional[Precision] = None) -> None:
        """Without `cuts`, each signature goes to the adapter whole."""
        self.private = PrivateGraph(graph, precision)
        self._graph, self._mode, self._cuts = graph, mode, cuts
        self._sides = Sides(mode)
        self._copiers: Dict[tf.Operation, Tuple[tf.Tensor, tf.Operation]] = {}
        self.locks: Dict[str, Any] = defaultdict(threading.Lock)

    @without_collections()
    def plan(self, request: Request) -> Plan:
        """Copies what `request` needs. The plan's tensors and ops are those of the private graph's view."""
        private, view = self.private, self.private.view
        with tfcompat.unchanging(self._graph):
            missing = private.missing(view.request(request))
            applied = apply_passes(missing, view, self._mode.ops)
            request = view.request(request)
            if applied:
                add_passes(applied)
                missing = private.missing(request)
            plan, gates = self._plan(request)
            if any(tensor.op.type not in PLACEHOLDERS for tensor in request.feeds) and missing and self._cuts:
                gates |= self._gates_without_feeds(request)
            private.copy(missing, gates, [placement for _, placement in plan.stages])
            for stage, _ in () if plan.is_whole else plan.stages:
                copiers = private.missing(stage.request)
                if copiers:
                    private.copy(copiers, {(put, value) for value, put in self._copiers.values()})
        return plan

    def _plan(self, request: Request) -> Tuple[Plan, Set[Link]]:
        signature, view, mode = request.signature, self.private.view, self._mode
        order = in_order(signature, view)
        nodes = connect(order, signature, folds_waiting=False)
        pinned = self._sides.host_nodes(nodes) if self._cuts else {}
        is_plain = not any(node.type == "Const" or node.type.endswith("Switch") for node in nodes)
        as_adapter = nodes if is_plain else connect(order, signature, folds_waiting=True)
        if not pinned:
            return Plan.whole(request, Placement(as_adapter, mode)), set()
        cut = cut_into_stages(signature, order, nodes, pinned, mode, self.private.can_cut)
        blame = {node.op: why for node, why in cut.host.items()}
        stages = self._with_copies(cut)
        if all(stage.on_host for stage in stages) and len(stages) <= 1:
            return Plan.whole(request, all_on_host(as_adapter, mode, blame), on_host=True), cut.gates
        if len(stages) == len(cut.stages) and (sum(not stage.on_host for stage in stages) == 1 or mode.mixed):
            placement = Placement(as_adapter, mode)
            if _adapter_agrees(placement, {node.op for node in pinned}, blame, may_cut=mode.mixed and cut.has_cycle):
                return Plan.whole(request, placement), cut.gates
        placed = []
        for stage in stages:
            own = nodes_of(stage.request.signature, view, stage.done)
            # A stage that only hands values on is not worth a device graph, which its gates would make of it.
            on_host = stage.on_host or all(node.type in TRIVIAL and not node.marks for node in own)
            placement = all_on_host(own, mode, blame) if on_host else Placement(own, mode)
            placed.append((stage._replace(on_host=on_host), placement))
        return Plan(Placement(nodes, mode._replace(lazy=True, device_input=False), cut.host), placed, False), cut.gates

    def _gates_without_feeds(self, request: Request) -> Set[Link]:
        """What a feed hides is copied now too, and a later run may need to cut it."""
        inputs = [tensor for tensor in request.feeds if tensor.op.type in PLACEHOLDERS]
        signature = Signature.of(inputs, [*request.fetches, *request.feeds], request.targets)
        order = in_order(signature, self.private.view)
        nodes = connect(order, signature._replace(fetches=frozenset(request.fetches)), folds_waiting=False)
        pinned = {node: why for node, why in self._sides.host_nodes(nodes).items() if node.type not in PLACEHOLDERS}
        return cut_into_stages(signature, order, nodes, pinned, self._mode, self.private.can_cut).gates

    def _with_copies(self, cut: Cut) -> List[Stage]:
        """Where a host stage cannot do without a variable's handle, it works on a copy, which then goes back."""
        stages = []
        for stage, members in zip(cut.stages, cut.members):
            borrowed = borrowed_variables(members, cut.host) if stage.on_host else []
            read = [variable for variable, reads, _ in borrowed if reads]
            written = [variable for variable, _, writes in borrowed if writes]
            # A stage that waits on a queue takes no lock, since the thread that it waits for might need it.
            waits = any(traits(node.type).enqueues or traits(node.type).dequeues for node in members)
            locks = {variable.name: self.locks[variable.name] for variable, _, _ in borrowed if not waits}
            loan = Loan([node.name for node in read], [node.name for node in written], locks) if borrowed else None
            stages += [one._replace(loan=loan)
                       for one in (*self._copy(read, to_host=True), stage, *self._copy(written, to_host=False))]
        return stages

    def _copy(self, variables: List[Node], to_host: bool) -> List[Stage]:
        for variable in variables:
            if variable.op not in self._copiers:
                self._copiers[variable.op] = Editor(self.private.view).add(
                    variable.op.outputs[0], lambda handle, op=variable.op: _copier(handle, op))  # type: ignore
        if not variables:
            return []
        values, puts = zip(*[self._copiers[variable.op] for variable in variables])
        return [Stage(Request((), values, ()), on_host=not to_host),
                Stage(Request(values, (), puts), on_host=to_host, cut=frozenset(values), copies=True)]


def _copier(handle: tf.Tensor, variable: tf.Operation) -> Tuple[tf.Tensor, tf.Operation]:
    """Returns a read of the variable, and the op that stores what was read."""
    if handle.dtype != tf.resource:
        value = tf.raw_ops.Identity(input=handle)
        return value, tf.raw_ops.Assign(ref=handle, value=value, validate_shape=False).op
    value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=variable.get_attr("dtype"))
    value.set_shape(tf.TensorShape(variable.get_attr("shape")))
    return value, tf.raw_ops.AssignVariableOp(resource=handle, value=value)


def _adapter_agrees(placement: Placement, pinned: Set[tf.Operation], host: Dict[tf.Operation, Blame],
                    may_cut: bool) -> bool:
    """Returns whether the adapter, given the run whole, draws a sound border with all state on our side of it.

    Args:
        may_cut: Whether it may make several device graphs. Mixed compilation can keep a loop and its gradient on
            the host with the device's work between them, which no stages can.
    """
    if placement.stranded or (len(placement.subgraphs) > 1 and not may_cut):
        return False
    for node in placement.nodes:
        if (node.op in pinned and node not in placement.blame) or (
                node in placement.blame and node.op not in host and node.type not in TRIVIAL | MESSAGES):
            return False
    # TensorFlow makes one of equal constants. If both sides use it, the adapter builds a device graph for it alone.
    ahead = upstream(edge.source for edge in placement.crossings if edge.source and edge.source in placement.blame)
    if not may_cut and any(node.constants and node.type != "RestoreV2" for node in ahead):
        return False
    inner = inner_nodes(placement.nodes) if placement.crossings else set()
    for edge in placement.crossings:
        assert edge.source
        is_shared = may_cut and edge.is_reference and edge.source.type in VARIABLES and placement.on_device(edge.sink)
        if not is_shared and (edge.is_binding or edge.read_as == VARIANT or edge.source in inner):
            return False
    return not any(edge.tensor is None and node in inner and placement.on_device(node) != placement.on_device(edge.sink)
                   for node in inner for edge in node.outputs)
