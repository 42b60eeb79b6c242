"""`mox.file`, with MoXing's names for functions and arguments. Every path may be local or in OBS."""
import atexit
import fnmatch
import functools
import glob as local_glob
import os
import re
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import IO, Any, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from tf_ascend import storage
from tf_ascend.storage.addresses import is_remote, join
from tf_ascend.storage.folder import endpoint_folder
from tf_ascend.storage.model import MissingError, StorageError
from tf_ascend.storage.parallel import in_parallel
from tf_ascend.storage.stores import remote_store, store_for
from tf_ascend.storage.transfer import missing

MoxFileNotExistsException = MissingError
MoxFileRespException = MoxFileReadException = MoxFileNameDuplicateException = StorageError


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


class DirEntry(NamedTuple):
    name: str
    path: str
    folder: bool

    def is_dir(self) -> bool:
        return self.folder

    def is_file(self) -> bool:
        return not self.folder


def set_auth(ak: Optional[str] = None, sk: Optional[str] = None, server: Optional[str] = None,
             port: Optional[int] = None, is_secure: Optional[bool] = None, **tuning: Any) -> None:
    """The other settings are ignored, `ssl_verify` among them: certificates are always checked."""
    if endpoint_folder():
        return  # The user has asked for a folder in place of the server that the script names.
    if server and "://" not in server:
        server = f"{'http' if is_secure is False else 'https'}://{server}"
    endpoint = f"{server}:{port}" if server and port else server
    given = {"OBS_ACCESS_KEY_ID": ak, "OBS_SECRET_ACCESS_KEY": sk, "OBS_ENDPOINT": endpoint}
    os.environ.update({name: value for name, value in given.items() if value})


def copy(src_url: str, dst_url: str, client_id: Any = None) -> None:
    if stat(src_url).is_directory:
        raise StorageError(f"{src_url} is a folder, and mox.file.copy takes one file. Use mox.file.copy_parallel.")
    storage.copy(src_url, dst_url)


def copy_parallel(src_url: str, dst_url: str, file_list: Optional[Sequence[str]] = None, threads: int = 16,
                  is_processing: bool = True, use_queue: bool = False) -> None:
    if file_list is None:
        storage.copy(src_url, dst_url)
    else:
        in_parallel(lambda name: copy(join(src_url, name), join(dst_url, name)), list(file_list))


def stat(url: str) -> FileStatistics:
    url = os.fspath(url)
    entry = store_for(url).stat(url)
    if entry:
        return FileStatistics(entry.size, entry.stamp, False)
    if is_directory(url):
        return FileStatistics(0, 0, True)
    raise missing(url)


def exists(url: str) -> bool:
    return is_directory(url) or store_for(os.fspath(url)).stat(url) is not None


def is_directory(url: str) -> bool:
    return store_for(os.fspath(url)).is_folder(url)


def get_size(url: str, recursive: bool = False) -> int:
    found = stat(url)
    if found.is_directory and recursive:
        return sum(entry.size for entry in store_for(os.fspath(url)).scan(url).values())
    return found.length


def list_directory(url: str, recursive: bool = False, remove_sep: bool = True, skip_file: bool = False,
                   skip_dir: bool = False) -> List[str]:
    url = os.fspath(url)
    if not is_directory(url):
        raise missing(url)
    names = set(store_for(url).scan(url, recursive))
    names |= {name[:slash.end()] for name in names for slash in re.finditer("/", name)}
    kept = (name for name in names if not (skip_dir if name.endswith("/") else skip_file))
    return sorted(name.rstrip("/") if remove_sep else name for name in kept)


def scan_dir(url: str) -> Iterator[DirEntry]:
    for name in list_directory(url, remove_sep=False):
        yield DirEntry(name.rstrip("/"), join(os.fspath(url), name.rstrip("/")), name.endswith("/"))


def walk(url: str, topdown: bool = True, onerror: Any = None,
         followlinks: bool = False) -> Iterator[Tuple[str, List[str], List[str]]]:
    if not is_remote(os.fspath(url)):
        yield from os.walk(url, topdown, onerror, followlinks)
    elif is_directory(url):
        entries = list(scan_dir(url))
        folders = [entry.name for entry in entries if entry.is_dir()]
        yield url, folders, [entry.name for entry in entries if entry.is_file()]
        for folder in folders:
            yield from walk(join(url, folder))


def glob(url: str) -> List[str]:
    if not is_remote(url):
        return local_glob.glob(url)
    folder, _, pattern = url.rstrip("/").rpartition("/")
    if not local_glob.has_magic(url):
        return [url] if exists(url) else []
    return [join(parent, name) for parent in glob(folder) if is_directory(parent)
            for name in fnmatch.filter(list_directory(parent), pattern)]


def make_dirs(url: str) -> None:
    if is_remote(os.fspath(url)):
        remote_store(url).make_folder(url)
    else:
        os.makedirs(url, exist_ok=True)


