"""Searching for the settings that clear a faulty step."""
import math
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend.passes.float16.flag import Site
from tf_ascend.passes.float16.node_defs import data_inputs, node_name
from tf_ascend.passes.float16.rounding import Epsilon
from tf_ascend.runtime.replay import Program, Replay, Trial
from tf_ascend.target.float16 import MATRIX_OPS, MIXED, Precision
from tf_ascend.target.ops import VARIABLES

MOST_TRIALS = 16  # Of one search for a list.
_EPSILON_REACH = 3  # As from the constant to the division in x / sqrt(v + epsilon).
_FAIL_AT_ZERO = frozenset({"RealDiv", "Div", "Reciprocal", "Log", "Rsqrt"})
_NOT_INPUT = VARIABLES | {"Mean"}  # Behind a mean, which is on the black list, float32 is certain.
_SCALES = (2.0**10, 2.0**15, 2.0**20)
_LARGEST_SCALE = 2.0**24
_NOTABLE_ERROR, _SMALL_ERROR = 0.1, 0.01  # Of all gradients together.
_LOST_ERROR, _NOTABLE_SHARE = 0.5, 0.25  # Of one gradient; and of the weights, for those with such an error.


class Mixlist(NamedTuple):
    precision: Precision  # It clears the steps.
    kernels: List[str]  # Those that it adds to the black list.
    trials: List[Trial]  # The faulty ones on the way there.


class Underflow(NamedTuple):
    error: float
    flushed: float  # The share of the entries that should not be zero.
    worst: str  # The gradient that loses the most entries.
    loss_scale: float


def smallest_mixlist(replay: Replay, precision: Precision, faulty: Trial) -> Optional[Mixlist]:
    """Returns mixed precision with the fewest kernels moved to float32 under which the steps are clean, or None.

    It moves the likely cause, then the ops that feed an overflow, and matrix ops last. Then it takes back each move
    that was not needed.

    Args:
        faulty: The trial of `precision`.
    """
    if precision.rule != MIXED:
        precision = precision._replace(mode=MIXED)
        trials = [faulty, replay.trial(precision)]
    else:
        trials = [faulty]
    kernels: List[str] = []
    while not trials[-1].is_clean:
        more = _suspects(replay.program, trials, kernels)
        if not more or len(trials) >= MOST_TRIALS:
            return None
        kernels += more
        trials.append(replay.trial(precision.with_float32(kernels)))
    for kernel in kernels[::-1][:MOST_TRIALS - len(trials)] if len(kernels) > 1 else ():
        fewer = [other for other in kernels if other != kernel]
        if fewer and replay.trial(precision.with_float32(fewer)).is_clean:
            kernels = fewer
    return Mixlist(precision.with_float32(kernels), kernels, trials[:-1])


def epsilon_behind(program: Program, trial: Trial, site: Site) -> Optional[Epsilon]:
    """Returns a constant that rounds to 0 just before an op that overflows."""
    distances = program.upstream([site.node], _is_no_matrix)
    near = [epsilon for epsilon in trial.epsilons
            if epsilon.is_lowered and 0 < distances.get(epsilon.node, math.inf) <= _EPSILON_REACH]
    return min(near, key=lambda epsilon: distances[epsilon.node]) if near else None


def input_guards(program: Program, epsilons: List[Epsilon]) -> List[Epsilon]:
    """Returns the float32 epsilons that keep the step's input from a division by 0 or a logarithm of 0."""
    divisors = {node_name(data_inputs(node)[-1]) for node in program.nodes.values() if node.op in _FAIL_AT_ZERO}
    return [epsilon for epsilon in epsilons
            if not epsilon.is_lowered and epsilon.node in divisors and f"{epsilon.node}:0" in program.fetchable
            and not any(program.nodes[name].op in _NOT_INPUT for name in program.upstream([epsilon.node]))]


def first_overflow(trial: Trial) -> Optional[Site]:
    return next((sites[0] for sites in trial.overflows if sites), None)


def smaller_scale(replay: Replay, precision: Precision) -> Optional[float]:
    """Returns what to divide the script's loss scale by so that the steps are clean, or None."""
    return next((2.0**power for power in (4, 10, 16) if replay.trial(precision, 2.0**-power).is_clean), None)


def underflow(replay: Replay, precision: Precision, unscaled: Trial) -> Optional[Underflow]:
    """Returns how much of the gradients is lost without a larger loss scale, if that matters.

    It compares scales with each other. Their forward passes are the same, so the noise of rounding, which parts even
    a sound model's gradients from float32's, drops out.

    Args:
        unscaled: The trial of `precision` at a loss scale of 1.
    """
    names = replay.program.gradients
    peak = max((float(np.abs(unscaled.values[name]).max(initial=0)) for name in names), default=0.0)
    scale = min(2.0**math.floor(math.log2(256 / peak)), _LARGEST_SCALE) if peak else _LARGEST_SCALE
    for largest in (scale, scale / 2**6, scale / 2**12):
        if largest < 16:
            return None
        reference = replay.trial(precision, largest)
        if reference.is_clean:
            break
    else:
        return None
    error, lost_share = _errors(unscaled, reference, names)
    if error < _NOTABLE_ERROR and lost_share < _NOTABLE_SHARE:
        return None
    flushed = {name: np.count_nonzero(reference.values[name]) - np.count_nonzero(unscaled.values[name])
               for name in names}
    share = sum(flushed.values()) / sum(np.count_nonzero(reference.values[name]) for name in names)
    for scale in [*(one for one in _SCALES if one < largest), largest]:
        left, lost_share = _errors(replay.trial(precision, scale), reference, names)
        if left < _SMALL_ERROR and lost_share < _NOTABLE_SHARE:
            return Underflow(error, max(share, 0.0), max(flushed, key=flushed.__getitem__), scale)
    return None  # Even one scale does not give the same gradients twice.


def _suspects(program: Program, trials: List[Trial], moved: List[str]) -> List[str]:
    """Returns the kernels to move next."""
    last, sites = trials[-1], [site for site in map(first_overflow, trials) if site]
    if not sites:
        return []
    epsilon = epsilon_behind(program, last, sites[-1])
    chain = program.upstream([site.node for site in sites], _is_no_matrix)
    feeding = [kernel for name in chain if _is_no_matrix(program.nodes[name]) for kernel in last.kernels.get(name, ())]
    likely = [epsilon.kernel] if epsilon else [sites[-1].kernel] if _is_no_matrix(program.nodes[sites[-1].node]) else []
    for group in (likely if len(moved) < 2 else [], feeding, [sites[-1].kernel]):
        new = [kernel for kernel in dict.fromkeys(group) if kernel not in moved]
        if new:
            return new[:6]  # The nearest, so that there are trials left to take them back.
    return []


def _is_no_matrix(node: tf.NodeDef) -> bool:
    return node.op not in MATRIX_OPS


def _errors(trial: Trial, reference: Trial, names: Sequence[str]) -> Tuple[float, float]:
    """Returns the relative error of all gradients, and the share of the weights whose gradient is mostly lost."""
    squares: Dict[str, Tuple[float, float]] = {}
    for name in names:
        right = np.asarray(reference.values[name], np.float64)
        squares[name] = float(np.square(trial.values[name] - right).sum()), float(np.square(right).sum())
    wrong, whole = (sum(pair[index] for pair in squares.values()) for index in (0, 1))
    lost = sum(np.size(reference.values[name]) for name, (a, b) in squares.items() if a > _LOST_ERROR**2 * b)
    size = sum(np.size(reference.values[name]) for name in names)
    return (math.sqrt(wrong / whole), lost / size) if whole else (0.0, 0.0)
