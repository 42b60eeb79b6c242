"""Counting the steps that a loss scaler skips, and stopping a run that does nothing else."""
import weakref
from typing import Any, Dict, List, Optional, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.analysis.diagnostic import at
from tf_ascend.findings.report import TRAINING
from tf_ascend.graph.traversal import ops_behind
from tf_ascend.runtime.observers import Observer, TrainingRun, Values
from tf_ascend.target.float16 import KEEP_DTYPE

MOST_AT_FLOOR = 10  # In a row. One bad batch must not end a job.
# Collections. A status holds whether a step was skipped, the next scale, and whether it was skipped at the lowest
# scale. A tally holds the same over the steps of device loops: how many, the scale, and how many in a row.
_STATUSES, _TALLIES = "tf_ascend_loss_scale_status", "tf_ascend_loss_scale_tally"


def publish_status(overflowed: tf.Tensor, next_scale: tf.Tensor, is_lowest: tf.Tensor) -> tf.Tensor:
    """Returns `overflowed`, such that a run which needs it is counted. Call it in a name scope of the scaler's."""
    status = tf.stack([tf.cast(value, tf.float32) for value in (overflowed, next_scale, overflowed & is_lowest)],
                      name="status")
    if status.graph.is_fetchable(status):
        tf.add_to_collection(_STATUSES, status)
    with tf.control_dependencies([status]):
        return tf.identity(overflowed)


def add_tallies(step: tf.Operation) -> Tuple[List[tf.Tensor], List[tf.Variable]]:
    """Returns what a device loop of `step` must compute too, since a fetch shows only its last step, and the local
    variables that this needs."""
    statuses = tf.get_collection(_STATUSES)
    needed = set(ops_behind([step])) if statuses else set()
    tallies, totals = [], []
    for status in (status for status in statuses if status.op in needed):
        with tf.name_scope("loss_scale_tally"), tfcompat.attr_scope({KEEP_DTYPE: tf.AttrValue(i=1)}):
            total = tf.Variable([0.0] * 3, trainable=False, use_resource=False,
                                collections=[tf.GraphKeys.LOCAL_VARIABLES])
            tallies.append(tf.identity(total.assign(status + total * (status * [0, 0, 1] + [1, 0, 0]))))
        totals.append(total)
        tf.add_to_collection(_TALLIES, tallies[-1])
    return tallies, totals


class SkippedSteps(Observer):
    # For each session: a status's skips in a row at the floor, and a tally's skips that are already counted.
    _counts: "weakref.WeakKeyDictionary[Any, Dict[str, int]]" = weakref.WeakKeyDictionary()

    def __init__(self, executor: Any, fetches: List[tf.Tensor], are_tallies: bool) -> None:
        self.fetches, self._are_tallies, self._backend = fetches, are_tallies, executor.backend
        self._count = self._counts.setdefault(executor, {})

    @staticmethod
    def applies(executor: Any) -> bool:
        return bool(executor.graph.get_collection(_STATUSES))

    @classmethod
    def of(cls, run: TrainingRun) -> Optional[Observer]:
        ops = {node.op for node in run.nodes}
        tallies, statuses = ([tensor for tensor in run.executor.graph.get_collection(key) if tensor.op in ops]
                             for key in (_TALLIES, _STATUSES))
        return cls(run.executor, tallies or statuses, bool(tallies)) if statuses else None

    def after(self, feeds: Values, values: Values) -> None:
        readings = [(tensor, *self._read(tensor.name, *values[tensor].tolist())) for tensor in self.fetches]
        TRAINING.skipped_steps = (TRAINING.skipped_steps or 0) + max(skipped for _, skipped, _, _ in readings)
        TRAINING.overflowed_steps = max(TRAINING.overflowed_steps or 0, TRAINING.skipped_steps)
        TRAINING.loss_scale = min(scale for _, _, scale, _ in readings)
        for tensor, _, scale, at_floor in readings:
            if at_floor >= MOST_AT_FLOOR:
                self._stop(tensor, scale)

    def _read(self, name: str, skipped: float, scale: float, at_floor: float) -> Tuple[int, float, int]:
        """Returns the steps that this call skipped, the scale, and the skips in a row at the floor."""
        before = self._count.get(name, 0)
        if self._are_tallies:
            self._count[name] = int(skipped)
            return max(int(skipped) - before, 0), scale, int(at_floor)
        self._count[name] = before + 1 if at_floor else 0
        return int(skipped), scale, self._count[name]

    def _stop(self, tensor: tf.Tensor, scale: float) -> None:
        fix: Dict[str, Any] = {"mend": 'Use a smaller loss scale, or "dynamic".'} if scale > 1 else {}
        message = (f"{MOST_AT_FLOOR} steps in a row overflowed or gave NaN at a loss scale of {scale:g}, which cannot "
                   "go lower. All were skipped.")
        self._backend.report(at(tensor.op, "loss-scale-floor", message, **fix).observed())
