"""What the host does between steps: it logs, draws curves, times the run, saves, and stops on NaN."""
import datetime
import hashlib
import math
import time
from pathlib import Path
from typing import Any, Dict, Optional

import tensorflow.compat.v1 as tf
from absl import logging

from models.common.saving import Writer
from models.common.step import Plan

_LOG_SECONDS = 5
_SAVE_SECONDS = 300
_CURVE_POINTS = 1000


class Stopped(Exception):
    """The run cannot go on."""


class Progress:
    def __init__(self, plan: Plan, writer: Optional[Writer], checkpoint_steps: int, folder: Path) -> None:
        """Only rank 0 has a `writer`."""
        self.step = plan.first_step
        self._plan = plan
        self._writer = writer
        self._checkpoint_steps = checkpoint_steps
        self._losses = open(folder / ".losses", "a", buffering=1)  # noqa: SIM115
        self._curves = tf.summary.FileWriter(str(plan.checkpoint_folder), flush_secs=10) if writer else None
        self._figures: Dict[str, Any] = {}
        self._timed_steps, self._timed_seconds = 0, 0.0
        self._call_began: Optional[float] = None
        self._logged_at, self._saved_at = -math.inf, time.perf_counter()

    def after_call(self, session: tf.Session, saver: tf.train.Saver, step: int, loss: float,
                   learning_rate: float) -> None:
        """A call is one step, or one device loop."""
        now = time.perf_counter()
        before, self.step = self.step, int(step)
        last = self.step >= self._plan.last_step

        def passed_multiple_of(steps: int) -> bool:
            return last or self.step // steps > before // steps

        if self._call_began is not None:  # The first call compiles, so it is not timed.
            self._timed_steps += self.step - before
            self._timed_seconds += now - self._call_began
        self._losses.write(f"{loss:.6g}\n")
        self._check(math.isfinite(loss), f"the loss is {loss}".replace("nan", "NaN"))
        self._accept_draft()  # Its weights have just given a finite loss.
        self._plan.model.check_skipped()
        self._figures["loss"] = float(loss)
        if passed_multiple_of(max(1, self._plan.last_step // _CURVE_POINTS)):
            self.draw({"loss": loss, "learning_rate": learning_rate})
        if last or now - self._logged_at >= _LOG_SECONDS:
            self._log(loss)
            self._logged_at = now
        if self._writer and (passed_multiple_of(self._checkpoint_steps) or now - self._saved_at >= _SAVE_SECONDS):
            self._writer.draft(session, saver, self.step)
            self._saved_at = now
        if last:
            self._finish(session)
        self._call_began = time.perf_counter()

    def draw(self, values: Dict[str, float]) -> None:
        """Summaries are made on the host from numbers already fetched, so they add nothing to the graph."""
        if self._curves:
            points = [tf.Summary.Value(tag=name, simple_value=value) for name, value in values.items()]
            self._curves.add_summary(tf.Summary(value=points), self.step)

    def figures(self) -> Dict[str, Any]:
        if not self._timed_steps:
            return self._figures
        seconds = self._timed_seconds / self._timed_steps
        samples = self._plan.global_batch
        return {**self._figures, "samples_per_second": samples / seconds, "milliseconds_per_step": 1000 * seconds}

    def close(self) -> None:
        self._losses.close()
        if self._curves:
            self._curves.close()

    def _finish(self, session: tf.Session) -> None:
        self._accept_draft()
        if self._plan.shard.ranks > 1:  # Lets anyone see that the ranks agree.
            weights = session.run(session.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES))
            self._figures["weights_sha256"] = hashlib.sha256(b"".join(part.tobytes() for part in weights)).hexdigest()

    def _accept_draft(self) -> None:
        self._check(self._writer is None or self._writer.accept(), "the weights are NaN or infinite")

    def _check(self, healthy: bool, fault: str) -> None:
        if not healthy:
            if self._writer:
                self._writer.discard()
            raise Stopped(f"{fault} at step {self.step}. The last good checkpoint, if any, is kept. Try a lower "
                          "--learning_rate, or --precision_mode=allow_fp32_to_fp16.")

    def _log(self, loss: float) -> None:
        line = f"step {self.step}/{self._plan.last_step}  loss {loss:.4f}"
        if self._timed_steps:
            figures = self.figures()
            left = round((self._plan.last_step - self.step) * figures["milliseconds_per_step"] / 1000)
            line += f"  {figures['samples_per_second']:.1f} samples/s  {datetime.timedelta(seconds=left)} left"
        logging.info(line)
