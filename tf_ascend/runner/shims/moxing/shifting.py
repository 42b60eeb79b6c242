"""`mox.file.shift("os", "mox")`, which lets `open` and the usual file functions take OBS addresses."""
import builtins
import errno
import glob
import os
import shutil
import stat
from typing import Any, Callable, List, Tuple

from tf_ascend.storage.addresses import is_remote

from . import file

_TWINS: List[Tuple[Any, str, Callable[..., Any]]] = [
    (builtins, "open", file.File),
    (glob, "glob", file.glob),
    (os, "listdir", file.list_directory),
    (os, "makedirs", lambda url, *args, **settings: file.make_dirs(url)),
    (os, "mkdir", file.mk_dir),
    (os, "remove", file.remove),
    (os, "rename", file.rename),
    (os, "scandir", file.scan_dir),
    (os, "stat", lambda url, **settings: _status(url)),
    (os, "walk", file.walk),
    (os.path, "exists", file.exists),
    (os.path, "getsize", file.get_size),
    (os.path, "isdir", file.is_directory),
    (os.path, "isfile", lambda url: file.exists(url) and not file.stat(url).is_directory),
    (shutil, "copyfile", file.copy),
    (shutil, "copytree", file.copy_parallel),
    (shutil, "rmtree", lambda url, *args, **settings: file.remove(url, recursive=True)),
]


def shift_os() -> None:
    for module, name, twin in _TWINS:
        setattr(module, name, _either(getattr(module, name), twin))


def _status(url: str) -> os.stat_result:
    if not file.exists(url):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)
    found = file.stat(url)
    mode = stat.S_IFDIR | 0o755 if found.is_directory else stat.S_IFREG | 0o644
    return os.stat_result((mode, 0, 0, 1, 0, 0, found.length, *[found.mtime_nsec // 10**9] * 3))


def _either(local: Callable[..., Any], remote: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **settings: Any) -> Any:
        in_obs = any(isinstance(argument, str) and is_remote(argument) for argument in args[:2])
        return (remote if in_obs else local)(*args, **settings)

    return call
