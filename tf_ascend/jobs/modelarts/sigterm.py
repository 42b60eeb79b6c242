"""The platform ends a job with SIGTERM, and with SIGKILL 15 seconds later."""
import contextlib
import functools
import os
import signal
import sys
import threading
from typing import Any, Callable, ContextManager, Iterator

GRACE_SECONDS = 15.0


def unwinding(first: Callable[[], None]) -> ContextManager[None]:
    """In this block SIGTERM calls `first` and raises SystemExit, so that clean-up runs. A script's handler stays."""
    if signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        return contextlib.nullcontext()
    return _handling(functools.partial(_leave, first, os.getpid()))


def ignoring() -> ContextManager[None]:
    return _handling(_stay)


@contextlib.contextmanager
def _handling(handler: Callable[..., None]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, handler))
        yield


def _leave(first: Callable[[], None], process: int, *_: Any) -> None:
    signal.signal(signal.SIGTERM, _stay)  # A second one must not cut the clean-up short.
    if os.getpid() == process:  # A pool's forked workers inherit this, and get SIGTERM as a matter of course.
        first()
    sys.exit(128 + signal.SIGTERM)


def _stay(*_: Any) -> None:
    """Unlike SIG_IGN, this is not passed on to children."""
