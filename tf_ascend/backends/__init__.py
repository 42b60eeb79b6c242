"""The three back ends. Importing this package loads no TensorFlow."""
import atexit
import functools
import importlib
import os
import sys
from typing import TYPE_CHECKING, Any, Dict, Tuple

from tf_ascend.base.files import write_json
from tf_ascend.findings.report import snapshot
from tf_ascend.target.installation import backend_name
from tf_ascend.target.release import target_release

if TYPE_CHECKING:
    from tf_ascend.backends.plain import Backend

__all__ = ["backend_name", "current", "report", "report_at_exit", "write_report"]

_ANNOUNCEMENTS = {
    "npu": "computing on the NPU through npu_bridge; options are checked for CANN {cann}",
    "rehearsal": "computing on stock TensorFlow, under the adapter's rules for CANN {cann}; no NPU is used",
    "plain": "computing on stock TensorFlow, with the config as given; no NPU is used",
}
_KNOWN_COUNTS = {"npu": ("device_runs",), "rehearsal": ("builds", "evictions", "device_runs"), "plain": ()}


def current() -> "Backend":
    """The back end that TF_ASCEND_BACKEND chooses. Its first use is announced on stderr."""
    return _start(backend_name())


def report() -> Dict[str, Any]:
    """The report so far: the back end, the device graphs built and run, and the findings."""
    name = backend_name()
    return snapshot(name, target_release().name, _KNOWN_COUNTS[name])


def write_report() -> None:
    path = os.environ.get("TF_ASCEND_REPORT")
    owner, folder = report_at_exit()
    if path and owner == os.getpid():
        path = os.path.join(folder, path)
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            write_json(path, report())
        except OSError as error:
            _say_once(f"cannot write the report: {error}. Check TF_ASCEND_REPORT.")


@functools.lru_cache(maxsize=None)
def report_at_exit() -> Tuple[int, str]:
    """Returns the process that writes it, since forks must not, and the folder that a relative path refers to."""
    atexit.register(write_report)
    return os.getpid(), os.getcwd()


@functools.lru_cache(maxsize=None)
def _say_once(message: str) -> None:
    print(f"tf_ascend: {message}", file=sys.stderr)


@functools.lru_cache(maxsize=None)
def _start(name: str) -> "Backend":
    announcement = _ANNOUNCEMENTS[name].format(cann=target_release().name)
    print(f"tf_ascend: back end {name}: {announcement}.", file=sys.stderr)
    report_at_exit()
    module: Any = importlib.import_module(f"{__name__}.{name}")
    return module.BACKEND
