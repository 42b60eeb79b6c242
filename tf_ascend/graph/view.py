"""The caller's graph as the passes have left it."""
from typing import Dict, List, Sequence, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.graph.signature import Request


class View:
    """Lays replacements over a graph without changing it. A new view shows the graph as it is.

    A pass builds a replacement in a small graph of its own, whose placeholders stand for the replaced op's inputs.
    """

    def __init__(self) -> None:
        self.tensors: Dict[int, tf.Tensor] = {}  # What stands for a tensor, by its id.
        self.ops: Dict[tf.Operation, tf.Operation] = {}
        self.waits: Dict[tf.Operation, List[tf.Operation]] = {}  # Control inputs from another graph.
        self.kept: List[tf.Graph] = []  # So that no id is used again.

    def tensor(self, tensor: tf.Tensor) -> tf.Tensor:
        while id(tensor) in self.tensors:
            tensor = self.tensors[id(tensor)]
        return tensor

    def op(self, op: tf.Operation) -> tf.Operation:
        while op in self.ops:
            op = self.ops[op]
        return op

    def request(self, request: Request) -> Request:
        return Request([*map(self.tensor, request.feeds)], [*map(self.tensor, request.fetches)],
                       [*map(self.op, request.targets)])

    def inputs(self, op: tf.Operation) -> Tuple[Sequence[tf.Tensor], List[tf.Operation]]:
        """Returns the op's data inputs and control inputs."""
        inputs, controls = tfcompat.inputs(op), op.control_inputs
        if not self.tensors:
            return inputs, controls
        return [*map(self.tensor, inputs)], [*map(self.op, controls + self.waits.get(op, []))]
