"""From a recorded step to findings that name the cause and give the fix."""
import json
from typing import Dict, List, Optional

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend.findings import WARNING, Finding, finding
from tf_ascend.graph.origin import callers_name, line_of
from tf_ascend.passes.float16.flag import Site
from tf_ascend.passes.float16.node_defs import node_name
from tf_ascend.passes.float16.rounding import Epsilon
from tf_ascend.runtime.float16 import search
from tf_ascend.runtime.replay import Replay
from tf_ascend.target.float16 import LARGEST, MIXED, TO_ZERO, Precision

_NO_LIST = ("No list of float32 ops clears this step. Scale the values down: normalise the input, or lower the "
            "learning rate if they grow.")
_UNTRIED = "Make the op inside `with tf_ascend.keep_float32():`, or scale its values down."


class Diagnosis:
    """For one signature. Each search starts from the fixes that were already given."""

    def __init__(self, precision: Precision, ops: Dict[str, tf.Operation], has_scaler: bool) -> None:
        self._given = self.precision = precision
        self._ops, self._has_scaler = ops, has_scaler
        self._first_loss = 0.0
        self.loss_scale = 1.0  # With `precision`, what the fixes so far add up to.

    def of_overflow(self, replay: Optional[Replay], site: Site, step: int) -> List[Finding]:
        """Returns the findings for a step whose first overflow was at `site`. Without a replay there is no search."""
        if replay is None:
            return [self._saturation(site, step, _UNTRIED)]
        program, precision = replay.program, self.precision
        float32 = replay.trial(None, fetches=[site.tensor] if site.tensor in program.fetchable else [])
        if not float32.is_clean:
            return []  # Float16 is not to blame.
        peaks = {tensor: float(np.abs(value).max(initial=0)) for tensor, value in float32.values.items()}
        faulty = replay.trial(precision)
        first = search.first_overflow(faulty)
        if first is None:
            return [self._saturation(site, step, _UNTRIED, peaks)] if precision == self._given else []
        if self._has_scaler and node_name(first.tensor) in program.downstream(map(node_name, program.seeds)):
            divisor = search.smaller_scale(replay, precision)
            if divisor:
                return [self._saturation(first, step, f'Divide the loss scale by {divisor:.0f}, or use "dynamic".')]
        mixlist = search.smallest_mixlist(replay, precision, faulty)
        if mixlist is None:
            return [self._saturation(first, step, _NO_LIST, peaks)]
        self.precision, fix = mixlist.precision, self._fix(mixlist.precision)
        causes: Dict[str, Finding] = {}
        for trial in mixlist.trials:
            flagged = search.first_overflow(trial)
            # A later overflow in the backward pass, or right behind the first, has the same cause.
            if flagged and (not causes or (flagged.kernel in mixlist.kernels and node_name(flagged.tensor) not in causes
                                           and not flagged.node.startswith(tuple(program.scopes)))):
                epsilon = search.epsilon_behind(program, trial, flagged)
                causes.setdefault(flagged.node, self._epsilon(epsilon, flagged, step, fix) if epsilon else
                                  self._saturation(flagged, step, fix, peaks))
        return list(causes.values())

    def of_underflow(self, replay: Replay, step: int) -> List[Finding]:
        """Returns a finding if the step's gradients flush to zero."""
        unscaled = replay.trial(self.precision, 1.0)
        loss = abs(unscaled.losses[-1] or 0.0)
        self._first_loss = self._first_loss or loss
        if not unscaled.is_clean or loss < self._first_loss / 100:  # A model that has learnt it all has no gradient.
            return []
        lost = search.underflow(replay, self.precision, unscaled)
        if lost is None:
            return []
        self.loss_scale = lost.loss_scale
        scale = f"{lost.loss_scale:.0f}"
        fix = f'Multiply the loss scale by {scale}, or use "dynamic".' if self._has_scaler else (
            f"Scale the loss: `tf-ascend run --loss-scale {scale}`, or "
            f"tf_ascend.LossScaleOptimizer(optimizer, {scale}).")
        zeros = f", and {lost.flushed:.0%} of their entries become 0" if lost.flushed >= 0.01 else ""
        return [self._finding(
            "fp16-underflow", node_name(replay.program.loss or lost.worst), fix,
            f"The gradients of this loss are too small for float16: at step {step} they are {lost.error:.0%} wrong"
            f"{zeros}. The chip sets no flag for that.")]

    def of_input_guards(self, replay: Replay, guards: List[Epsilon]) -> List[Finding]:
        """Returns a finding for each epsilon that the step's input really needs.

        Our rules leave these in float32. The vendor reports that such a guard, of box sizes, vanished on the chip.
        """
        values = replay.trial(None, fetches=[f"{guard.node}:0" for guard in guards]).values
        return [self._finding(
            "fp16-epsilon", guard.node, "Raise it to 1e-4, or make the op inside `with tf_ascend.keep_float32():`.",
            f"Only the constant {guard.value:.3g} keeps {callers_name(guard.node)} from 0 in this batch, and it would "
            "round to 0 in float16. This rehearsal leaves the op in float32, but the mode allows the chip to lower it.")
            for guard in guards if (np.abs(values[f"{guard.node}:0"]) <= TO_ZERO).any()]

    def _epsilon(self, epsilon: Epsilon, site: Site, step: int, fix: str) -> Finding:
        return self._finding("fp16-epsilon", epsilon.node, fix,
                             f"The constant {epsilon.value:.3g} in {callers_name(epsilon.node)} rounds to 0 in "
                             f"float16, so {callers_name(site.node)} overflows at step {step}. {self._effect()}")

    def _saturation(self, site: Site, step: int, fix: str, peaks: Optional[Dict[str, float]] = None) -> Finding:
        peak = (peaks or {}).get(site.tensor, 0.0)
        size = f"reaches {peak:.3g}" if peak > LARGEST else "overflows"
        what, source = "result", self._ops.get(callers_name(node_name(site.tensor)))
        if site.is_input:
            what = "input" if source is None else f"input {source.name} (from {line_of(source)})"
        return self._finding("fp16-saturation", site.node, fix,
                             f"{callers_name(site.node)} computes in float16, which ends at 65504, but its {what} "
                             f"{size} at step {step}. {self._effect()}")

    def _finding(self, code: str, node: str, fix: str, message: str) -> Finding:
        """Only a warning, as it rests on a table of the chip, which may also fuse the op away."""
        return finding(code, message, line_of(self._ops[node]), mend=fix, severity=WARNING)

    def _effect(self) -> str:
        if self._given.saturates:
            return "The chip may clip the value and set its overflow flag, and a loss scaler then skips the step."
        return "The chip may give inf or NaN."

    def _fix(self, precision: Precision) -> str:
        options = {}
        if self._given.rule != MIXED:
            is_later_form = self._given.mode == "fp16"
            options["precision_mode" + "_v2" * is_later_form] = "mixed_float16" if is_later_form else MIXED
        if precision.moves:
            options["modify_mixlist"] = "mixlist.json"
        saving = f"Save {json.dumps(precision.mixlist())} as mixlist.json. " if precision.moves else ""
        keywords = ", ".join(f'{key}="{value}"' for key, value in options.items())
        flags = " ".join(f"--set {key}={value}" for key, value in options.items())
        return f"{saving}Set {keywords}, or use `tf-ascend run {flags}`. On a copy, that cleared this step."
