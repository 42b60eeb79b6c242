"""What `run` does about an NPURunConfig, be it the vendor's or the shim."""
import functools
import inspect
import os
import sys
from typing import Any, Dict

import tensorflow.compat.v1 as tf

from tf_ascend.findings import WARNING, finding
from tf_ascend.findings.location import current_line
from tf_ascend.findings.report import record
from tf_ascend.options import rules
from tf_ascend.options.entry import MAY_BE_AUTO, NPU_OPTIMIZER
from tf_ascend.options.settings import Settings
from tf_ascend.runtime.config import build_config
from tf_ascend.target import find_target
from tf_ascend.target.installation import ADAPTERS
from tf_ascend.target.release import target_release

PATCHES_SESSIONS = "5.1.RC2"  # From this release on, importing npu_init makes every session offload.

_OPTION_OBJECTS = ("profiling_config", "dump_config", "dynamic_input_config", "memory_config")


def adopt_estimators(as_is: bool) -> None:
    """Call it once npu_bridge is imported."""
    if not as_is and not os.environ.get("JOB_ID"):
        os.environ["JOB_ID"] = str(os.getpid())  # NPUEstimator demands one, and any will do.
    stock_init = tf.estimator.Estimator.__init__

    @functools.wraps(stock_init)
    def init(self: Any, model_fn: Any, model_dir: Any = None, config: Any = None, *args: Any, **kwargs: Any) -> None:
        if _ancestor(config, "NPURunConfig"):
            if _ancestor(self, "NPUEstimator"):
                config = config if as_is else _with_defaults_on_auto(config)
            elif as_is:
                _report_ignored(config)
            else:
                config = _with_options_applied(config)
        stock_init(self, model_fn, model_dir, config, *args, **kwargs)

    tf.estimator.Estimator.__init__ = init


def options_in(holder: Any) -> Dict[str, Any]:
    """The adapter's options that an NPURunConfig holds. The vendor's keeps most under a leading underscore."""
    held = {name.lstrip("_"): value for name, value in vars(holder).items() if value is not None}
    for name in held.keys() & _OPTION_OBJECTS:
        held.update(options_in(held[name]))
    if "enable_profiling" in held:
        held["profiling_mode"] = held["enable_profiling"]
    as_text = {key: str(value) for key, value in held.items() if key.endswith("_memory_max_size")}
    return rules.read_by({**held, **as_text}, target_release())


def _ancestor(instance: Any, name: str) -> Any:
    return next((kind for kind in type(instance).__mro__[::-1]
                 if kind.__name__ == name and kind.__module__.partition(".")[0] in ADAPTERS), None)


def _with_defaults_on_auto(config: Any) -> Any:
    """NPUEstimator writes False for options that nobody set, which would keep the graph from resolving them."""
    config = config.replace()
    optimizers = config.session_config.graph_options.rewrite_options.custom_optimizers
    written = [entry for entry in optimizers if entry.name == NPU_OPTIMIZER][-1].parameter_map
    unset = [key for key in MAY_BE_AUTO if key not in written or not written[key].b]
    for key in unset + ["dynamic_graph_execute_mode"] * ("dynamic_input" in unset):
        written.pop(key, None)
    return config


def _with_options_applied(config: Any) -> Any:
    defaults = inspect.signature(_ancestor(config, "NPURunConfig")).parameters
    chosen = {key: value for key, value in options_in(config).items()
              if key not in defaults or value != defaults[key].default}
    return config.replace(session_config=build_config(config.session_config, chosen, may_loop=True))


def _report_ignored(config: Any) -> None:
    offloads = Settings(config.session_config or tf.ConfigProto(), find_target()).entries or (
        "npu_bridge.npu_init" in sys.modules and target_release().since(PATCHES_SESSIONS))
    outcome = "only the options in its session_config count" if offloads else "it runs on the CPU"
    record(finding("run-config-ignored", f"This Estimator is no NPUEstimator and ignores its NPURunConfig: {outcome}.",
                   current_line(), severity=WARNING if offloads else None))
