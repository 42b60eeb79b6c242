"""All that the sessions of one process share. Loads no TensorFlow."""
import atexit
import os
import sys
import threading
import weakref
from typing import Any, Callable, Dict, List, Optional, Set

from tf_ascend.base.files import write_json
from tf_ascend.findings import report as findings_report
from tf_ascend.target import find_target

_KNOWN_COUNTS = {"npu": ("device_runs",), "rehearsal": ("builds", "evictions", "device_runs"), "plain": ()}


class _Thread(threading.local):
    host_only = False


class Process:
    def __init__(self) -> None:
        self.this_thread = _Thread()
        self._owner: Optional[int] = None  # The process that writes the report, since its forks must not.
        self._folder = ""  # What a relative path of the report refers to.
        self._cannot_write = False
        self.member: Any = None  # Under `run`, what joins this process to the others.
        self.reset()

    def reset(self) -> None:
        """Forgets the sessions and findings so far, and what `run` has set up."""
        # Each maps a new session's config, which may be None, to the one to use. `run` and its shims add theirs.
        self.policies: List[Callable[[Any], Any]] = []
        self.audits_all = False  # Under `run`, every session is meant for the NPU.
        self.single_steps = False  # Under `run --dump`, no config gets a device loop.
        self.interceptors: List[Callable[..., List[Any]]] = []
        self.observers: List[Any] = []  # Subclasses of Observer, beside those that every process has.
        self.implied_precision_mode: Optional[str] = None  # One that a shim has set, as the vendor's code does.
        self.told_precision_modes: Set[str] = set()
        # The process-wide options of each session that offloads.
        self.offloading: "weakref.WeakKeyDictionary[Any, Dict[str, Any]]" = weakref.WeakKeyDictionary()
        findings_report.reset()

    @property
    def owns_report(self) -> bool:
        return self._owner == os.getpid()

    @property
    def measures(self) -> bool:
        """Whether training steps are counted and timed, which needs someone to read the result."""
        return bool(self.member or self.audits_all or os.environ.get("TF_ASCEND_REPORT"))

    def whole_report(self) -> Dict[str, Any]:
        """Returns the report, which under `run` covers the script's children too."""
        return self.member.whole_report() if self.member else report()

    def device_is_started(self) -> bool:
        """Returns whether an open session that offloads has run. The graph engine and HCCL live only that long."""
        if not self.offloading:
            return False
        from tf_ascend import tfcompat

        return any(session._tf_ascend.has_run and not tfcompat.is_closed(session) for session in list(self.offloading))

    def report_at_exit(self) -> None:
        if self._owner is None:
            self._owner, self._folder = os.getpid(), os.getcwd()
            atexit.register(self.write_report)

    def write_report(self) -> None:
        path = os.environ.get("TF_ASCEND_REPORT")
        self.report_at_exit()
        if self.member:
            self.member.share()
        if not (path and self.owns_report):
            return
        path = os.path.join(self._folder, path)
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            write_json(path, self.whole_report())
        except OSError as error:
            if not self._cannot_write:
                print(f"tf_ascend: cannot write the report: {error}. Check TF_ASCEND_REPORT.", file=sys.stderr)
            self._cannot_write = True


PROCESS = Process()


def report() -> Dict[str, Any]:
    """Returns the report so far: the target, the passes applied, the device graphs built and run, and the findings.

    >>> [found["code"] for found in tf_ascend.report()["findings"]]
    []

    Returns:
        A dict with the keys that docs/findings.md lists.
    """
    target = find_target()
    heading = {"backend": target.backend, "cann": target.release.name, "chip": target.chip.name}
    found = findings_report.snapshot(heading, _KNOWN_COUNTS[target.backend])
    if PROCESS.measures:
        found["training"]["steps"] = found["training"]["steps"] or 0
    return found
