"""The `plain` back end, stock TensorFlow. Its two classes are also the interface that the others override."""
import math
from types import ModuleType
from typing import Any, Callable, Dict, Hashable, List, Optional, Sequence

import tensorflow.compat.v1 as tf

from tf_ascend.backends import gloo
from tf_ascend.backends.steps import Prepare, Request, Step, looped, new_record
from tf_ascend.backends.watching import stop_at
from tf_ascend.findings.report import GraphRecord
from tf_ascend.graph import support
from tf_ascend.graph.candidates import Mode
from tf_ascend.graph.loops import loop_faults
from tf_ascend.graph.nodes import Signature, nodes_of
from tf_ascend.graph.placement import LOOP_OP, Placement
from tf_ascend.options.entry import PLAIN_LOOP, merge, read_entries
from tf_ascend.target import installation
from tf_ascend.target.release import target_release


class Watcher:
    """Sees the runs of one session, from its first run on."""

    def __init__(self, config: tf.ConfigProto, graph: tf.Graph, prepare: Prepare) -> None:
        self._graph, self._prepare = graph, prepare
        loop = merge(read_entries(config, target_release(), PLAIN_LOOP))
        self._loop_steps = loop.values.get("iterations_per_loop", 1)
        self._records: Dict[Signature, GraphRecord] = {}

    def step(self, request: Request, owner: Hashable = None) -> Step:
        """The step to call for `request`. A callable names itself as `owner`, since it has its own device graphs."""
        signature, inner = request.signature, self._prepare(request)
        if signature not in self._records:
            self._records[signature] = new_record(signature)
        record = self._records[signature]
        record.offloaded = False
        nodes = nodes_of(signature) if self._loop_steps > 1 else []
        if any(node.name == LOOP_OP for node in nodes):
            for fault in loop_faults(Placement(nodes, Mode(device_input=True)), self._loop_steps):
                stop_at(fault.finding)
            inner = looped(inner, self._loop_steps, self._graph, self._prepare)

        def run(values: Sequence[Any], options: Any, metadata: Any) -> List[Any]:
            results = inner(values, options, metadata)
            record.runs += 1
            return results

        return run


class Backend:
    follows_adapter = False  # Whether configs get an NpuOptimizer entry.
    collectives: ModuleType = gloo

    def load(self) -> None:
        """Makes ready what a session of ours needs, or says why it cannot."""

    def config_to_execute(self, config: tf.ConfigProto) -> tf.ConfigProto:
        return config

    def op_list(self) -> support.OpList:
        path = installation.op_list_path()
        return support.read_op_list(path) if path else support.BUILTIN

    def watch(self, config: tf.ConfigProto, graph: tf.Graph, prepare: Prepare, audited: bool) -> Any:
        """A `Watcher`. A session is `audited` if it is meant for the NPU whatever its config says."""
        return Watcher(config, graph, prepare)

    def dropout(self, x: tf.Tensor, rate: Any, seed: Optional[int]) -> tf.Tensor:
        return tf.nn.dropout(x, rate=rate, seed=seed)

    def gelu(self, x: tf.Tensor) -> tf.Tensor:
        return x * 0.5 * (1 + tf.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))

    def overflow_flag(self) -> Callable[[List[tf.Tensor]], tf.Tensor]:
        """Call it before the backward pass. The result says of the gradients whether they overflowed."""
        return lambda gradients: ~tf.reduce_all([tf.reduce_all(tf.is_finite(gradient)) for gradient in gradients])


BACKEND = Backend()
