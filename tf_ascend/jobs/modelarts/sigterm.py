"""The platform ends a job with SIGTERM, and with SIGKILL 15 seconds later."""
import contextlib
import functools
import signal
import sys
import threading
from typing import Any, Callable, ContextManager, Iterator

GRACE_SECONDS = 15.0


def unwinding(first: Callable[[], None]) -> ContextManager[None]:
    """In this block SIGTERM calls `first` and raises SystemExit, so that clean-up runs. A script's handler stays."""
    if signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        return contextlib.nullcontext()
    return _handling(functools.partial(_leave, first))


def ignoring() -> ContextManager[None]:
    return _handling(_stay)


@contextlib.contextmanager
def _handling(handler: Callable[..., None]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, handler))
        yield


def _leave(first: Callable[[], None], *_: Any) -> None:
    signal.signal(signal.SIGTERM, _stay)  # A second one must not cut the clean-up short.
    first()
    sys.exit(128 + signal.SIGTERM)


def _stay(*_: Any) -> None:
    """Unlike SIG_IGN, this is not passed on to children."""
