"""The `npu` back end: the vendor's adapter computes, and we prove that it did."""
import importlib
from typing import Any, Callable, Container, List, Optional, Sequence

import tensorflow.compat.v1 as tf

from tf_ascend.backends import hccl
from tf_ascend.backends.forecast import Forecast
from tf_ascend.backends.on_host import HostWatcher, why_on_host
from tf_ascend.backends.plain import Backend
from tf_ascend.backends.settings import Settings
from tf_ascend.backends.steps import Prepare, Request, Step
from tf_ascend.backends.watching import AdapterWatcher, Watched, stop_at
from tf_ascend.base.errors import RunError, UserError
from tf_ascend.findings import ABORT, ERROR, NOTE, WARNING, Finding, finding
from tf_ascend.findings.report import record
from tf_ascend.graph import state
from tf_ascend.graph.faults import Fault, blamed
from tf_ascend.graph.origin import current_line
from tf_ascend.graph.parts import TRIVIAL
from tf_ascend.target import installation

_PLUMBING = TRIVIAL | {"GeOp", "Const", "_Arg", "_Retval", "_Send", "_Recv"}


class Npu(Backend):
    follows_adapter = True
    collectives = hccl

    def load(self) -> None:
        _vendor("npu_bridge")  # Never npu_init: on later releases that patches tf.Session.

    def watch(self, config: tf.ConfigProto, graph: tf.Graph, prepare: Prepare, audited: bool) -> Any:
        settings = Settings(config)
        if settings.offloads:
            return NpuWatcher(settings, self.op_list(), graph, prepare, _meet)
        cause = None if settings.wants_host else why_on_host(settings)
        return HostWatcher(settings, graph, prepare, _meet, cause, reported=audited or bool(settings.entries))

    def dropout(self, x: tf.Tensor, rate: Any, seed: Optional[int]) -> tf.Tensor:
        return _vendor("npu_bridge.estimator.npu_ops").dropout(x, 1.0 - rate, seed=seed)

    def gelu(self, x: tf.Tensor) -> tf.Tensor:
        return _vendor("npu_bridge.estimator.npu_unary_ops").npu_unary_ops.gelu(x)

    def overflow_flag(self) -> Callable[[List[tf.Tensor]], tf.Tensor]:
        """The first 910 saturates instead of giving inf, so only the chip's own flag tells of an overflow."""
        ops = _vendor("npu_bridge.helper.helper").get_gen_ops()
        status = ops.npu_alloc_float_status()

        def overflowed(gradients: List[tf.Tensor]) -> tf.Tensor:
            with tf.control_dependencies(gradients):
                cleared = ops.npu_clear_float_status(ops.npu_get_float_status(status))  # "Get" fills `status`.
            return tf.reduce_any(tf.not_equal(status, cleared))

        return overflowed


