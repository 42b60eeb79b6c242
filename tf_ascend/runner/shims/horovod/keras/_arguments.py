"""The arguments of the learning-rate callbacks. `initial_lr` came last up to Horovod 0.20, and first from 0.21."""
import contextlib
import numbers
from inspect import Parameter, Signature
from typing import Any, Dict, Sequence

SCHEDULE = {"multiplier": Parameter.empty, "start_epoch": 0, "end_epoch": None, "staircase": True,
            "momentum_correction": True, "steps_per_epoch": None}
WARMUP = {"warmup_epochs": 5, "momentum_correction": True, "steps_per_epoch": None, "verbose": 0}


def bind(callback: str, defaults: Dict[str, Any], args: Sequence[Any], kwargs: Dict[str, Any]) -> Dict[str, Any]:
    """Returns the arguments by name, in the order that fits their values. Raises if both orders or neither do."""
    readings = []
    for order in ({**defaults, "initial_lr": None}, {"initial_lr": Parameter.empty, **defaults}):
        signature = Signature([
            Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default) for name, default in order.items()])
        with contextlib.suppress(TypeError):
            reading = {**order, **signature.bind(*args, **kwargs).arguments}
            if all(map(_fits, order, args)) and reading not in readings:
                readings.append(reading)
    if len(readings) != 1:
        cause = "fit two meanings, as Horovod 0.21 changed their order" if readings else "fit no release of Horovod"
        raise TypeError(f"the arguments of {callback} {cause}. Pass them by name: initial_lr, {', '.join(defaults)}.")
    return readings[0]


def _fits(name: str, value: Any) -> bool:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    is_whole = is_number and isinstance(value, numbers.Integral)
    if name == "initial_lr":
        return value is None or is_number and value > 0 and not (is_whole and value > 1)
    if name == "multiplier":
        return is_number or callable(value)
    if name == "warmup_epochs":
        return is_whole or is_number and value >= 1
    if name in ("staircase", "momentum_correction"):
        return isinstance(value, numbers.Integral) and value in (0, 1)
    return is_whole or value is None or name == "verbose"
