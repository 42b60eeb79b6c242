"""`run --max-steps`: ending a script from inside, whatever it catches and whichever threads it has."""
import atexit
import contextlib
import functools
import gc
import io
import multiprocessing
import os
import sys
import threading
from typing import Any, List

from tf_ascend.findings.report import TRAINING
from tf_ascend.graph.nodes import nodes_of
from tf_ascend.graph.signature import Signature
from tf_ascend.graph.state import is_training
from tf_ascend.runtime.executor import Call, Proceed
from tf_ascend.runtime.observers import Observer, Values
from tf_ascend.runtime.process import PROCESS

_SAVES = frozenset({"Save", "SaveV2", "SaveSlices"})
_SECONDS_FOR_EXIT_HANDLERS = 10  # One may wait for a thread that never ends.
_ending = threading.RLock()
_has_ended = threading.Event()


def limit_steps(limit: int) -> None:
    """Lets the script have the result of its last step, and ends the process when it would train or save again."""
    def end(*args: Any, **kwargs: Any) -> None:
        _end(f"tf_ascend: stopped by --max-steps={limit}. Nothing more was saved.")

    def end_unless_harmless(session: Any, call: Call, proceed: Proceed) -> List[Any]:
        if _trains_or_saves(Signature.of(call.feeds, call.fetches, call.targets)):
            end()
        return proceed(call)

    class StepLimit(Observer):
        def after(self, feeds: Values, values: Values) -> None:
            if (TRAINING.steps or 0) >= limit and end_unless_harmless not in PROCESS.interceptors:
                PROCESS.interceptors.append(end_unless_harmless)
                if "h5py" in sys.modules:  # Keras saves with it, and empties the old file before it asks the session.
                    sys.modules["h5py"].File.__init__ = end

    PROCESS.observers.insert(0, StepLimit)  # So it is told after the step has been counted.


@functools.lru_cache(maxsize=256)
def _trains_or_saves(signature: Signature) -> bool:
    nodes = nodes_of(signature)
    return is_training(nodes) or any(node.type in _SAVES for node in nodes)


def _end(message: str) -> None:
    """Does what Python does at exit, without unwinding: a `finally` could save, and an `except` could go on."""
    with _ending:
        if _has_ended.is_set():  # An exit handler wants to save.
            raise SystemExit
        _has_ended.set()
        try:
            print(message, file=sys.stderr)
            for worker in multiprocessing.active_children():
                worker.terminate()
            _flush_files()
            threading.Timer(_SECONDS_FOR_EXIT_HANDLERS, os._exit, [0]).start()
            atexit._run_exitfuncs()
            _flush_files()
        finally:
            sys.modules[os.name]._exit(0)  # Not `os._exit`, which would sum up once more.


def _flush_files() -> None:
    writers = [item for item in gc.get_objects() if type(item) in (io.TextIOWrapper, io.BufferedWriter)]
    for file in (sys.stdout, sys.stderr, *writers):
        with contextlib.suppress(Exception):  # It may be closed, or the script's own kind of stream.
            if file in (sys.stdout, sys.stderr) or file.writable():
                file.flush()
