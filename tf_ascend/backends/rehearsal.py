"""The `rehearsal` back end: stock TensorFlow computes, and the adapter's rules decide what may run."""
import itertools
import os
import re
import sys
from typing import Any, Callable, Container, List, Optional, Sequence, Tuple

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.analysis.diagnostic import DEVICE_FAILURE, GRAPH_NAME, Diagnostic
from tf_ascend.analysis.run import StageAnalysis
from tf_ascend.backends.base import Backend, Monitored, as_exception
from tf_ascend.findings import NOTE, WARNING, Finding, finding
from tf_ascend.findings.report import record
from tf_ascend.graph.control_flow import inner_nodes
from tf_ascend.graph.nodes import Node
from tf_ascend.graph.origin import line_of
from tf_ascend.graph.signature import Prepare, Request, Step
from tf_ascend.options.entry import Entry, write_entry
from tf_ascend.options.settings import Settings
from tf_ascend.passes.float16.flag import READS_FLAG
from tf_ascend.target import installation

_CPU_LIMIT = re.compile(r"only.* NHWC|grouped convolutions on the CPU", re.IGNORECASE)
_graph_numbers = itertools.count(1)  # The adapter counts the graphs that it sees, in all sessions of the process.


class Rehearsal(Backend):
    follows_adapter = simulates = True

    def describe(self) -> str:
        text = f"computing on stock TensorFlow, under the adapter's rules for {self.target.describe()}; no NPU is used"
        theirs = self.target.tensorflows()
        if installation.series(tfcompat.VERSION) not in map(installation.series, theirs):
            text += (f". TensorFlow {tfcompat.VERSION} is not the target's ({' or '.join(theirs)}), so the job's graph "
                     "may differ from this one")
        return text

    def config_to_execute(self, config: tf.ConfigProto) -> tf.ConfigProto:
        """Where the real adapter is installed, a script may have loaded it; it must not act on the entry."""
        if not (installation.adapter_installed() and Settings(config, self.target).entries):
            return config
        copy = tf.ConfigProto.FromString(config.SerializeToString())
        write_entry(copy, Entry({"use_off_line": False}))
        return copy

    def host_cause(self, settings: Settings, audited: bool) -> Optional[str]:
        cause = super().host_cause(settings, audited)
        if not cause and audited and not settings.ours and sys.modules.keys().isdisjoint(installation.ADAPTERS):
            return f"the script never imports {installation.adapter_for(tfcompat.VERSION)}"
        if not cause and "ASCEND_OPP_PATH" in os.environ and not installation.op_list_path():
            return f"there is no list of supported ops under ASCEND_OPP_PATH ({installation.opp_root()})"
        return cause

    def judge(self, diagnostic: Diagnostic) -> Tuple[Finding, Optional[Exception]]:
        """Raises what the adapter would, then cause and fix, unless TF_ASCEND_IGNORE has made the finding a note."""
        found, error = diagnostic.finding, diagnostic.adapter_error
        if error and found.severity != NOTE:
            return found, as_exception(error, found)
        return super().judge(diagnostic)

    def graph_prefix(self, nodes: List[Node]) -> str:
        graphs = 1 + sum(len(node.functions) for node in nodes if "Dataset" in node.type)
        numbers = list(itertools.islice(_graph_numbers, graphs * (1 if self.target.release.since("7.0.0") else 2)))
        return f"GeOp{numbers[0]}"

    def observable(self, tensors: List[tf.Tensor], stage: StageAnalysis) -> Container[tf.Tensor]:
        # What a checkpoint restores has the shapes of the variables.
        computed = [tensor for tensor in tensors if tensor.op.type != "RestoreV2"]
        inner = {node.op for node in inner_nodes(stage.placement.nodes)} if computed else set()
        visible = set()
        for tensor in computed:
            if tensor.graph.is_fetchable(tensor.op) and tensor.op not in inner and tensor.dtype != tf.variant:
                visible.add(tensor)
            else:
                record(finding("rehearsal-limit", f"The shape of {tensor.name} cannot be watched.", line_of(tensor.op)))
        return visible

    def step(self, monitored: Monitored, request: Request, prepare: Prepare) -> Step:
        if monitored.stage.stage.copies:  # Here both sides have one variable, and a copy could undo a thread's write.
            return lambda values, options, metadata: []
        empty = [tensor for subgraph in monitored.stage.placement.subgraphs for tensor in subgraph.skipped_lists]
        step = super().step(monitored, request._replace(feeds=[*request.feeds, *empty]), prepare)
        if not empty:
            return step
        no_indexes = [np.zeros([0, 1], np.int64)] * len(empty)
        return lambda values, options, metadata: step([*values, *no_indexes], options, metadata)

    def overflow_flag(self) -> Callable[[List[tf.Tensor]], tf.Tensor]:
        """Marks the answer, so that the float16 pass adds the chip's flag. Without that pass the mark does nothing."""
        not_finite = super().overflow_flag()

        def overflowed(gradients: List[tf.Tensor]) -> tf.Tensor:
            marked = tf.raw_ops.Identity(input=not_finite(gradients), name="overflow_flag")
            tfcompat.set_attr(marked.op, READS_FLAG, tf.AttrValue(b=True))
            return marked

        return overflowed

    def explain(self, error: tf.errors.OpError, monitored: Monitored, failed: Optional[Node],
                shapes: Sequence[Any]) -> Exception:
        """Whatever goes wrong inside a device graph is an InternalError, but for what `npu` can tell apart."""
        graph = next((graph for graph in monitored.graphs if failed and graph.holds_any([failed])), None)
        if failed is None or graph is None or isinstance(error, tf.errors.OutOfRangeError):
            return error
        message = tfcompat.message_of(error)
        if _CPU_LIMIT.search(message.partition("\n")[0]):
            record(finding("rehearsal-limit", f"TensorFlow's CPU kernel cannot compute {failed.name}, which says "
                           "nothing of the device's.", line_of(failed.op), severity=WARNING,
                           mend="Rehearse with channels last (NHWC) and without grouped convolutions, or on a GPU."))
            return error
        is_unset = isinstance(error, tf.errors.FailedPreconditionError) and monitored.state.never_set(monitored.stage)
        if monitored.run.settings.ours and is_unset:
            return error
        first_line = DEVICE_FAILURE.first_line.replace(GRAPH_NAME, graph.name)
        return tf.errors.InternalError(error.node_def, error.op, f"{first_line}\nError Message is : \n{message}")
