"""A local folder that stands in for OBS, with one sub-folder for each bucket."""
import contextlib
import os
import re
import urllib.request
from pathlib import Path
from typing import Dict, Optional

from tf_ascend.base.files import replacing
from tf_ascend.storage.addresses import inside, is_remote, split
from tf_ascend.storage.local import LocalStore, same_bytes
from tf_ascend.storage.model import Advance, Entry, RemoteStore, StorageError


def endpoint_folder() -> Optional[Path]:
    """Returns the folder that OBS_ENDPOINT=file:///folder names, or None for any other endpoint."""
    endpoint = os.environ.get("OBS_ENDPOINT", "").strip()
    if not endpoint.lower().startswith("file:"):
        return None
    written = re.fullmatch(r"file://(?:localhost)?(/.*)", endpoint, re.IGNORECASE)
    if not written:
        raise StorageError(f"OBS_ENDPOINT={endpoint} is not a full path. Write file:///folder, with three slashes.")
    for path in (written[1], urllib.request.url2pathname(written[1])):  # As typed, or as a URL escapes it.
        if os.path.isdir(path):
            return Path(path).resolve()
    raise StorageError(f"OBS_ENDPOINT names {written[1]}, which is not a folder. Make it, or name another.")


class FolderStore(LocalStore, RemoteStore):
    """Keeps obs://bucket/key at root/bucket/key. Without a root, it takes local paths as they are."""

    def __init__(self, root: Optional[Path] = None) -> None:
        self._root = root

    def stat(self, address: str) -> Optional[Entry]:
        return super().stat(self._path(address))

    def is_folder(self, address: str) -> bool:
        return super().is_folder(self._path(address))

    def scan(self, address: str, recursive: bool = True) -> Dict[str, Entry]:
        return super().scan(self._path(address), recursive)

    def fetch(self, address: str, entry: Entry, path: Path, advance: Advance) -> None:
        super().fetch(self._path(address), entry, path, advance)

    def put(self, path: Path, entry: Entry, address: str, advance: Advance) -> None:
        target = self._own_path(address)
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as temporary:
            super().fetch(str(path), entry, temporary, advance)

    def remove(self, address: str) -> None:
        path = self._own_path(address)
        if path.is_file():
            path.unlink()
        elif address.endswith("/"):
            with contextlib.suppress(OSError):  # As in OBS, a folder lasts while it holds anything.
                path.rmdir()

    def make_folder(self, address: str) -> None:
        self._own_path(address).mkdir(parents=True, exist_ok=True)

    def holds(self, address: str, entry: Entry, path: Path) -> bool:
        return same_bytes(self._path(address), str(path))

    def _path(self, address: str) -> str:
        if not (self._root and is_remote(address)):
            return address
        if ".." in re.split(r"[/\\]", address):
            raise StorageError(f"{address} leads out of its folder. Write it without `..`.")
        bucket, key = split(address)
        return os.path.join(self._root, bucket, key.lstrip("/"))

    def _own_path(self, address: str) -> Path:
        """Returns a path to change. Data that is linked into a bucket may be read, but is not the bucket's own."""
        if not (self._root and is_remote(address)):
            return Path(address)
        bucket, key = split(address)
        return inside((self._root / bucket).resolve(), key)
