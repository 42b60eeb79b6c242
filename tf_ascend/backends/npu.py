"""The `npu` back end: the vendor's adapter computes, and we prove that it did."""
import functools
from typing import Any, Callable, List, Optional, Sequence, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.analysis.diagnostic import Certainty, Diagnostic
from tf_ascend.backends import hccl, vendor
from tf_ascend.backends.base import Backend, Monitored, as_exception
from tf_ascend.backends.proof import Proof
from tf_ascend.findings import ERROR, NOTE, WARNING, Finding, finding
from tf_ascend.findings.location import current_line
from tf_ascend.findings.report import record
from tf_ascend.graph.nodes import Node
from tf_ascend.graph.signature import Prepare, Request, Step


class Npu(Backend):
    follows_adapter = True
    collectives = hccl

    def describe(self) -> str:
        return f"computing on the NPU through {vendor.PACKAGE}; options are checked for {self.target.describe()}"

    def load(self) -> None:
        vendor.load()

    def judge(self, diagnostic: Diagnostic) -> Tuple[Finding, Optional[Exception]]:
        """A prediction only warns. We raise on what was observed, or to spare the process a certain abort or hang."""
        found, error = diagnostic.finding, diagnostic.adapter_error
        if diagnostic.certainty is Certainty.PREDICTED:
            return found._replace(severity=WARNING if found.severity == ERROR else found.severity), None
        if error and error.exception is None and found.severity != NOTE:
            return found, as_exception(error, found)
        return super().judge(diagnostic)

    def step(self, monitored: Monitored, request: Request, prepare: Prepare) -> Step:
        monitored.shared = monitored.shared or Proof(monitored, self.report)
        return functools.partial(monitored.shared.run, prepare(request))

    def explain(self, error: tf.errors.OpError, monitored: Monitored, failed: Optional[Node],
                shapes: Sequence[Any]) -> Exception:
        if not isinstance(error, tf.errors.InternalError):
            return error
        message = tfcompat.message_of(error)
        if message.startswith("The input shape of"):
            found = _changed_input(monitored, shapes)
            record(found)
            return tf.errors.InternalError(error.node_def, error.op, f"{message}\n{found}")
        unset = monitored.state.never_set(monitored.stage) if monitored.run.settings.ours else None
        return as_exception(unset) if unset and "DoRunAsync Failed" in message else error

    def dropout(self, x: tf.Tensor, rate: Any, seed: Optional[int]) -> tf.Tensor:
        return vendor.module("estimator.npu_ops").dropout(x, 1.0 - rate, seed=seed)

    def gelu(self, x: tf.Tensor) -> tf.Tensor:
        return vendor.module("estimator.npu_unary_ops").npu_unary_ops.gelu(x)

    def overflow_flag(self) -> Callable[[List[tf.Tensor]], tf.Tensor]:
        """A chip that saturates gives no inf, so there its own flag is read as well."""
        not_finite, ops = super().overflow_flag(), vendor.ops()
        if not self.target.saturates():
            return not_finite
        is_recent = self.target.release.since("6.0.RC1") and hasattr(ops, "npu_get_float_status_v2")
        flagged = functools.partial(_read_flag_v2, ops) if is_recent else functools.partial(
            _read_flag, ops, ops.npu_alloc_float_status())
        return lambda gradients: flagged(gradients) | not_finite(gradients)


def _read_flag(ops: Any, status: tf.Tensor, gradients: List[tf.Tensor]) -> tf.Tensor:
    with tf.control_dependencies(gradients):
        cleared = ops.npu_clear_float_status(ops.npu_get_float_status(status))  # "Get" fills `status`.
    return tf.reduce_any(tf.not_equal(status, cleared))


def _read_flag_v2(ops: Any, gradients: List[tf.Tensor]) -> tf.Tensor:
    with tf.control_dependencies(gradients):
        status = ops.npu_get_float_status_v2()
    with tf.control_dependencies([status]):
        cleared = ops.npu_clear_float_status_v2()
    with tf.control_dependencies([cleared]):
        return tf.reduce_any(tf.not_equal(status, 0))


def _changed_input(monitored: Monitored, shapes: Sequence[Any]) -> Finding:
    """The adapter does not say which input changed, and we see only the feeds."""
    for graph, seen in zip(monitored.graphs, shapes):
        if seen and graph.policy.refuses(seen):
            return graph.refusal(seen).finding
    suspects = [graph.origin_of(tensor) for graph in monitored.graphs for tensor in graph.subgraph.inputs
                if not tensor.shape.is_fully_defined() and tensor not in set(graph.watched)]
    sources, lines = zip(*suspects[:3] or [("An input", current_line())])
    return finding("dynamic-shape", f"{'; or: '.join(sources)} changed its shape.", lines[0])
