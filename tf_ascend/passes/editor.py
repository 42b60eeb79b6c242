"""The small editor that passes work with, and what a pass is."""
from typing import Any, Callable, List, NamedTuple, Optional, Sequence

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.graph.functions import called_by, reachable
from tf_ascend.graph.origin import OURS, mark_replacement
from tf_ascend.graph.view import View
from tf_ascend.target.op_list import OpList
from tf_ascend.target.ops import VARIABLES

# Gets stand-ins for an op's inputs. Returns a tensor for each of its outputs, then any other ops that must run.
Build = Callable[..., Sequence[Any]]


class Editor:
    """Replaces ops in a view of the caller's graph, which itself stays as it is."""

    def __init__(self, view: View) -> None:
        self._view = view

    def replace(self, op: tf.Operation, build: Build) -> List[tf.Operation]:
        """Puts what `build` makes in place of `op`, and returns the new ops.

        They start when `op` could have, and so stay inside its cond or loop. Its users wait for all of them.
        """
        with tf.Graph().as_default() as graph, tf.name_scope(f"{op.name}{OURS}/"):
            mark_replacement(graph, op)
            for name in {name for called in called_by(op) for name in _with_gradient(called, op.graph)}:
                tfcompat.copy_function(op.graph, name, graph)
            inputs = [_stand_in(tensor) for tensor in op.inputs]
            arrived = [tf.raw_ops.Identity(input=stand_in) for stand_in, tensor in zip(inputs, op.inputs)
                       if tensor.op.type not in VARIABLES]
            start = tf.group(arrived, name="start")
            built = list(build(*inputs))
            stand_ins = {tensor.op for tensor in inputs}
            body = [new for new in graph.get_operations() if tfcompat.op_id(new) > tfcompat.op_id(start)]
            with tf.control_dependencies(built[len(op.outputs):]):
                outputs = [new if new.dtype != new.dtype.base_dtype else tf.raw_ops.Identity(input=new)
                           for new in built[:len(op.outputs)]]
            end = tf.group(outputs or built, name="end")
        view = self._view
        view.kept.append(graph)
        view.waits[start] = op.control_inputs + view.waits.get(op, [])
        for new in [*body, *(tensor.op for tensor in outputs)]:
            if not new.control_inputs and stand_ins.issuperset(tensor.op for tensor in new.inputs):
                view.waits[new] = [start]
        view.tensors.update(zip(map(id, inputs), op.inputs))
        for old, new in zip(op.outputs, outputs):
            if new.shape.is_compatible_with(old.shape):
                new.set_shape(old.shape)
            view.tensors[id(old)] = new
        view.ops[op] = end
        return body

    def add(self, tensor: tf.Tensor, build: Callable[[tf.Tensor], Any]) -> Any:
        """Returns what `build` makes of a stand-in for `tensor`. Nothing is replaced."""
        with tf.Graph().as_default() as graph, tf.name_scope(f"{tensor.op.name}{OURS}/added/"):
            mark_replacement(graph, tensor.op)
            stand_in = _stand_in(tensor)
            self._view.tensors[id(stand_in)] = tensor
            self._view.kept.append(graph)
            return build(stand_in)


class Pass(NamedTuple):
    """One rewrite. `rewrite` may look closer at an op that it `applies` to, and return None to leave it."""

    name: str
    applies: Callable[[str, tf.Operation, OpList], bool]  # Gets the op's type, the op, and what the device has.
    rewrite: Callable[[tf.Operation, Editor], Optional[List[tf.Operation]]]


def _stand_in(tensor: tf.Tensor) -> tf.Tensor:
    dtype = tensor.dtype.base_dtype
    if tensor.dtype != dtype:  # No placeholder gives a reference.
        return tf.raw_ops.VariableV2(shape=tensor.shape, dtype=dtype)
    return tf.raw_ops.Placeholder(dtype=dtype, shape=tensor.shape)


def _with_gradient(function: str, graph: tf.Graph) -> List[str]:
    names = reachable(function, graph)
    gradients = filter(None, [tfcompat.gradient_function(graph, name) for name in names])
    return names + [name for gradient in gradients for name in reachable(gradient, graph)]