class NpuWatcher(AdapterWatcher):
    def _visible(self, tensors: List[tf.Tensor], forecast: Forecast) -> Container[tf.Tensor]:
        return forecast.signature.feeds.intersection(tensors)  # One more fetch would be another device graph.

    def _step(self, watched: Watched, request: Request) -> Step:
        inner, graph_record, ledger = self._prepare(request), watched.record, self._ledger
        readers = [(graph, graph.shapes_among(request.feeds)) for graph in watched.graphs]

        def run(values: Sequence[Any], options: Any, metadata: Any) -> List[Any]:
            if watched.ledger_stamp != ledger.stamp:
                for fault in self._state_faults(watched):
                    self._meet(fault)
            seen = [(graph, read(values)) for graph, read in readers]
            try:
                if watched.observed_graphs is None:
                    with watched.first_run:  # Two threads that build one device graph make the adapter fail.
                        results = self._run_with_proof(watched, inner, values, options, metadata)
                else:
                    results = inner(values, options, metadata)
            except tf.errors.InternalError as error:
                if not error.message.startswith("The input shape of"):
                    raise
                changed = [graph.refusal(shapes).finding for graph, shapes in seen
                           if shapes and graph.policy.refuses(shapes)]
                found = changed[0] if changed else _changed_on_host(watched)
                self._tell([found])
                raise tf.errors.InternalError(error.node_def, error.op, f"{error.message}\n{found}") from None
            for graph, shapes in seen:
                self._tell(graph.admit(shapes))
            graph_record.runs += 1
            graph_record.device_runs += watched.observed_graphs or 0
            return results

        return run

    def _run_with_proof(self, watched: Watched, step: Step, values: Sequence[Any], options: Any, metadata: Any) -> Any:
        """A GeOp is no proof, since part of the run may be left behind. So we look at what the host still does."""
        asking, answer = tf.RunOptions(), tf.RunMetadata()
        asking.MergeFrom(options or tf.RunOptions())
        asking.output_partition_graphs = True
        results = step(values, asking, answer)
        nodes = [node for partition in answer.partition_graphs for node in partition.node]
        device_graphs = sum(node.op == "GeOp" for node in nodes)
        watched.record.offloaded = bool(device_graphs)
        watched.record.host_ops = [node.name for node in nodes if node.op not in _PLUMBING]
        weights = [name for graph in answer.partition_graphs for name in state.weights_written_in(graph, self._graph)]
        if metadata is not None:
            metadata.CopyFrom(answer)
            if not (options and options.output_partition_graphs):
                metadata.ClearField("partition_graphs")
        if weights:
            stop_at(_trained_on_host(watched, weights, bool(device_graphs)), only_if=self._settings.ours)
        watched.observed_graphs = device_graphs
        return results


def _meet(fault: Fault, certain: bool) -> None:
    """A prediction only warns; we raise only to spare the process a certain abort."""
    found = fault.finding
    record(found._replace(severity=WARNING) if found.severity == ERROR and not certain else found)
    if certain and fault.reaction == ABORT and found.severity != NOTE:
        raise RunError(f"{ABORT.first_line}\n{found}")


def _trained_on_host(watched: Watched, weights: List[str], any_offloaded: bool) -> Finding:
    placement = watched.forecast.placement
    message = f"This run wrote {weights[0]} on the CPU, not on the NPU."
    foreseen = [node for node in placement.host if node.name in weights]
    if foreseen:
        return blamed("trained-on-host", message, foreseen[0], placement).finding
    if any_offloaded:
        cause = "an op that the device lacks cuts the graph, and only a part is offloaded; try mix_compile_mode=True"
    elif installation.op_list_path() is None:
        cause = (f"there is no npu_supported_ops.json under {installation.opp_root()}; source CANN's set_env.sh, or "
                 "set ASCEND_OPP_PATH")
    else:
        cause = "npu_bridge has not attached itself to this TensorFlow; run `tf-ascend doctor`"
    return finding("trained-on-host", f"{message} The likely cause: {cause}.", current_line())


def _changed_on_host(watched: Watched) -> Finding:
    """The adapter does not say which input changed, and we see only the feeds."""
    feeds = watched.forecast.signature.feeds
    suspects = [graph.origin_of(tensor) for graph in watched.graphs for tensor in graph.part.inputs
                if not tensor.shape.is_fully_defined() and tensor not in feeds]
    sources, lines = zip(*suspects[:3] or [("An input", current_line())])
    return finding("dynamic-shape", f"{'; or: '.join(sources)} changed its shape.", lines[0])


def _vendor(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except Exception as error:  # A native library can fail in any way.
        raise UserError(
            f"the npu back end cannot load {module} ({type(error).__name__}: {error}). Source CANN's set_env.sh and "
            "use the Python that has the TF Adapter; `tf-ascend doctor` checks both. To work without an NPU, set "
            "TF_ASCEND_BACKEND=rehearsal.") from error


BACKEND = Npu()
