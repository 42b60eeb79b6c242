"""Keras's kind of callable, served through the ordinary run path, where it can be monitored."""
from typing import Any, List, Optional, Tuple

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend.base.errors import RunError
from tf_ascend.graph.control_flow import inner_nodes
from tf_ascend.graph.nodes import VARIANT, nodes_of
from tf_ascend.graph.origin import line_of
from tf_ascend.graph.signature import Signature
from tf_ascend.graph.traversal import downstream
from tf_ascend.runtime.executor import Call, executor_of
from tf_ascend.runtime.process import PROCESS
from tf_ascend.runtime.schedule import runs_once


class KerasCallable:
    """A callable may join a tensor to a placeholder, as `fit` does with a dataset. That tensor is fetched first."""

    def __init__(self, session: Any, spec: Any, stock: Optional[Any]) -> None:
        graph = session.graph
        self._session, self._stock, self._token = session, stock, object()
        self._options = spec.run_options if spec.HasField("run_options") else None
        self._feeds = [_tensor(graph, name) for name in spec.feed]
        self._fetches = [_tensor(graph, name) for name in spec.fetch]
        self._targets = [graph.get_operation_by_name(name.partition(":")[0]) for name in spec.target]
        self._sources = [_tensor(graph, link.from_tensor) for link in spec.tensor_connection]
        self._sinks = [_tensor(graph, link.to_tensor) for link in spec.tensor_connection]
        self._shared: Optional[Tuple[List[tf.Tensor], List[tf.Operation]]] = None

    def __call__(self, *values: Any, run_metadata: Any = None) -> List[Any]:
        if self._stock and not PROCESS.interceptors:
            return self._stock(*values, run_metadata=run_metadata)
        if len(values) != len(self._feeds):
            raise TypeError(f"this callable takes {len(self._feeds)} feeds, not {len(values)}")
        executor, feeds, targets = executor_of(self._session), dict(zip(self._feeds, values)), self._targets
        if self._sources:
            shared, users = self._shared = self._shared or self._find_shared()
            first = [tensor for tensor in dict.fromkeys(self._sources + shared) if tensor not in feeds]
            fetched = executor.run(Call(feeds, first, []), self._options, None, self._token) if first else []
            known = {**feeds, **{tensor: np.asarray(value, tensor.dtype.as_numpy_dtype)
                                 for tensor, value in zip(first, fetched)}}
            feeds = {**feeds, **{tensor: known[tensor] for tensor in shared},
                     **{sink: known[source] for source, sink in zip(self._sources, self._sinks)}}
            targets = targets + users
        return executor.run(Call(feeds, self._fetches, targets), self._options, run_metadata, self._token)

    def _find_shared(self) -> Tuple[List[tf.Tensor], List[tf.Operation]]:
        """Returns what the second run must be fed so that no stateful op runs twice, and the ops that take it.

        The second run asks for those ops, or TensorFlow's optimizer could make it wait for what came before them.
        """
        first = {node.op for node in nodes_of(Signature.of(self._feeds, self._sources))}
        nodes = nodes_of(Signature.of(self._feeds + self._sinks, self._fetches, self._targets))
        stateful = [node for node in nodes if node.op in first and runs_once(node)]
        shared = {node for node in downstream(stateful) if node.op in first}
        edges = [edge for node in shared for edge in node.outputs if edge.sink not in shared]
        inner = inner_nodes(nodes) if edges else set()
        for edge in edges:
            if edge.tensor is None or edge.is_handle or edge.read_as == VARIANT or edge.source in inner:
                op = stateful[0].op
                raise RunError(f"{line_of(op)}: {op.name} would run twice in each step, as both the model and its "
                               "input wait for it. Give the model that tensor with Input(tensor=...), not in `fit`.")
        return list({edge.tensor: None for edge in edges}), list({edge.sink.op: None for edge in edges if edge.sink})


def _tensor(graph: tf.Graph, name: str) -> tf.Tensor:
    return graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
