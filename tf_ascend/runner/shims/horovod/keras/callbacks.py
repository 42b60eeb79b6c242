"""`hvd.callbacks`. They work with the stand-alone Keras too, which asks only for the same methods."""
import sys
from typing import Any, Dict, Optional

import tensorflow.compat.v1 as tf

from tf_ascend.device.ranks import rank, size
from tf_ascend.training import distributed

from . import _arguments

Logs = Optional[Dict[str, Any]]


def keras_in_use() -> Any:
    """Returns the stand-alone Keras if the script imported it. TensorFlow 2 imports one itself, without sessions."""
    keras = sys.modules.get("keras")
    return keras if keras and tf.__version__.startswith("1.") else tf.keras


class BroadcastGlobalVariablesCallback(tf.keras.callbacks.Callback):
    def __init__(self, root_rank: int, device: str = "") -> None:
        super().__init__()
        self._root_rank = root_rank
        self._done = size() == 1

    def on_train_begin(self, logs: Logs = None) -> None:
        if not self._done:
            keras_in_use().backend.get_session().run(distributed.broadcast_variables(self._root_rank))
        self._done = True


class MetricAverageCallback(tf.keras.callbacks.Callback):
    """Averages an epoch's metrics over the ranks, all in one op, so that the device builds one graph for them."""

    def __init__(self, device: str = "") -> None:
        super().__init__()
        self._ops: Dict[int, Any] = {}

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if not logs or size() == 1:
            return
        names = sorted(logs)
        if len(names) not in self._ops:
            values = tf.placeholder(tf.float32, [len(names)])
            self._ops[len(names)] = values, distributed.all_reduce(values)
        values, means = self._ops[len(names)]
        logs.update(zip(names, keras_in_use().backend.get_session().run(means, {values: [logs[n] for n in names]})))


class LearningRateScheduleCallback(tf.keras.callbacks.Callback):
    """From `start_epoch` until `end_epoch`, the rate is `initial_lr` times `multiplier`, or `multiplier(epoch)`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        given = _arguments.bind("LearningRateScheduleCallback", _arguments.SCHEDULE, args, kwargs)
        self._initial_lr = given["initial_lr"]
        self._multiplier = given["multiplier"]
        self._start = given["start_epoch"]
        self._end = float("inf") if given["end_epoch"] is None else given["end_epoch"]
        self._staircase = given["staircase"]
        self._corrects_momentum = given["momentum_correction"]
        self._steps = given["steps_per_epoch"]
        self._epoch = 0
        self._momentum: Optional[float] = None

    def on_train_begin(self, logs: Logs = None) -> None:
        if self._initial_lr is None:
            self._initial_lr = self._get("lr")
        if not self._staircase:
            self._steps = self._steps or self.params.get("steps") or self.params["samples"] // self.params["batch_size"]

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch = epoch

    def on_batch_begin(self, batch: int, logs: Logs = None) -> None:
        if not self._start <= self._epoch < self._end or (self._staircase and batch):
            return
        epoch = self._epoch + batch / (self._steps or 1)
        factor = self._multiplier(epoch) if callable(self._multiplier) else self._multiplier
        old, new = self._get("lr"), (self._initial_lr or 0.0) * factor
        self._set("lr", new)
        if self._corrects_momentum and old and hasattr(self.model.optimizer, "momentum"):
            self._momentum = self._get("momentum")  # Keras's velocity holds the old rate, so rescale it for a step.
            self._set("momentum", self._momentum * new / old)

    def on_batch_end(self, batch: int, logs: Logs = None) -> None:
        if self._momentum is not None:
            self._set("momentum", self._momentum)
            self._momentum = None

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if logs is not None:
            logs["lr"] = self._get("lr")

    def _get(self, name: str) -> float:
        return keras_in_use().backend.get_value(getattr(self.model.optimizer, name))

    def _set(self, name: str, value: float) -> None:
        keras_in_use().backend.set_value(getattr(self.model.optimizer, name), value)


class LearningRateWarmupCallback(LearningRateScheduleCallback):
    """Raises the rate evenly from `initial_lr / size()` to `initial_lr`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = _arguments.bind("LearningRateWarmupCallback", _arguments.WARMUP, args, kwargs)
        self._verbose = given.pop("verbose")
        super().__init__(multiplier=self._ramp, end_epoch=given.pop("warmup_epochs"), staircase=False, **given)

    def _ramp(self, epoch: float) -> float:
        progress = (epoch + 1 / (self._steps or 1)) / self._end  # The last warm-up batch has the full rate.
        return progress + (1 - progress) / size()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        super().on_epoch_end(epoch, logs)
        if self._verbose and rank() == 0 and epoch + 1 == self._end:
            print(f"\nWarm-up is over; the learning rate is {self._get('lr'):g}.")