def mk_dir(url: str) -> None:
    parent = os.path.dirname(os.fspath(url).rstrip("/")) or "."
    if not is_directory(parent):
        raise FileNotFoundError(f"there is no folder {parent}. Use mox.file.make_dirs.")
    make_dirs(url)


def remove(url: str, recursive: bool = False) -> None:
    """Like MoXing's, it does nothing to a folder without `recursive`."""
    url = os.fspath(url)
    if is_remote(url):
        store = remote_store(url)
        if store.stat(url):
            store.remove(url)
        elif recursive:
            names = list(store.scan(url))
            in_parallel(lambda name: store.remove(join(url, name)), [name for name in names if name[-1] != "/"])
            folders = [join(url, name) for name in sorted(names, reverse=True) if name[-1] == "/"]
            if url.rstrip("/").count("/") > 2:  # A bucket has no marker, and is never itself removed.
                folders.append(join(url, ""))
            for folder in folders:  # Inner ones first, for a parallel file system. A marker may lack its slash.
                store.remove(folder)
                store.remove(folder[:-1])
    elif not os.path.isdir(url):
        os.remove(url)
    elif recursive:
        shutil.rmtree(url)


def rename(src_url: str, dst_url: str) -> None:
    source, target = os.fspath(src_url), os.fspath(dst_url)
    if not is_remote(source) and not is_remote(target):
        shutil.move(source, target)
        return
    if join(target, "").replace("s3://", "obs://").startswith(join(source, "").replace("s3://", "obs://")):
        raise StorageError(f"cannot move {source} into itself. Name another place.")
    if not is_directory(source) and is_directory(target):
        raise StorageError(f"{target} is a folder. Give the file's whole new name.")
    storage.copy(source, target)
    remove(source, recursive=True)


class File:
    """Like `open`. An object is fetched when it is opened, and sent back when it is flushed or closed."""

    def __init__(self, name: str, mode: str = "r", *args: Any, **settings: Any) -> None:
        self.name = os.fspath(name)
        self._scratch = tempfile.mkdtemp() if is_remote(self.name) else None
        self._path = os.path.join(self._scratch, "object") if self._scratch else self.name
        self._unsent = "r" not in mode
        try:
            if self._scratch and ("r" in mode or ("w" not in mode and exists(name))):
                copy(name, self._path)
            self._file: IO[Any] = open(self._path, mode, *args, **settings)  # noqa: SIM115 - `close` closes it.
        except BaseException:
            self._clean_up()
            raise
        _open_files.add(self)

    def size(self) -> int:
        self._file.flush()
        return os.fstat(self._file.fileno()).st_size

    def flush(self) -> None:
        self._file.flush()
        if self._scratch and self._unsent:
            remote_store(self.name).upload(Path(self._path), self.name)
            self._unsent = False

    def close(self) -> None:
        if self._file.closed:
            return
        self._unsent = self._file.writable()  # It may have been written through its number or its buffer.
        self.flush()
        self._file.close()
        self._clean_up()

    def _clean_up(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def __enter__(self) -> "File":
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def __del__(self) -> None:
        if "_file" in vars(self):
            self.close()

    def __iter__(self) -> Iterator[Any]:
        yield from self._file

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._file, name)
        # Through `self`, so that `File(...).write(...)` is not closed before the call.
        return functools.partial(self._call, name) if callable(method) else method

    def _call(self, name: str, *args: Any) -> Any:
        self._unsent |= name in ("write", "writelines", "truncate")
        return getattr(self._file, name)(*args)


_open_files: "weakref.WeakSet[File]" = weakref.WeakSet()


@atexit.register
def _close_files() -> None:
    """Sends what a script never closed. By the time of `__del__`, Python may be unable to."""
    for file in list(_open_files):
        file.close()


def read(url: str, client_id: Any = None, binary: bool = False) -> Any:
    with File(url, "rb" if binary else "r") as file:
        return file.read()


def write(url: str, data: Any, binary: bool = False) -> None:
    with File(url, "wb" if binary else "w") as file:
        file.write(data)


def append(url: str, data: Any, binary: bool = False) -> None:
    with File(url, "ab" if binary else "a") as file:
        file.write(data)


def append_remote(src_url: str, dst_url: str) -> None:
    with File(src_url, "rb") as source, File(dst_url, "ab") as target:
        shutil.copyfileobj(source, target)


def shift(src: str, dst: str) -> None:
    from .shifting import shift_os

    if (src, dst) != ("os", "mox"):
        raise ValueError(f"tf_ascend's shim for MoXing serves only shift('os', 'mox'), not {(src, dst)}")
    shift_os()


def __getattr__(name: str) -> Any:
    raise AttributeError(f"tf_ascend's shim for MoXing lacks moxing.file.{name}")
