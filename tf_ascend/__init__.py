"""Train TensorFlow 1.15 scripts on Ascend NPUs, and find their faults without one.

Names are loaded on first use, so importing this package loads no TensorFlow and changes nothing.
"""
import importlib
from typing import Any, List

__version__ = "0.1.0"
__all__ = [
    "DistributedOptimizer", "Estimator", "InteractiveSession", "LossScaleOptimizer", "OptionError", "RunConfig",
    "Session",
]

_HOMES = {
    "DistributedOptimizer": "training.distributed",
    "Estimator": "training.estimator",
    "InteractiveSession": "training.session",
    "LossScaleOptimizer": "training.loss_scale",
    "OptionError": "base.errors",
    "RunConfig": "training.run_config",
    "Session": "training.session",
    "broadcast_variables": "training.distributed",
    "config_proto": "training.config",
    "device_loop": "training.loops",
    "dumper": "precision.tf_dumper",
    "host_only": "training.config",
    "keep_float32": "training.precision",
    "local_rank": "device.ranks",
    "padded_batches": "training.batches",
    "rank": "device.ranks",
    "report": "runtime.process",
    "size": "device.ranks",
}
_MODULES = ("modelarts", "ops", "storage", "torch")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> List[str]:
    return sorted([*_HOMES, *_MODULES])
