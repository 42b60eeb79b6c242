"""Watching the steps that train."""
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

import tensorflow.compat.v1 as tf

from tf_ascend.findings.report import GraphRecord
from tf_ascend.graph.nodes import Node
from tf_ascend.graph.signature import Request, Step

Values = Dict[tf.Tensor, Any]


class TrainingRun(NamedTuple):
    """A signature that trains, before its first call."""

    request: Request  # As the caller made it.
    nodes: List[Node]  # As the passes have left them, so an op may be a replacement in a graph of its own.
    executor: Any


class Observer:
    """Watches the calls of one signature. List a subclass in `executor.OBSERVERS` or in `PROCESS.observers`."""

    fetches: Sequence[tf.Tensor] = ()  # Fetched in the run itself, so they add no device graph.
    record: GraphRecord  # The signature's, from its first call on.

    @staticmethod
    def applies(executor: Any) -> bool:
        """Returns whether to look at this session. Where no observer does, `plain` need not walk the graph."""
        return True

    @classmethod
    def of(cls, run: TrainingRun) -> Optional["Observer"]:
        """Returns the observer of a new signature, or None to leave it alone."""
        return cls()

    def before(self, feeds: Values) -> None:
        """Is called before each call. If it raises, the step does not run."""

    def after(self, feeds: Values, values: Values) -> None:
        """Is called after each call that succeeded. `values` holds the caller's fetches and those of the observers."""


def extended(request: Request, observers: Sequence[Observer]) -> Request:
    """Returns `request` with the observers' fetches after the caller's."""
    extra = {tensor: None for observer in observers for tensor in observer.fetches}
    for tensor in request.fetches:
        extra.pop(tensor, None)
    return request._replace(fetches=[*request.fetches, *extra])


def observed(step: Step, request: Request, wanted: int, observers: Sequence[Observer]) -> Step:
    """Returns a step that tells the observers, and gives the caller the first `wanted` of the request's fetches."""
    def run(values: Sequence[Any], options: Any, metadata: Any) -> List[Any]:
        feeds = dict(zip(request.feeds, values))
        for observer in observers:
            observer.before(feeds)
        results = step(values, options, metadata)
        fetched = dict(zip(request.fetches, results))
        for observer in reversed(observers):
            observer.after(feeds, fetched)
        return results[:wanted]

    return run
