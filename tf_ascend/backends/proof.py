"""Proof, on `npu`, of where a run's work was done and that its device graphs ran."""
from typing import Any, Callable, List, Optional, Sequence

import tensorflow.compat.v1 as tf

from tf_ascend.analysis.diagnostic import Diagnostic, blamed
from tf_ascend.backends.base import Monitored
from tf_ascend.findings import Finding, finding
from tf_ascend.findings.location import current_line
from tf_ascend.graph import state
from tf_ascend.graph.origin import callers_name
from tf_ascend.graph.signature import Step
from tf_ascend.target import installation
from tf_ascend.target.ops import SWITCHES, TRIVIAL

_PLUMBING = TRIVIAL | {"GeOp", "Const", "_Arg", "_Retval", "_Send", "_Recv"}


class Proof:
    """Runs one stage, and looks at what the host's partition graph still does.

    A GeOp there proves nothing. Some work may be left behind, and TensorFlow skips a GeOp whose input is dead.
    """

    def __init__(self, monitored: Monitored, report: Callable[[Diagnostic], None]) -> None:
        self._monitored, self._report = monitored, report
        self._device_graphs: Optional[List[str]] = None
        self._may_skip = False
        is_local = monitored.run.settings["job"] == "localhost"  # A server lists its ops only in a full trace.
        self._trace_level = tf.RunOptions.SOFTWARE_TRACE if is_local else tf.RunOptions.FULL_TRACE
        self._first_builds = not monitored.stage.stage.on_host  # A host stage may be waiting for another thread.
        self._any_may_build = any(not tensor.shape.is_fully_defined() for graph in monitored.graphs
                                  for tensor in graph.subgraph.inputs)

    def run(self, step: Step, values: Sequence[Any], options: Any, metadata: Any) -> List[Any]:
        if self._any_may_build or (self._first_builds and self._device_graphs is None):
            with self._monitored.lock:
                return self._run(step, values, options, metadata)
        return self._run(step, values, options, metadata)

    def _run(self, step: Step, values: Sequence[Any], options: Any, metadata: Any) -> List[Any]:
        is_first = self._device_graphs is None
        if not (is_first or self._may_skip) or not isinstance(metadata, (tf.RunMetadata, type(None))):
            results = step(values, options, metadata)
            self._monitored.record.device_runs += len(self._device_graphs or ())
            return results
        given, asking, answer = options or tf.RunOptions(), tf.RunOptions(), tf.RunMetadata()
        asking.MergeFrom(given)
        asking.output_partition_graphs |= is_first
        asking.trace_level = max(given.trace_level, self._trace_level)
        results = step(values, asking, answer)
        if metadata is not None:
            metadata.CopyFrom(answer)
            if not given.output_partition_graphs:
                metadata.ClearField("partition_graphs")
            if not given.trace_level:
                metadata.ClearField("step_stats")
        self._check_ran(self._read_partitions(answer) if is_first else self._device_graphs or [], answer)
        return results

    def _read_partitions(self, answer: tf.RunMetadata) -> List[str]:
        """Returns the names of the run's device graphs."""
        monitored, record = self._monitored, self._monitored.record
        nodes = [node for partition in answer.partition_graphs for node in partition.node]
        names = [node.name for node in nodes if node.op == "GeOp"]
        if record.offloaded is None:  # What was predicted gives way.
            record.host_ops = []
        record.offloaded = bool(record.offloaded or names)
        host_ops = [callers_name(node.name) for node in nodes if node.op not in _PLUMBING]
        record.host_ops = list(dict.fromkeys([*(record.host_ops or ()), *host_ops]))
        weights = [name for partition in answer.partition_graphs
                   for name in state.weights_written_in(partition, monitored.run.graph)]
        if weights and not monitored.stage.stage.on_host:
            found = _trained_on_host(monitored, weights, bool(names))
            self._report(Diagnostic(found).observed(stops=monitored.run.settings.ours))
        self._device_graphs, self._may_skip = names, bool(names) and any(node.op in SWITCHES for node in nodes)
        return names

    def _check_ran(self, names: List[str], answer: tf.RunMetadata) -> None:
        ran = {node.node_name for device in answer.step_stats.dev_stats for node in device.node_stats}
        self._monitored.record.device_runs += len(ran.intersection(names))
        if self._monitored.run.update and not ran.issuperset(names):
            self._report(Diagnostic(finding(
                "step-skipped", f"TensorFlow skipped {min(set(names) - ran)}, a device graph of this training step, "
                "because one of its inputs came from a branch that was not taken.", current_line())).observed())


def _trained_on_host(monitored: Monitored, weights: List[str], any_offloaded: bool) -> Finding:
    placement = monitored.stage.placement
    message = f"This run wrote {weights[0]} on the CPU, not on the NPU."
    predicted = [node for node in placement.host if node.name in weights]
    if predicted:
        return blamed("trained-on-host", message, predicted[0], placement).finding
    if any_offloaded:
        cause = "an op that the device lacks cuts the graph, and only a part is offloaded; try mix_compile_mode=True"
    elif installation.op_list_path() is None:
        cause = (f"there is no npu_supported_ops.json under {installation.opp_root()}; source CANN's set_env.sh, or "
                 "set ASCEND_OPP_PATH")
    else:
        cause = "the adapter has not attached itself to this TensorFlow; run `tf-ascend doctor`"
    return finding("trained-on-host", f"{message} The likely cause: {cause}.", current_line())
