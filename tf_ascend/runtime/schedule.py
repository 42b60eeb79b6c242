"""Giving each node of a run a level: even on the host, odd on the device, and never below that of an input.

Not every edge can be cut. A handle cannot be fetched, and neither can a tensor inside a cond or a loop. The source of
such an edge then runs in every stage that needs it. If it must run only once, both ends join one unit, which gets one
level. Units that wait for each other join too.
"""
from collections import defaultdict
from typing import Callable, Container, Dict, Hashable, Iterable, List, Set

from tf_ascend.graph.candidates import UNSUPPORTED, Blame, Mode, is_device_input
from tf_ascend.graph.control_flow import inner_nodes
from tf_ascend.graph.nodes import VARIANT, Edge, Node
from tf_ascend.graph.traversal import strong_components, upstream
from tf_ascend.runtime.private_graph import Link
from tf_ascend.target.ops import COLLECTIVES, ENTERS, LOOP_OP, READS, VARIABLES, traits

Unit = List[Node]


def link_of(edge: Edge) -> Link:
    assert edge.source and edge.sink
    return edge.sink.op, edge.source.op if edge.tensor is None else edge.tensor


class Schedule:
    """The levels of one run.

    Attributes:
        floating: Variables and their plain reads. They have no level of their own, and are read where they are used.
        host: The nodes with an even level, and what keeps each there.
        crossings: The links between two levels before any work is postponed. Another run may have to cut them.
    """

    def __init__(self, nodes: List[Node], pinned: Dict[Node, Blame], mode: Mode, can_cut: Callable[[Link], bool],
                 snapshots: Container[Node]) -> None:
        """`snapshots` are reads of variables that must happen once, and as early as they can."""
        self._nodes, self._snapshots = nodes, snapshots
        inner = inner_nodes(nodes)
        self.uncut = {edge for node in nodes for edge in node.inputs if edge.source and (
            edge.is_handle or edge.read_as == VARIANT or edge.source in inner or not can_cut(link_of(edge)))}
        self.floating: Set[Node] = set()
        for node in nodes:
            is_read = node.type in ("Identity", "ReadVariableOp") and len(node.inputs) == 1 and node not in snapshots
            if (node.type in VARIABLES and not node.inputs) or (is_read and _reads_in_place(node, self.floating)):
                self.floating.add(node)
        self._before = _enqueues_before_dequeues(nodes)
        self.units = self._join(pinned)
        self.host = self._choose_sides(pinned, mode)
        self.level: Dict[Node, int] = {}
        self._place_early()
        self.crossings = {link_of(edge) for node in nodes for edge in node.inputs if edge.source
                          and edge not in self.uncut and self.level[edge.source] != self.level[node]}
        self._postpone()

    def _sources(self, node: Node) -> List[Node]:
        return node.sources + self._before[node] if node in self._before else node.sources

    def _join(self, pinned: Container[Node]) -> List[Unit]:
        """Returns the units, each after those that it waits for."""
        once = {node for node in self._nodes if runs_once(node) or node in self._snapshots or (
            node in pinned and not is_holder(node))}
        tied: Dict[Node, List[Node]] = defaultdict(list)
        for node in self._nodes:
            for edge in node.outputs if node in once else ():
                if edge in self.uncut and edge.sink:
                    once.add(edge.sink)
                    tied[node].append(edge.sink)
                    tied[edge.sink].append(node)
        if not (tied or self._before):
            return [[node] for node in self._nodes]
        return strong_components(
            self._nodes, lambda node: self._sources(node) + tied[node] if node in tied else self._sources(node))

    def _choose_sides(self, pinned: Dict[Node, Blame], mode: Mode) -> Dict[Node, Blame]:
        """Work that owes nothing to the model stays on the host if it is input, or lies between host ops."""
        host: Dict[Node, Blame] = {}
        of_model: Set[Node] = set()
        after_host: Set[Node] = set()
        for unit in self.units:
            culprits = [node for node in unit if node in pinned]
            if culprits:
                blame = pinned[min(culprits, key=lambda node: pinned[node].culprit is not node)]
                host.update((node, pinned.get(node, blame)) for node in unit)
            elif any(not of_model.isdisjoint(node.sources) or _needs_device(node, mode) for node in unit):
                of_model.update(unit)
            if culprits or any(not after_host.isdisjoint(node.sources) for node in unit):
                after_host.update(unit)
        before_model = set(of_model)
        for unit in reversed(self.units):
            members = set(unit)
            users = [sink for node in unit for sink in node.sinks if sink not in members]
            if not before_model.isdisjoint(users):
                before_model.update(unit)
            if unit[0] in host or unit[0] in of_model:
                continue
            causes = [host[user] for user in users if user in host]
            is_between = unit[0] in after_host and any(user in host and user in before_model for user in users)
            if is_between or (causes and len(causes) == len(users) and (unit[0] in after_host or _is_chore(causes[0]))):
                host.update(dict.fromkeys(unit, causes[0]))
        for node in self._nodes:
            if node in self.floating and node.sources and node.sources[0] in host:
                host[node] = host[node.sources[0]]
        return host

    def _place_early(self) -> None:
        level = self.level
        for unit in self.units:
            earliest = max([level.get(source, 0) for node in unit for source in self._sources(node)], default=0)
            earliest += earliest % 2 == (unit[0] in self.host)
            for node in unit:
                level[node] = earliest

    def _postpone(self) -> None:
        """Moves work on to the level that first needs it, so that stages are few and little crosses the border."""
        level = self.level
        last = max((number for number in level.values() if number % 2), default=1)
        if last == 1:
            return
        waited_for = {source for sources in self._before.values() for source in sources}
        for group in sorted(self._groups(), key=lambda nodes: -level[nodes[0]]):
            now, members = level[group[0]], set(group)
            if now == 0 or not waited_for.isdisjoint(group) or any(node in self._snapshots for node in group):
                continue
            latest = min([last + 1, *(level[sink] for node in group for sink in node.sinks
                                      if sink not in members and not is_join(sink))])
            level.update(dict.fromkeys(group, max(now, latest - (latest - now) % 2)))
        working = [node for node in self._nodes if node not in self.floating and not is_join(node)]
        numbers = sorted({level[node] for node in working}, reverse=True)
        merged = {numbers[0]: numbers[0]} if numbers else {}
        for later, number in zip(numbers, numbers[1:]):  # Two levels of one side, with nothing between them, are one.
            merged[number] = number if (later - number) % 2 else merged[later]
        level.update({node: merged[level[node]] for node in working})

    def _groups(self) -> Iterable[List[Node]]:
        """Yields the connected nodes of each level."""
        level = self.level
        seen = {node for node in self._nodes if node in self.floating or is_join(node) or is_holder(node)}
        for start in self._nodes:
            if start not in seen:
                seen.add(start)
                group = [start]
                for node in group:  # It grows as it is read.
                    for other in node.sources + node.sinks:
                        if other not in seen and level[other] == level[start]:
                            seen.add(other)
                            group.append(other)
                yield group


