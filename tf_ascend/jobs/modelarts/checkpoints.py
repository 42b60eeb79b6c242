"""TensorFlow's checkpoints as sets of files, and the spare copy that covers one while it is replaced in OBS.

OBS replaces one object at a time, and a checkpoint is several. So a new version of NAME first goes up whole as
NAME.spare-N, and the `checkpoint` file names the spare until NAME is whole again.
"""
import os
import re
import time
from pathlib import Path
from typing import Collection, Dict, Iterable, List, Optional, Set

_PART = re.compile(r"(.*)\.(?:index|meta|data-\d{5}-of-(\d{5}))", re.DOTALL)
_SPARE = re.compile(r"(.*)\.spare-(\d+)", re.DOTALL)


def prefix(name: str) -> Optional[str]:
    """Returns the name that a file's checkpoint was saved under, or None if it cannot be part of one."""
    part = _PART.fullmatch(name)
    return part[1] if part else None


def is_state_file(name: str) -> bool:
    """Whether the file lists a folder's checkpoints: `checkpoint`, or a `latest_filename` like it."""
    return bool(re.search(r"(^|/)(\w+_)?checkpoint(_[a-z]+)?$", name))


def group(names: Iterable[str]) -> Dict[str, List[str]]:
    """Returns each checkpoint's files, with the index last. Without data, an .index or .meta is some other file."""
    found: Dict[str, List[str]] = {}
    for name in sorted(names, key=lambda name: (name.endswith(".index"), name)):
        part = _PART.fullmatch(name)
        if part:
            found.setdefault(part[1], []).append(name)
    return {key: parts for key, parts in found.items() if data_files(parts)}


def data_files(parts: Iterable[str]) -> List[str]:
    return [name for name in parts if not name.endswith((".index", ".meta"))]


def is_complete(parts: List[str]) -> bool:
    data = data_files(parts)
    return parts[-1].endswith(".index") and any(
        sum(other[-5:] == name[-5:] for other in data) == int(name[-5:]) for name in data)


def new_spare_suffix(spares: Iterable[str]) -> str:
    """Returns a suffix that sorts after those of these files, whatever the clocks of earlier nodes said."""
    return f".spare-{max([int(time.time()), *(_number(name) + 1 for name in spares)])}"


def original(name: str) -> Optional[str]:
    """Returns the checkpoint that a spare's file stands in for, or None for any other file."""
    spare = _SPARE.fullmatch(prefix(name) or "")
    return spare[1] if spare else None


def in_deletion_order(spares: Iterable[str]) -> List[str]:
    """Returns the oldest first, index before data, so that the newest spare with an index is always right."""
    return sorted(spares, key=lambda name: (_number(name), not name.endswith(".index")))


def redirected(state: bytes, prefixes: Collection[str], suffix: str) -> bytes:
    """Returns a state file that names the spares of these checkpoints."""
    names = {os.fsencode(key.rpartition("/")[2]) for key in prefixes}

    def redirect(path: "re.Match[bytes]") -> bytes:
        name = re.split(rb"[/\\]", path[1].decode("unicode_escape").encode("latin-1"))[-1]
        return b'"%s%s"' % (path[1], suffix.encode() if name in names else b"")

    return re.sub(rb'"(.*)"', redirect, state)


def recover(root: Path, names: Collection[str]) -> Set[str]:
    """Puts the newest whole spares in their checkpoints' place, removes the rest, and returns what it changed."""
    changed = set()
    spares = [name for name in names if original(name)]
    for key, parts in sorted(group(spares).items(), key=lambda item: _number(item[1][0])):
        if is_complete(parts):
            for name in parts:
                target = f"{original(name)}{name[len(key):]}"
                os.replace(root / name, root / target)
                os.utime(root / target)  # As in a save, the index is not older than its data.
                changed.add(target)
    folders = {os.path.dirname(name) for name in spares}
    for name in names:
        if original(name) and (root / name).exists():
            (root / name).unlink()
        elif is_state_file(name) and os.path.dirname(name) in folders:
            (root / name).write_bytes(re.sub(rb'\.spare-\d+"', b'"', (root / name).read_bytes()))
            changed.add(name)
    return changed


def _number(name: str) -> int:
    return int((prefix(name) or "").rpartition("-")[2])
