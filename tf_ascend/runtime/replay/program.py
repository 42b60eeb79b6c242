"""One training step as a graph that stands alone, and the backward passes in it."""
import re
from typing import Callable, Dict, Iterable, List, Optional, Set

import tensorflow.compat.v1 as tf

from tf_ascend.passes.float16.node_defs import consumers_of, data_inputs, node_name

_SEED = re.compile(r"(.*/)grad_ys_\d+")  # Where tf.gradients starts.


class NotReplayable(Exception):
    """The step cannot be repeated. The message says why."""


class Program:
    """Placeholders stand for all that the step took from outside: feeds, batches and random draws."""

    def __init__(self, nodes: Dict[str, tf.NodeDef], functions: tf.Graph) -> None:
        self.nodes, self.functions = nodes, functions
        self.targets: List[str] = []
        self.loss: Optional[str] = None
        self.on_host: Set[str] = set()
        self.fetchable: Set[str] = set()  # The float32 tensors that are in no cond and no loop.
        self.seeds: List[str] = []  # The tensors that start a backward pass. Without any, the loss cannot be scaled.
        self.gradients: List[str] = []  # The tensors that leave one.
        self.scopes: List[str] = []  # The name scopes of those passes.
        self._consumers = consumers_of(nodes.values())

    def find_backward_passes(self, floats: Set[str]) -> None:
        """Leaves out a gradient that is part of another pass's loss, as in a gradient penalty."""
        seeds: Dict[str, List[str]] = {}
        for match in filter(None, map(_SEED.fullmatch, self.nodes)):
            seeds.setdefault(match[1], []).append(match[0])
        for scope, names in seeds.items():
            after = self.downstream(names)
            outside = [name for name in after if not name.startswith(scope)]
            if not any(name.startswith(tuple(seeds)) for name in outside):
                self.scopes.append(scope)
                self.seeds += [f"{name}:0" for name in names]
                taken = floats.intersection(tensor for name in outside for tensor in data_inputs(self.nodes[name]))
                self.gradients += sorted(one for one in taken if one.startswith(scope) and node_name(one) in after)
        if not self.fetchable.issuperset(self.seeds + self.gradients):
            self.seeds, self.gradients, self.scopes = [], [], []

    def downstream(self, names: Iterable[str]) -> Set[str]:
        """Returns the nodes, and all that take data from them."""
        return set(_walk(names, lambda name: [node.name for node in self._consumers.get(name, ())]))

    def upstream(self, names: Iterable[str],
                 passes: Callable[[tf.NodeDef], bool] = lambda node: True) -> Dict[str, int]:
        """Returns the nodes and those that they take data from, nearest first, each with its distance.

        Args:
            passes: Whether to go on behind a node that is not among `names`.
        """
        first = dict.fromkeys(names)
        return _walk(first, lambda name: [*map(node_name, data_inputs(self.nodes[name]))]
                     if name in first or passes(self.nodes[name]) else [])


def _walk(names: Iterable[str], neighbours: Callable[[str], List[str]]) -> Dict[str, int]:
    distances = dict.fromkeys(names, 0)
    pending = list(distances)
    for name in pending:  # It grows as it is read.
        for other in neighbours(name):
            if other not in distances:
                distances[other] = distances[name] + 1
                pending.append(other)
    return distances
