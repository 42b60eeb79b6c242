"""Running an offloading session's steps on the CPU, with the adapter's counts and errors."""
import re
import threading
from typing import Any, Container, Iterator, List, NamedTuple, Optional, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend.backends.device_graph import DeviceGraph
from tf_ascend.backends.forecast import Forecast
from tf_ascend.backends.settings import Settings
from tf_ascend.backends.shapes import Shapes
from tf_ascend.backends.steps import Prepare, Request, Step, looped
from tf_ascend.backends.watching import AdapterWatcher, Watched, stop_at
from tf_ascend.base.errors import RunError
from tf_ascend.findings import NOTE, WARNING, finding
from tf_ascend.findings.report import record
from tf_ascend.graph import state
from tf_ascend.graph.candidates import conditional_nodes
from tf_ascend.graph.device_input import END_OF_DATA
from tf_ascend.graph.faults import DEVICE_FAILURE, GRAPH_NAME, Fault, blamed, fault
from tf_ascend.graph.nodes import Node, Signature
from tf_ascend.graph.origin import line_of
from tf_ascend.graph.parts import downstream
from tf_ascend.graph.support import OpList
from tf_ascend.target.release import Release

_CPU_LIMIT = re.compile(r"only.* NHWC|grouped convolutions on the CPU", re.IGNORECASE)


def meet(fault: Fault, certain: bool) -> None:
    """Raises what the adapter would, then cause and mend, unless TF_ASCEND_IGNORE has made the finding a note."""
    record(fault.finding)
    if fault.reaction and fault.finding.severity != NOTE:
        message = f"{fault.reaction.first_line}\n{fault.finding}"
        if fault.reaction.exception is None:
            raise RunError(message)
        raise getattr(tf.errors, fault.reaction.exception)(None, None, message)


class Numbering:
    """The N of GeOpN_M: the adapter's passes count the graphs that they see, in all sessions of the process."""

    def __init__(self) -> None:
        self._next = 1

    def take(self, release: Release, functions: int = 0) -> int:
        number = self._next
        self._next += (1 if release.since("7.0.0") else 2) * (1 + functions)
        return number


class _Turn(NamedTuple):
    """A device graph's share of one run."""

    graph: DeviceGraph
    shapes: Optional[Shapes]  # None until the step has shown those that are not fed.


