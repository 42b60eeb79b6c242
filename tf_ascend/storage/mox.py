"""OBS through MoXing, which holds the keys inside a ModelArts job."""
import contextlib
import shutil
import tempfile
import uuid
from pathlib import Path
from typing import Any, Callable, Dict, Optional, TypeVar

from tf_ascend.storage.addresses import check_key, join
from tf_ascend.storage.local import check_unchanged
from tf_ascend.storage.model import FOLDER, Advance, Entry, RemoteStore, StorageError
from tf_ascend.storage.parallel import in_parallel
from tf_ascend.storage.retry import retry

Result = TypeVar("Result")

_SMALL_BYTES = 16 * 2**20


class MoxingStore(RemoteStore):
    """Moves one file per call and checks each: `copy_parallel` can pass over a failure in silence."""

    def __init__(self, file_module: Any) -> None:
        self._mox = file_module

    def stat(self, address: str) -> Optional[Entry]:
        return self._entry(address) if _retried(address, lambda: self._mox.exists(address)) else None

    def is_folder(self, address: str) -> bool:
        return bool(_retried(address, lambda: self._mox.is_directory(address)))

    def scan(self, address: str, recursive: bool = True) -> Dict[str, Entry]:
        if not self.is_folder(address):
            return {}
        listed = _retried(address, lambda: self._mox.list_directory(address, recursive=recursive))
        names = [name for name in listed if name.strip("/")]
        entries = in_parallel(lambda name: self._entry(join(address, name)), names)
        return {name if entry else name.rstrip("/") + "/": entry or FOLDER for name, entry in zip(names, entries)}

    def fetch(self, address: str, entry: Entry, path: Path, advance: Advance) -> None:
        self._copy(address, str(path), lambda: path.stat().st_size, entry.size)
        advance(entry.size)

    def put(self, path: Path, entry: Entry, address: str, advance: Advance) -> None:
        """MoXing cannot be stopped before it replaces an object, so it is given a copy that nobody else writes."""
        check_key(address)
        with contextlib.ExitStack() as stack:
            if entry.size <= _SMALL_BYTES:
                copy = shutil.copyfile(str(path), stack.enter_context(tempfile.TemporaryDirectory()) + "/object")
            else:  # In OBS, so that it takes no room on the disk.
                copy = f"{address}.{uuid.uuid4().hex[:8]}.tmp"
                stack.callback(self._discard, copy)
                _retried(address, lambda: self._mox.copy(str(path), copy))
            check_unchanged(path, entry)
            self._copy(copy, address, lambda: self._mox.stat(address).length, entry.size)
        advance(entry.size)

    def remove(self, address: str) -> None:
        if self.stat(address):
            _retried(address, lambda: self._mox.remove(address))

    def make_folder(self, address: str) -> None:
        _retried(address, lambda: self._mox.make_dirs(address))

    def holds(self, address: str, entry: Entry, path: Path) -> bool:
        return path.stat().st_mtime_ns == entry.stamp  # As a download leaves it. MoXing shows no checksum.

    def _discard(self, address: str) -> None:
        with contextlib.suppress(StorageError):  # Keys may be allowed to write but not to delete.
            self.remove(address)

    def _entry(self, address: str) -> Optional[Entry]:
        status = _retried(address, lambda: self._mox.stat(address))
        return None if status.is_directory else Entry(status.length, int(status.mtime_nsec))

    def _copy(self, source: str, target: str, arrived: Callable[[], int], size: int) -> None:
        def attempt() -> None:
            self._mox.copy(source, target)
            count = arrived()
            if count != size:
                raise ConnectionError(f"{count} bytes came instead of {size}")

        _retried(source, attempt)


def _retried(address: str, attempt: Callable[[], Result]) -> Result:
    try:
        return retry(attempt, lambda error: True)
    except Exception as error:  # MoXing's exceptions share no base of their own.
        raise StorageError(f"{address}: MoXing failed with {type(error).__name__}: {error}. Check the address, and "
                           "that the bucket is in the job's region.") from None
