"""The hook that makes an Estimator's device loops end on the very steps that were asked for."""
import time
from typing import Any, List, Optional, Sequence, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.findings import finding
from tf_ascend.training.loops import Loop, stop_at


class LoopHook(tf.train.SessionRunHook):
    """Counts steps on the host, so a loop costs one device call.

    A loop is cut short where training ends, or where a checkpoint, a summary or a log line is due. The stock logging
    and summary hooks count calls, and fetch something else when they are due, which would compile the training graph a
    second time; so this hook does their work, and fetches the same on every call.
    """

    def __init__(self, loop: Loop, steps: int, loss: tf.Tensor, scaffold: tf.train.Scaffold,
                 config: "tf.estimator.RunConfig", hooks: Sequence[tf.train.SessionRunHook]) -> None:
        self._counter, self._steps, self._loss, self._scaffold = loop.variables[0], steps, loss, scaffold
        self._config, self._hooks = config, hooks
        self._log_every = config.log_step_count_steps
        self._summarize_every = config.save_summary_steps if config.is_chief else 0
        timers = [getattr(hook, "_timer", None) for hook in hooks]
        periods = [self._log_every, self._summarize_every, config.save_checkpoints_steps,
                   *(getattr(timer, "_every_steps", None) for timer in timers)]
        self._periods: List[int] = [period for period in periods if period]
        self._loggers = [hook for hook in hooks if isinstance(hook, tf.train.LoggingTensorHook)]

    def begin(self) -> None:
        self._global_step = tf.train.get_global_step()

    def after_create_session(self, session: tf.Session, coord: Any) -> None:
        self._start = int(session.run(self._global_step))
        self._done = self._under_way = self._logged = 0
        self._loaded = self._steps
        self._unwritten: List[Tuple[bytes, int]] = []
        self._logged_at = time.perf_counter()

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        limits = [self._steps, *(period - self._done % period for period in self._periods)]
        remaining = self._remaining()
        self._under_way = min(limits if remaining is None else [*limits, max(remaining, 1)])
        if self._under_way != self._loaded:
            run_context.session.run(self._counter.initializer, {self._counter.initial_value: self._under_way - 1})
            self._loaded = self._under_way
        for logger in self._loggers:  # They count calls, but were asked for steps.
            tfcompat.set_calls_seen(logger, self._done + self._under_way, restart=self._done == 0)
        summary = self._scaffold.summary_op if self._summarize_every else None
        return tf.train.SessionRunArgs([self._loss] + [summary] * (summary is not None))

    def after_run(self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues) -> None:
        self._done += self._under_way
        self._under_way = 0
        step = self._start + self._done
        loss, *summaries = run_values.results
        self._unwritten = [(summary, step) for summary in summaries]
        if summaries and self._done % self._summarize_every == 0:
            self._writer().add_summary(*self._unwritten.pop())
        if self._log_every and self._done % self._log_every == 0:
            self._log(step, loss)
        remaining = self._remaining()
        if remaining is not None and remaining <= 0:
            run_context.request_stop()

    def end(self, session: tf.Session) -> None:
        for summary, step in self._unwritten:  # Or a call that is shorter than the period would leave none.
            self._writer().add_summary(summary, step)
        if self._summarize_every:
            self._writer().flush()
        trained = int(session.run(self._global_step)) - self._start
        if not self._done <= trained <= self._done + self._under_way:  # The data can end in the middle of a loop.
            stop_at(finding("loop-miscount", f"The loops should have trained {self._done} steps, but global_step "
                            f"rose by {trained}."))

    def _remaining(self) -> Optional[int]:
        ends = [tfcompat.last_step(hook) for hook in self._hooks if isinstance(hook, tf.train.StopAtStepHook)]
        return min(ends) - self._start - self._done if ends else None

    def _log(self, step: int, loss: float) -> None:
        now = time.perf_counter()
        rate = (self._done - self._logged) / (now - self._logged_at)
        self._logged, self._logged_at = self._done, now
        tf.logging.info("loss = %s, step = %d (%.3g steps/s)", loss, step, rate)
        if self._summarize_every:
            value = tf.Summary.Value(tag="global_step/sec", simple_value=rate)
            self._writer().add_summary(tf.Summary(value=[value]), step)

    def _writer(self) -> tf.summary.FileWriter:
        return tf.summary.FileWriterCache.get(self._config.model_dir)
