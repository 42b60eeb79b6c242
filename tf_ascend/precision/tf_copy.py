"""Running some ops of the caller's graph in a graph and a session of their own, on inputs that we choose."""
import zlib
from typing import Any, Dict, List, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.graph.functions import called_by, reachable
from tf_ascend.graph.origin import OURS
from tf_ascend.graph.signature import Request
from tf_ascend.precision.tf_run import DRAWS
from tf_ascend.runtime.side_session import side_session
from tf_ascend.target.ops import ENTERS

_POOL = 65521  # A prime, so that no row of a mask repeats another.
_POOLS = {
    "RandomUniform": lambda random: random.randint(1024, size=_POOL) / 1024,  # Exact in float16.
    "RandomStandardNormal": lambda random: random.randn(_POOL),
    "TruncatedNormal": lambda random: np.resize([x for x in random.randn(_POOL) if abs(x) < 2], _POOL),
}
_SHAPE_SIZE = 64


class Copy:
    """A graph under construction. Its random ops give the same numbers in every copy."""

    def __init__(self, graph: tf.Graph) -> None:
        self._graph_def = tf.GraphDef(versions=graph.graph_def_versions)
        self._feeds: Dict[str, np.ndarray] = {}
        self._starts: Dict[str, np.ndarray] = {}
        self._given: Dict[str, str] = {}
        self._functions: Dict[str, None] = {}

    def add(self, op: tf.Operation, inputs: Sequence[str]) -> None:
        if op.type in _POOLS:
            self._add_pool(op, inputs)
            return
        node = self._graph_def.node.add()
        node.ParseFromString(tfcompat.serialized(op))
        node.input[:] = inputs
        node.attr.pop("_class", None)  # It may name an op that is not copied.
        node.device = "" if "/job:" in node.device else node.device
        _fix_draws(node)
        for name in called_by(op):
            self._add_function(name, op.graph)

    def add_identity(self, tensor: tf.Tensor, source: str) -> None:
        self._node(tensor.op.name, "Identity", [source], T=_type(tensor.dtype))

    def given(self, name: str, value: np.ndarray, dtype: tf.DType) -> str:
        """Returns the name of a tensor that holds `value`, which a dump calls `name`."""
        if name not in self._given:
            node = self._given[name] = f"given{OURS}/{len(self._given)}"
            value = np.asarray(value, dtype.base_dtype.as_numpy_dtype)
            if not value.size or (dtype.is_integer and value.size <= _SHAPE_SIZE):  # A compiler must know shapes.
                content = tf.AttrValue(tensor=tf.make_tensor_proto(value, dtype.base_dtype))
                self._node(node, "Const", [], dtype=_type(dtype), value=content)
            else:
                self._placeholder(node, value, dtype)
                self._feeds[f"{node}:0"] = value
        return self._given[name]

    def initialize(self, variable: tf.Operation, value: np.ndarray) -> None:
        name, dtype = f"{variable.name}{OURS}/start", variable.get_attr("dtype")
        self._placeholder(f"{name}_value", value, dtype)
        self._starts[name] = np.asarray(value, dtype.as_numpy_dtype)
        if variable.type == "VarHandleOp":
            self._node(name, "AssignVariableOp", [variable.name, f"{name}_value"], dtype=_type(dtype))
        else:
            self._node(name, "Assign", [variable.name, f"{name}_value"], T=_type(dtype),
                       validate_shape=tf.AttrValue(b=variable.outputs[0].shape.is_fully_defined()))

    def reader(self, variable: tf.Operation) -> str:
        """Returns the name of a tensor with the variable's value."""
        name, dtype = f"{variable.name}{OURS}/read", _type(variable.get_attr("dtype"))
        if variable.type == "VarHandleOp":
            self._node(name, "ReadVariableOp", [variable.name], dtype=dtype)
        else:
            self._node(name, "Identity", [variable.name], T=dtype)
        return f"{name}:0"

    def run(self, session: tf.Session, fetches: List[str], targets: List[str], then: List[str]) -> Dict[str, Any]:
        """Returns the values of `fetches`, and those of `then` afterwards, computed where `session` would."""
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(self._graph_def, name="")
        starts = {f"{name}_value:0": value for name, value in self._starts.items()}
        values: Dict[str, Any] = {}
        runs: Any = [(starts, [], list(self._starts)), (self._feeds, fetches, targets), ({}, then, [])]
        with side_session(session, graph) as step_of:
            for feeds, names, ends in runs:
                if names or ends:
                    request = Request([*map(graph.get_tensor_by_name, feeds)], [*map(graph.get_tensor_by_name, names)],
                                      [*map(graph.get_operation_by_name, ends)])
                    values.update(zip(names, map(np.array, step_of(request)(list(feeds.values()), None, None))))
        return values

    def _node(self, name: str, op_type: str, inputs: Sequence[str], **attrs: tf.AttrValue) -> None:
        self._graph_def.node.add(name=name, op=op_type, input=inputs, attr=attrs)

    def _placeholder(self, name: str, value: np.ndarray, dtype: tf.DType) -> None:
        shape = tf.AttrValue(shape=tf.TensorShape(np.shape(value)).as_proto())
        self._node(name, "Placeholder", [], dtype=_type(dtype), shape=shape)

    def _add_pool(self, op: tf.Operation, inputs: Sequence[str]) -> None:
        """Takes the draws from a constant, since two devices need not draw alike from one seed."""
        pool = _POOLS[op.type](np.random.RandomState(_seed(op.name)))
        with tf.Graph().as_default() as part, tf.name_scope(f"{op.name}{OURS}/"):
            stand_in = tf.placeholder(op.inputs[0].dtype.base_dtype, [None])
            shape = tf.identity(stand_in)
            with tf.control_dependencies([shape]):  # So the constants are inside the loop.
                places = tf.range(tf.reduce_prod(shape, 0)) % _POOL
                draws = tf.reshape(tf.gather(tf.constant(pool, op.outputs[0].dtype), places), shape)
        nodes = part.as_graph_def().node[1:]
        nodes[0].input[:] = inputs
        self._graph_def.node.extend(nodes)
        self.add_identity(op.outputs[0], draws.name)

    def _add_function(self, called: str, graph: tf.Graph) -> None:
        for name in reachable(called, graph):
            if name not in self._functions:
                self._functions[name] = None
                function = self._graph_def.library.function.add()
                function.CopyFrom(tfcompat.definition(graph, name))
                for node in function.node_def:
                    _fix_draws(node)
                gradient = tfcompat.gradient_function(graph, name)
                if gradient:
                    self._graph_def.library.gradient.add(function_name=name, gradient_func=gradient)
                    self._add_function(gradient, graph)


def _fix_draws(node: tf.NodeDef) -> None:
    if DRAWS.fullmatch(node.op):
        node.attr["seed"].i, node.attr["seed2"].i = 1, _seed(node.name)
    elif node.op in ENTERS or node.op == "While":  # Iterations that overlap would draw in any order.
        node.attr["parallel_iterations"].i = 1


def _seed(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


def _type(dtype: tf.DType) -> tf.AttrValue:
    return tf.AttrValue(type=dtype.base_dtype.as_datatype_enum)
