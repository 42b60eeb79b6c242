"""What the copies of a boot file on one node share: scratch space, and turns at using it.

There are no marker files, only the kernel's locks. Those end with the process that holds them, so nothing that a
dead process or an earlier run left behind is ever believed or waited for.
"""
import contextlib
import hashlib
import os
import sys
import tempfile
from pathlib import Path
from typing import IO, Callable, ContextManager, Iterator

from tf_ascend.base.errors import UserError

if sys.platform != "win32":
    import fcntl

_CACHE = "/cache"  # The platform's large disk.
UNSENT = "unsent"  # The purpose of the scratch folders that hold outputs which never reached OBS.


def index() -> int:
    """Returns this node's number in its job."""
    given = os.environ.get("VC_TASK_INDEX") or os.environ.get("DLS_TASK_INDEX") or ""
    return int(given) if given.isdecimal() else 0


def scratch(purpose: str, url: str) -> Path:
    """The same folder at every start, since TensorFlow's checkpoints name their files by absolute path."""
    base = _CACHE if os.access(_CACHE, os.W_OK) else tempfile.gettempdir()
    user = os.getuid() if sys.platform != "win32" else 0
    root = Path(base, f"tf_ascend-{user}")
    root.mkdir(mode=0o700, exist_ok=True)
    if root.lstat().st_uid != user:
        raise UserError(f"the scratch folder {root} belongs to another user. Have it removed.")
    place = url.replace("s3://", "obs://", 1).rstrip("/").encode("utf-8", "surrogateescape")
    folder = root / f"{purpose}-{hashlib.sha256(place).hexdigest()[:12]}"
    folder.mkdir(exist_ok=True)
    return folder.resolve()


@contextlib.contextmanager
def turn(folder: Path) -> Iterator[None]:
    """Waits until no other process has its turn at `folder`."""
    with open(folder / "turn.lock", "a") as file:
        _lock(file, "LOCK_EX")
        try:
            yield
        finally:
            _lock(file, "LOCK_UN")  # Closing is not enough: a child forked meanwhile would keep the lock.


@contextlib.contextmanager
def alone(path: Path, refusal: UserError) -> Iterator[None]:
    """Holds the lock at `path`, or raises `refusal` if another process does."""
    with open(path, "a") as file:
        if not _lock(file, "LOCK_EX", wait=False):
            raise refusal
        try:
            yield
        finally:
            _lock(file, "LOCK_UN")


@contextlib.contextmanager
def sharing(folder: Path, prepare: Callable[[], None]) -> Iterator[Callable[[], ContextManager[bool]]]:
    """Calls `prepare` unless a living process is already using what it made.

    Yields `leaving`, a block that takes a turn at `folder`, ends this use, and tells whether it was the last.
    """
    @contextlib.contextmanager
    def leaving() -> Iterator[bool]:
        with turn(folder):
            yield unused()

    def unused() -> bool:
        found = _lock(users, "LOCK_EX", wait=False)
        _lock(users, "LOCK_UN")  # Dying in `prepare` must not look like using its result.
        return found

    with open(folder / "users.lock", "a") as users:
        with turn(folder):
            if unused():
                prepare()
            _lock(users, "LOCK_SH")
        yield leaving


def _lock(file: IO[str], kind: str, wait: bool = True) -> bool:
    if sys.platform != "win32":  # Windows only ever rehearses, with one copy.
        try:
            fcntl.flock(file, getattr(fcntl, kind) | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
    return True
