"""Reaching every session of a script."""
import re
import site
import sys
from pathlib import Path
from typing import Any, Callable, Dict, Sequence

from tf_ascend.base.errors import OptionError
from tf_ascend.findings import ERROR
from tf_ascend.options import rules
from tf_ascend.options.entry import MAY_BE_AUTO
from tf_ascend.options.table import OPTIONS
from tf_ascend.runner.imports import after_import, serve_shims
from tf_ascend.runtime.process import PROCESS
from tf_ascend.target.installation import adapter_installed
from tf_ascend.target.release import target_release

_OUR_SWITCHES = ("allow_soft_placement", "memory_optimization")
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


def parse_settings(settings: Sequence[str]) -> Dict[str, Any]:
    """`KEY=VALUE` words as checked options. The table says which type each value has."""
    options = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise OptionError(f"--set takes KEY=VALUE, not {setting!r}.")
        key = key.replace("-", "_")
        options[key] = _parse_value(key, text)
    return options


def _parse_value(key: str, text: str) -> Any:
    release = target_release()
    if key in MAY_BE_AUTO and text == "auto":
        return text
    field = "b" if key in _OUR_SWITCHES else OPTIONS[key].field_in(release) if key in OPTIONS else "s"
    if field == "b" and text.lower() not in _TRUTH:
        raise OptionError(f"{key} must be True or False, not {text!r}.")
    is_number = field == "i" and re.fullmatch("-?[0-9]+", text)
    value = _TRUTH[text.lower()] if field == "b" else int(text) if is_number else text
    for found in () if key in _OUR_SWITCHES else rules.check_value(key, value, release):
        if found.severity == ERROR:
            raise OptionError(f"{found.message} {found.mend}")
    return value


def adopt_process(options: Dict[str, Any], as_is: bool) -> None:
    serve_shims()
    after_import("tensorflow", lambda: adopt_sessions(options, as_is))
    after_import("multiprocessing.spawn", lambda: _adopt_spawned(options, as_is))


def adopt_sessions(options: Dict[str, Any], as_is: bool) -> None:
    """Call it once TensorFlow is imported."""
    from tf_ascend.runner import ported
    from tf_ascend.runtime import config, patch

    def configured(given: Any) -> Any:
        may_loop = "iterations_per_loop" in options  # Set for every session, it is meant for those that can loop.
        return given if PROCESS.this_thread.host_only else config.build_config(given, options, may_loop)

    patch.install()
    PROCESS.audits_all = True
    if not as_is:
        PROCESS.policies.append(configured)
    adapter = "npu_device" if adapter_installed("npu_device") else "npu_bridge"  # Our shim of one imports the other.
    after_import(adapter, lambda: ported.adopt_estimators(as_is))


def _adopt_spawned(options: Dict[str, Any], as_is: bool) -> None:
    """A spawned worker, which is all that Windows has, imports the script anew, and needs what a forked one keeps."""
    spawn: Any = sys.modules["multiprocessing.spawn"]
    stock = spawn.get_preparation_data
    calls = [_CallInWorker(site.addsitedir, str(Path(__file__).parents[2])),  # We may not be installed.
             _CallInWorker(adopt_process, options, as_is)]
    spawn.get_preparation_data = lambda name: {**stock(name), "tf_ascend": calls}


class _CallInWorker:
    """Makes its call when it is unpickled."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._call = (function, args)

    def __reduce__(self) -> Any:
        return self._call