def runs_once(node: Node) -> bool:
    """Returns whether running the node a second time could be noticed. A loop has state for as long as it runs."""
    if node.type in READS or is_holder(node):
        return False
    return node.kind.is_stateful or node.type in ENTERS or node.type == "PyFuncStateless" or (
        traits(node.type).writes and any(edge.is_handle for edge in node.inputs))


def is_holder(node: Node) -> bool:
    """Returns whether the node only gives the handle of lasting state, such as a variable or a table."""
    return node.kind.holds_state and not node.inputs and node.kind.gives_handle


def is_join(node: Node) -> bool:
    """Returns whether the node only groups what a run asks for, so that no stage needs to run it."""
    return node.type == "NoOp" and not node.marks and node.name != LOOP_OP and all(map(is_join, node.sinks))


def _reads_in_place(node: Node, floating: Container[Hashable]) -> bool:
    """The Identity of a reference variable shares its memory, so its user sees the value of that moment."""
    source = node.inputs[0].source
    return source in floating and source is not None and node.inputs[0].tensor is not None and (
        source.type in VARIABLES or node.type == "Identity")


def _is_chore(cause: Blame) -> bool:
    return cause.reason != UNSUPPORTED or traits(cause.culprit.type).host_chore


def _needs_device(node: Node, mode: Mode) -> bool:
    return node.type in VARIABLES or traits(node.type).matrix or node.type.startswith(COLLECTIVES) or (
        "_device_only" in node.marks or is_device_input(node, mode))


def _enqueues_before_dequeues(nodes: List[Node]) -> Dict[Node, List[Node]]:
    """Returns, for each dequeue, the enqueues that it may wait for though no edge says so."""
    enqueues = [node for node in nodes if traits(node.type).enqueues]
    dequeues = [node for node in nodes if traits(node.type).dequeues] if enqueues else []
    before: Dict[Node, List[Node]] = {}
    for enqueue in enqueues if dequeues else ():
        needed = upstream([enqueue])
        for dequeue in dequeues:
            if dequeue not in needed and _queue_of(dequeue) == _queue_of(enqueue):
                before.setdefault(dequeue, []).append(enqueue)
    return before


def _queue_of(node: Node) -> Hashable:
    if node.kind.holds_state:
        return node.op.get_attr("shared_name")
    handle = node.inputs[0].source
    while handle and handle.inputs:
        handle = handle.inputs[0].source
    return handle
