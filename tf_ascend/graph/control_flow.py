"""v1 conds and loops, read from the ops alone, since an imported graph has no other trace of them."""
from typing import Dict, List, Set, Tuple

from tf_ascend.graph.nodes import Node
from tf_ascend.target.ops import BACK_EDGES, ENTERS, EXITS, MERGES, SWITCHES


def loop_frames(nodes: List[Node]) -> Dict[Node, bytes]:
    """Returns the outermost while loop of each node that is in one."""
    nesting: Dict[Node, Tuple[bytes, ...]] = {}
    for node in nodes:
        frames: Tuple[bytes, ...] = ()
        for source in node.sources if nesting else ():
            if source in nesting:
                frames = max(frames, nesting[source][:-1 if source.type in EXITS else None], key=len)
        if node.type in ENTERS:
            frames += (node.op.get_attr("frame_name"),)
        if frames:
            nesting[node] = frames
    return {node: frames[0] for node, frames in nesting.items()}


def inner_nodes(nodes: List[Node]) -> Set[Node]:
    """Returns the nodes whose outputs a run may skip or make many times, so that they cannot be fetched.

    They lie in a loop or behind a Switch. A cond's gradient does, though it is in no cond.
    """
    depths: Dict[Node, int] = {}
    for node in nodes:
        depth = max([depths.get(source, 0) for source in node.sources], default=0) if depths else 0
        if node.type in ENTERS:
            depth += 1
        elif node.type in SWITCHES:
            depth += not any(source.type == "LoopCond" for source in node.sources)
        elif node.type in MERGES:
            depth -= not any(edge.source and edge.source.type in BACK_EDGES for edge in node.inputs)
        elif node.type in EXITS:
            depth -= 1
        if depth > 0:
            depths[node] = depth
    return set(depths)
