"""Grouping the device's candidates into device graphs, in time linear in the size of the graph.

A node's depth counts how often a path to it leaves the device. Connected nodes of one depth form a cluster, and one
device graph can hold only clusters with no path between them.
"""
from collections import defaultdict
from typing import Container, Dict, Iterable, List, Set

from tf_ascend.graph.nodes import Node
from tf_ascend.graph.traversal import downstream, upstream
from tf_ascend.target.ops import TRIVIAL

Cluster = List[Node]


def every_subgraph(nodes: List[Node], host: Container[Node]) -> List[Cluster]:
    """Returns the device graphs of mixed compilation and lazy_recompile, in the order in which they run."""
    depths = _depths(nodes, host)
    subgraphs = defaultdict(list)
    for node in nodes:
        if node not in host:
            subgraphs[depths[node]].append(node)
    if not any(map(does_work, subgraphs.values())):
        return []
    # TensorFlow removes trivial ops, but not those that the run asks for.
    return [subgraph for _, subgraph in sorted(subgraphs.items())
            if does_work(subgraph) or any(node.is_end for node in subgraph)]


def largest_subgraph(nodes: List[Node], host: Container[Node]) -> List[Cluster]:
    """Returns the one device graph of the default mode: the largest cluster, and those independent of it."""
    depths = _depths(nodes, host)
    subgraph = [node for node in nodes if node not in host]
    if any(depths[node] for node in subgraph):
        kept: Set[Node] = set()
        before: Set[Node] = set()
        after: Set[Node] = set()
        for cluster in reversed(sorted(_clusters(nodes, host, depths), key=_size)):  # noqa: C413  # A tie: the later.
            if before.isdisjoint(cluster) and after.isdisjoint(cluster):
                kept.update(cluster)
                upstream(cluster, before)
                downstream(cluster, after)
        subgraph = [node for node in subgraph if node in kept]
    return [subgraph] if does_work(subgraph) else []


def does_work(nodes: Iterable[Node]) -> bool:
    return any(node.type not in TRIVIAL or node.type == "PlaceholderWithDefault"  # TensorFlow never removes that.
               or (node.is_end and node.type not in ("NoOp", "Identity")) for node in nodes)


def _size(cluster: Cluster) -> int:
    """Returns the size as the adapter counts it: what is left after TensorFlow's clean-up, with the constants."""
    return sum(1 + node.constants for node in cluster)


def _depths(nodes: List[Node], host: Container[Node]) -> Dict[Node, int]:
    depths: Dict[Node, int] = {}
    is_cut = False
    for node in nodes:
        on_host, depth = node in host, 0
        for source in node.sources:
            earliest = depths[source] + (on_host and source not in host)
            if earliest > depth:
                depth = earliest
        depths[node] = depth
        if depth and not on_host:
            is_cut = True
    if is_cut:
        _postpone(nodes, host, depths)
    return depths


def _postpone(nodes: List[Node], host: Container[Node], depths: Dict[Node, int]) -> None:
    """Moves a cluster, such as a variable with its read, on to the depth of its first user if no host op waits."""
    never = len(nodes)
    needed_by: Dict[Node, int] = {}  # For a host node, the first depth that needs it.
    groups = _clusters(nodes, host, depths) + [[node] for node in reversed(nodes) if node in host]
    for group in sorted(groups, key=lambda members: -depths[members[0]]):
        depth, on_host = depths[group[0]], group[0] in host
        host_need = first_user = never
        for node in group:
            for sink in node.sinks:
                if sink in host:
                    host_need = min(host_need, needed_by[sink])
                elif depths[sink] < first_user and (on_host or depths[sink] > depth):
                    first_user = depths[sink]
        if on_host:
            needed_by[group[0]] = min(host_need, first_user)
        elif first_user < host_need:
            depths.update(dict.fromkeys(group, first_user))


def _clusters(nodes: List[Node], host: Container[Node], depths: Dict[Node, int]) -> List[Cluster]:
    clusters = []
    seen: Set[Node] = set()
    for start in nodes:
        if start not in host and start not in seen:
            seen.add(start)
            cluster, depth = [start], depths[start]
            for node in cluster:  # It grows as it is read.
                for other in node.sources + node.sinks:
                    if other not in seen and depths[other] == depth and other not in host:
                        seen.add(other)
                        cluster.append(other)
            clusters.append(cluster)
    return clusters