class RehearsalWatcher(AdapterWatcher):
    def __init__(self, settings: Settings, ops: OpList, graph: tf.Graph, prepare: Prepare, numbering: Numbering):
        super().__init__(settings, ops, graph, prepare, meet)
        self._numbering = numbering
        self._has_device_queue = False
        self._counting = threading.Lock()

    def _graph_prefix(self, nodes: List[Node]) -> str:
        functions = sum(len(node.functions) for node in nodes if "Dataset" in node.type)
        return f"GeOp{self._numbering.take(self._settings.release, functions)}"

    def _visible(self, tensors: List[tf.Tensor], forecast: Forecast) -> Container[tf.Tensor]:
        visible = set(forecast.signature.feeds.intersection(tensors))
        # What a checkpoint restores has the shapes of the variables.
        computed = [tensor for tensor in tensors if tensor not in visible and tensor.op.type != "RestoreV2"]
        skippable = {node.op for node in conditional_nodes(forecast.placement.nodes)} if computed else set()
        for tensor in computed:
            if self._graph.is_fetchable(tensor.op) and tensor.op not in skippable and tensor.dtype != tf.variant:
                visible.add(tensor)
            else:
                record(finding("rehearsal-limit", f"The shape of {tensor.name} cannot be watched.", line_of(tensor.op)))
        return visible

    def _study(self, signature: Signature, nodes: List[Node]) -> Watched:
        watched = super()._study(signature, nodes)
        placement = watched.forecast.placement
        watched.record.offloaded = bool(placement.parts)
        watched.record.builds += len(watched.forecast.queued_iterators)  # The device's end of each pipeline.
        self._has_device_queue |= bool(watched.forecast.queued_iterators)
        return watched

    def _state_faults(self, watched: Watched) -> Iterator[Fault]:
        placement = watched.forecast.placement
        for node in placement.of_type("IteratorFromStringHandleV2") if self._has_device_queue else ():
            yield fault("device-input-unusable", f"{node.name} reads on the host, while enable_data_pre_proc sends the "
                        "batches to the device.", node.op, END_OF_DATA)
        weights = state.written_weights(placement.host, self._graph)
        if weights:
            found = blamed("trained-on-host", f"This run writes {weights[0].name} on the host.", weights[0], placement)
            if self._settings.ours:
                stop_at(found.finding)
            elif state.is_training(placement.nodes):
                yield found
        yield from super()._state_faults(watched)

    def _step(self, watched: Watched, request: Request) -> Step:
        graphs, graph_record, ledger = watched.graphs, watched.record, self._ledger
        # A shape that is not fed is learnt by fetching the tensor beside the step, so only after it.
        feeds = request.signature.feeds
        extra = list({tensor: None for graph in graphs for tensor in graph.watched if tensor not in feeds})
        readers = [(graph, graph.shapes_among([*request.feeds, *extra])) for graph in graphs]
        empty = [tensor for part in watched.forecast.placement.parts for tensor in part.skipped_lists]
        inner = self._prepare(Request([*request.feeds, *empty], [*request.fetches, *extra], request.targets))
        no_indexes = [np.zeros([0, 1], np.int64)] * len(empty)
        if watched.forecast.loops:
            inner = looped(inner, self._settings["iterations_per_loop"], self._graph, self._prepare)
        wanted, queues = len(request.fetches), len(watched.forecast.queued_iterators)

        def checked_turns(values: Sequence[Any]) -> List[_Turn]:
            turns: List[_Turn] = []
            for graph, read in readers:
                shapes = read(values)
                if shapes is not None and graph.policy.refuses(shapes):
                    self._stop(watched, graph.refusal(shapes), turns)
                turns.append(_Turn(graph, shapes))
            return turns

        def run(values: Sequence[Any], options: Any, metadata: Any) -> List[Any]:
            turns = checked_turns(values)
            if watched.ledger_stamp != ledger.stamp:
                for foreseen in self._state_faults(watched):
                    done = _turns_until(foreseen.node, turns, starts=foreseen.reaction == DEVICE_FAILURE)
                    self._stop(watched, foreseen, done)
            try:
                results = inner([*values, *no_indexes] if empty else values, options, metadata)
            except tf.errors.OpError as error:
                self._fail_like_the_device(watched, error, turns)
                raise
            if extra:
                turns = checked_turns([*values, *results[wanted:]])
                del results[wanted:]
            self._count(watched, turns, queues)
            graph_record.runs += 1
            return results

        return run

    def _count(self, watched: Watched, turns: List[_Turn], queues: int = 0) -> None:
        with self._counting:
            watched.record.device_runs += len(turns) + queues
            for graph, shapes in turns:
                self._tell(graph.admit(shapes))

    def _stop(self, watched: Watched, foreseen: Fault, done: List[_Turn]) -> None:
        """Meets a fault in the middle of a run, after the device graphs in `done`."""
        if foreseen.reaction and foreseen.finding.severity != NOTE:
            self._count(watched, done)
        self._meet(foreseen.in_graph(done[-1].graph.name if done else "GeOp"))

    def _fail_like_the_device(self, watched: Watched, error: tf.errors.OpError, turns: List[_Turn]) -> None:
        """Our own sessions keep TensorFlow's exception, as a drop-in must."""
        placement = watched.forecast.placement
        name = error.op.name if error.op else error.message.partition("\n")[0].rpartition(" ")[2]  # A fetched variable.
        node = next((node for node in placement.nodes if node.name == name), None)
        done = _turns_until(node, turns, starts=True)
        self._count(watched, done)
        if node and placement.on_device(node) and _CPU_LIMIT.search(error.message.partition("\n")[0]):
            record(finding("rehearsal-limit", f"TensorFlow's CPU kernel cannot compute {name}, which says nothing of "
                           "the device's.", line_of(node.op), severity=WARNING,
                           mend="Rehearse with channels last (NHWC) and without grouped convolutions, or on a GPU."))
        elif done and placement.on_device(node) and not (
                self._settings.ours or isinstance(error, tf.errors.OutOfRangeError)):
            first_line = DEVICE_FAILURE.first_line.replace(GRAPH_NAME, done[-1].graph.name)
            raise tf.errors.InternalError(None, None, f"{first_line}\nError Message is : \n{error.message}") from error


def _turns_until(failing: Optional[Node], turns: List[_Turn], starts: bool) -> List[_Turn]:
    """The device graphs that run although a node fails: those that do not wait for it, and its own if that starts."""
    if failing is None:
        return []
    waiting = downstream([failing])
    for index, turn in enumerate(turns):
        if not waiting.isdisjoint(turn.graph.part.nodes):
            return turns[:index + (starts and failing in turn.graph.part.nodes)]
    return turns
