"""Reading text, listing folders, and writing files so that none is ever left half done."""
import contextlib
import errno
import json
import os
import stat
import uuid
from pathlib import Path
from typing import Any, Callable, Iterator, List, NamedTuple, Optional, Tuple, Union

from tf_ascend.base.errors import UserError

PathLike = Union[str, "os.PathLike[str]"]


class Decoded(NamedTuple):
    text: str  # Without a byte order mark.
    encoding: str


def decode(data: bytes) -> Decoded:
    """Decodes what a user saved. It needs a library, so sessions, `run` and training must not call it."""
    if not data:
        return Decoded("", "utf-8")
    from bs4.dammit import UnicodeDammit  # Statistical detectors misread short GBK. This one tries a list in order.

    found = UnicodeDammit(data, user_encodings=["utf-8", "gb18030", "latin-1"])
    return Decoded(found.unicode_markup or "", found.original_encoding or "utf-8")


def read_bytes(path: PathLike, *, limit_mb: int) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(limit_mb * 2**20 + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    if len(data) > limit_mb * 2**20:
        raise UserError(f"{path} is over the limit of {limit_mb} MB for such a file. Check that it is the right one.")
    return data


def read_text(path: PathLike, *, limit_mb: int) -> str:
    """Returns a user's file as text with Unix line ends. For JSON, give `read_bytes` to `json.loads` instead."""
    return decode(read_bytes(path, limit_mb=limit_mb)).text.replace("\r\n", "\n").replace("\r", "\n")


class Entry(NamedTuple):
    name: str  # Below the root, with "/" between the parts.
    path: str  # The root as it was given, and the name.
    real: str  # With every link resolved. Two entries with one real path are the same file.


class Skipped(NamedTuple):
    name: str
    path: str
    kind: str  # "dead link", "cycle", "outside", "special" or "unreadable".
    reason: str  # Reads on from the path: "is a link to /mnt/a, which does not exist".

    def __str__(self) -> str:
        return f"{self.path} {self.reason}"


class Tree(NamedTuple):
    files: List[Entry]
    folders: List[Entry]
    skipped: List[Skipped]


def walk(root: PathLike, *, follow_outside: bool, ignore: Optional[Callable[[Entry], bool]] = None) -> Tree:
    """Lists everything below a folder, depth first and sorted by name. Links are followed.

    >>> os.makedirs("photos/cats")
    >>> [entry.name for entry in tf_ascend.storage.walk("photos", follow_outside=False).folders]
    ['cats']

    Args:
        root: The folder. It may be a link.
        follow_outside: Whether to follow a link that leaves `root`. If not, the link is in `skipped`.
        ignore: Returns True for a file or folder that the caller does not want. Such a folder is not entered.

    Returns:
        The files, the folders, and `skipped`, which the caller must show or refuse: dead links, cycles, pipes and
        devices, and what cannot be read. A folder that is deleted during the walk counts as empty.

    Raises:
        OSError: `root` itself cannot be listed.
    """
    tree = Tree([], [], [])
    top = Entry("", os.fspath(root), os.path.realpath(root))
    pending = _children(top, ())
    while pending:
        entry, item, above = pending.pop()
        if ignore and ignore(entry):
            continue
        try:
            fault = _link_fault(entry, above, follow_outside) if item.is_symlink() else None
            if fault:
                tree.skipped.append(Skipped(entry.name, entry.path, *fault))
            elif item.is_file():
                tree.files.append(entry)
            elif item.is_dir():
                pending += _children(entry, above)
                tree.folders.append(entry)
            else:
                tree.skipped.append(Skipped(entry.name, entry.path, "special", "is a pipe, a socket or a device"))
        except FileNotFoundError:
            continue  # A running job's folders come and go.
        except OSError as error:
            tree.skipped.append(Skipped(entry.name, entry.path, "unreadable", f"cannot be read: {error.strerror}"))
    return tree


def _children(folder: Entry, above: Tuple[str, ...]) -> List[Tuple[Entry, "os.DirEntry[str]", Tuple[str, ...]]]:
    """Returns a folder's entries, last name first, each with the real paths of the folders that lead to it."""
    prefix, real, above = folder.name and folder.name + "/", os.path.join(folder.real, ""), (*above, folder.real)
    with os.scandir(folder.path) as items:
        return [(Entry(prefix + item.name, item.path,
                       os.path.realpath(item) if item.is_symlink() else real + item.name), item, above)
                for item in sorted(items, key=lambda item: item.name, reverse=True)]


def _link_fault(link: Entry, above: Tuple[str, ...], follow_outside: bool) -> Optional[Tuple[str, str]]:
    try:
        os.stat(link.path)
    except OSError as error:
        if error.errno == errno.ELOOP:
            return "cycle", "is a link in a circle of links"
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            return "dead link", f"is a link to {os.readlink(link.path)}, which does not exist"
        raise
    if any(_holds(link.real, folder) for folder in above):
        return "cycle", f"is a link to {link.real}, a folder that holds the link"
    if not follow_outside and not _holds(above[0], link.real):
        return "outside", f"is a link to {link.real}, outside {above[0]}"
    return None


def _holds(folder: str, path: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a temporary name that becomes `path`, with its old mode, only if the block succeeds."""
    target = Path(os.path.realpath(path) if os.path.islink(path) else path).absolute()
    mode = target.stat().st_mode if os.path.exists(target) else None
    if mode and not stat.S_ISREG(mode):  # The rename would do away with a device or a pipe.
        raise FileExistsError(f"{os.fspath(path)} exists, and is not a plain file")
    temporary = target.with_name(f".{target.name[:40]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        if mode:
            temporary.chmod(stat.S_IMODE(mode))
        os.replace(temporary, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            temporary.unlink()
        if isinstance(error, OSError) and (error.filename == str(temporary) or (
                error.filename is None and error.errno in (errno.ENOSPC, errno.EFBIG))):
            error.filename = os.fspath(path)  # The user has never heard of the temporary name.
        raise


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode("utf-8", "backslashreplace"))


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")
