"""Watching the training steps of a float16 rehearsal for overflows and underflows."""
import contextlib
import re
from typing import Any, List, Optional, Set

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend.findings import Finding
from tf_ascend.findings.report import TRAINING, record
from tf_ascend.graph import state
from tf_ascend.graph.nodes import Node
from tf_ascend.graph.origin import callers_name
from tf_ascend.passes.float16 import flag
from tf_ascend.passes.float16.node_defs import node_name
from tf_ascend.passes.float16.rounding import Epsilon
from tf_ascend.runtime.float16.diagnosis import Diagnosis
from tf_ascend.runtime.float16.search import input_guards
from tf_ascend.runtime.observers import Observer, TrainingRun, Values
from tf_ascend.runtime.replay import NotReplayable, Recorder, Replay
from tf_ascend.runtime.replay.recorder import Arrays
from tf_ascend.target.ops import VARIABLES

_LOSS_SCALER = re.compile(r"loss_?scal", re.IGNORECASE)
_MOST_BYTES = 64 << 20  # Of weights to copy before each step. Larger ones are read after a faulty step.
_MOST_SEARCHES = 3
_SAMPLED_STEPS = frozenset(16**power for power in range(8))


def scaler_of(nodes: List[Node]) -> List[Node]:
    """Returns the nodes of a step's loss scaler, if it has one."""
    return [node for node in nodes if _LOSS_SCALER.search(node.name) or node.name.endswith("/overflow_flag")]


def dynamic_scales(nodes: List[Node]) -> List[str]:
    """Returns the names of the variables that hold a dynamic loss scale."""
    return [node.name for node in scaler_of(nodes) if node.type in VARIABLES and state.writers(node)
            and node.op.get_attr("dtype") == tf.float32 and not node.op.get_attr("shape").dim]


class Float16Observer(Observer):
    @staticmethod
    def applies(executor: Any) -> bool:
        return bool(executor.private and executor.private.lowering)

    @classmethod
    def of(cls, run: TrainingRun) -> Optional[Observer]:
        lowered = run.executor.private.lowering.kernels
        return cls(run) if any(node.name in lowered for node in run.nodes) else None

    def __init__(self, run: TrainingRun) -> None:
        self._executor, self._lowering = run.executor, run.executor.private.lowering
        self._dynamic_scales = dynamic_scales(run.nodes)
        self._ops = {node.name: node.op for node in run.nodes}
        self._recorder: Optional[Recorder] = None
        self._copied: List[str] = []  # The variables to copy before each step.
        self._scaled: Set[str] = set()  # The nodes whose values grow with a dynamic loss scale.
        self._guards: List[Epsilon] = []
        with contextlib.suppress(NotReplayable):
            self._use(Recorder(run))
        self._diagnosis = Diagnosis(self._lowering.precision, self._ops, has_scaler=bool(scaler_of(run.nodes)))
        self._weights: Arrays = {}
        self._steps = self._searches = self._counted = 0
        self._known: Set[flag.Site] = set()
        self._samples = self._recorder is not None and bool(self._recorder.program.seeds) and not self._dynamic_scales

    def before(self, feeds: Values) -> None:
        self._executor.run_own(targets=[flag.CLEAR])  # An evaluation may have set it.
        self._counted = TRAINING.overflowed_steps or 0
        if self._recorder and self._copied:
            with contextlib.suppress(NotReplayable):  # The step itself will tell which variable is not set.
                self._weights = self._recorder.weights(self._copied)
            if sum(value.nbytes for value in self._weights.values()) > _MOST_BYTES:
                self._copied = list(self._dynamic_scales)

    def after(self, feeds: Values, values: Values) -> None:
        self._steps += 1
        is_flagged = not np.isfinite(self._executor.run_own([flag.TOTAL])[0])
        TRAINING.overflowed_steps = max(TRAINING.overflowed_steps or 0, self._counted + is_flagged)
        if is_flagged and self._searches < _MOST_SEARCHES:
            for found in self._overflow(feeds, values):
                record(found)
        if (self._samples or self._guards) and self._steps in _SAMPLED_STEPS:
            with contextlib.suppress(NotReplayable):
                self._sample(self._replay(feeds, values))
        self._weights = {}

    def _sample(self, replay: Replay) -> None:
        """Looks for the faults that set no flag."""
        for found in self._diagnosis.of_input_guards(replay, self._guards) if self._guards else ():
            record(found)
        for found in self._diagnosis.of_underflow(replay, self._steps) if self._samples else ():
            self._samples = False
            record(found)

    def _use(self, recorder: Recorder) -> None:
        program = recorder.program
        self._recorder, self.fetches = recorder, recorder.fetches
        self._ops.update(recorder.ops)
        needed = program.upstream(map(node_name, program.gradients)) if program.gradients else program.nodes
        self._copied = [name for name in recorder.variables if name in needed]  # Not the optimizer's state.
        self._guards = input_guards(program, self._lowering.epsilons)
        self._scaled = program.downstream(name for name in self._dynamic_scales if name in program.nodes)

    def _overflow(self, feeds: Values, values: Values) -> List[Finding]:
        sites = self._lowering.flag.flagged(*self._executor.run_own([flag.VALUES]))
        # An op of another signature may have been the first to need a tensor that both round.
        sites = [site if site.node in self._ops else site._replace(node=callers_name(node_name(site.tensor)))
                 for site in sites]
        if any(self._weights.get(name, 2) > 1 for name in self._dynamic_scales):  # It finds its size by overflowing.
            sites = [site for site in sites if self._recorder and not self._grows_with_scale(site)]
        is_ruined = not all(np.isfinite(value).all() for value in self._weights.values() if value.dtype.kind == "f")
        if not sites or sites[0] in self._known or sites[0].node not in self._ops or is_ruined:
            return []
        self._known.update(sites)
        self._searches += 1
        try:
            return self._diagnosis.of_overflow(self._replay(feeds, values), sites[0], self._steps)
        except NotReplayable:
            return self._diagnosis.of_overflow(None, sites[0], self._steps)

    def _grows_with_scale(self, site: flag.Site) -> bool:
        is_own_tensor = node_name(site.tensor) in self._ops  # Not a gate's, or one inside a function.
        return (node_name(site.tensor) if is_own_tensor else site.node) in self._scaled

    def _replay(self, feeds: Values, values: Values) -> Replay:
        if self._recorder is None:
            raise NotReplayable("the step was not recorded.")
        later = self._recorder.weights(name for name in self._recorder.variables if name not in self._weights)
        weights = {**{name: np.asarray(np.nan_to_num(value)) for name, value in later.items()}, **self._weights}
        weights.update((name, np.ones([], np.float32)) for name in self._dynamic_scales if name in weights)
        return Replay(self._recorder.program, weights, [self._recorder.batch(feeds, values, copy=False)])
