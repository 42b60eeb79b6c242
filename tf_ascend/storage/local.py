"""This machine's files."""
import filecmp
import os
import stat
from pathlib import Path
from typing import IO, Dict, Optional

from tf_ascend.base.files import PathLike, walk
from tf_ascend.storage.model import FOLDER, Advance, ChangedError, Entry, StorageError, Store

CHUNK = 2**18


def pump(source: IO[bytes], target: IO[bytes], advance: Advance) -> int:
    """Copies a stream to its end and returns the number of bytes."""
    total = 0
    for chunk in iter(lambda: source.read(CHUNK), b""):
        target.write(chunk)
        advance(len(chunk))
        total += len(chunk)
    return total


def version(path: PathLike) -> Optional[Entry]:
    """Returns a plain file's size and time of change, or None if there is no such file."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return Entry(status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def check_unchanged(path: PathLike, entry: Entry) -> None:
    if version(path) != entry:
        raise ChangedError(os.fspath(path))


def same_bytes(one: str, other: str) -> bool:
    filecmp.clear_cache()  # It goes by sizes and times, which two different files can share.
    return filecmp.cmp(one, other, shallow=False)


class LocalStore(Store):
    """Links are followed. A folder that holds anything that cannot be copied, such as a dead link, is refused."""

    def stat(self, address: str) -> Optional[Entry]:
        return version(address)

    def is_folder(self, address: str) -> bool:
        return os.path.isdir(address)

    def scan(self, address: str, recursive: bool = True) -> Dict[str, Entry]:
        if not os.path.isdir(address):
            return {}
        if not recursive:
            return {item.name + "/" * item.is_dir(): version(item) or FOLDER for item in os.scandir(address)}
        tree = walk(address, follow_outside=True)
        faults = [skipped for skipped in tree.skipped if skipped.kind != "cycle"]  # A cycle hides no file.
        if faults:
            more = f" (and {len(faults) - 1} more cannot be copied)" if faults[1:] else ""
            raise StorageError(f"{faults[0]}{more}. Fix or remove it, and copy again.")
        found = {folder.name + "/": FOLDER for folder in tree.folders}
        for file in tree.files:
            entry = version(file.path)
            if entry:
                found[file.name] = entry
        return found

    def fetch(self, address: str, entry: Entry, path: Path, advance: Advance) -> None:
        with open(address, "rb") as source, open(path, "wb") as target:
            pump(source, target, advance)
        check_unchanged(address, entry)
        path.chmod(os.stat(address).st_mode & 0o777 | stat.S_IWUSR)
