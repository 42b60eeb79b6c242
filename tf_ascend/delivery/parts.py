"""Where each part of a training step runs."""
import collections
import re
from typing import Any, Container, Counter, Dict, List, Optional, Tuple

from tf_ascend import tfcompat
from tf_ascend.analysis.workload import data_type, engine_of, shape_arithmetic
from tf_ascend.graph.nodes import Node
from tf_ascend.graph.origin import callers_op
from tf_ascend.runtime.observers import TrainingRun
from tf_ascend.target.kernels import AI_CORE
from tf_ascend.target.ops import PLACEHOLDERS, TRIVIAL, VARIABLES, traits

_MOST_PARTS = 12
_UPDATE, _REST = "(weight update)", "(other ops)"


def parts_of(run: TrainingRun, in_float16: Container[str]) -> List[Dict[str, Any]]:
    """Returns the step's name scopes in their order, each with its op types counted by place.

    A place is "float16" or "core" (both on the AI Core), "ai_cpu" or "host". A gradient counts for its forward op.
    """
    folded = shape_arithmetic(run.nodes)
    nodes = sorted((node for node in run.nodes if node not in folded),
                   key=lambda node: tfcompat.op_id(callers_op(node.op)))
    placed = [(_scopes(node), place, node.type) for node in nodes for place in [_place(node, run, in_float16)] if place]
    names = [scopes[:1] for scopes, _, _ in placed]
    for depth in range(1, 4):  # A scope that holds most of the step is opened.
        for name, count in collections.Counter(names).most_common(1):
            if len(name) == depth and 2 * count > len(names):
                names = [scopes[:depth + 1] if old == name else old for old, (scopes, _, _) in zip(names, placed)]
    shown = {name for name, _ in collections.Counter(filter(None, names)).most_common(_MOST_PARTS)}
    parts: Dict[str, Dict[str, Counter[str]]] = {}
    for name, (_, place, op_type) in zip(names, placed):
        part = parts.setdefault("/".join(name) if name in shown else _REST, {})
        part.setdefault(place, collections.Counter())[op_type] += 1
    return [{"name": name, "ops": parts[name]} for name in sorted(parts, key=lambda name: name.startswith("("))]


def _scopes(node: Node) -> Tuple[str, ...]:
    if traits(node.type).writes:
        return (_UPDATE,)
    *scopes, _ = tfcompat.forward_op(callers_op(node.op)).name.split("/")
    return tuple(re.sub(r"_\d+$", "", scope) for scope in scopes)


def _place(node: Node, run: TrainingRun, in_float16: Container[str]) -> Optional[str]:
    """Returns None for an op that does no work."""
    executor = run.executor
    if node.type in TRIVIAL or node.type in PLACEHOLDERS or node.type in VARIABLES:
        return None
    if not executor.monitor.offloads or (executor.private and node.name in executor.private.on_host):
        return "host"
    engine = engine_of(node.type, data_type(node), executor.settings.target)
    return engine and ("ai_cpu" if engine != AI_CORE else "float16" if node.name in in_float16 else "core")
