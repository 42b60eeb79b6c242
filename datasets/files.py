"""Finding data in folders as people really keep them."""
import filecmp
import os
from pathlib import Path
from typing import Callable, Dict, List, Sequence, Tuple

from absl import logging

from tf_ascend import storage

SAMPLES = Path(__file__).resolve().parent / "samples"

_LITTER = (".", "__MACOSX", "@eaDir")
_LEVELS = 3  # Archives and torchvision put the data this far below the folder that people name.


class BadInput(Exception):
    """Data, flags or a checkpoint that cannot be used. The message is one line: the cause and the fix."""


def entries(folder: Path) -> List[Path]:
    """Returns what the folder holds, sorted by name, without the litter of file managers and archivers."""
    if not folder.is_dir():
        problem = "is not a folder" if folder.exists() else "does not exist"
        raise BadInput(f"{folder} {problem}. Name the folder that holds the unpacked data.")
    return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(_LITTER)]


def files_under(path: Path) -> List[str]:
    """Returns the files at any depth; `path` may itself be one. Strings are far lighter than Paths."""
    if path.is_file():
        return [str(path)]
    if not entries(path):
        return []
    tree = storage.walk(path, follow_outside=True, ignore=lambda entry: _is_litter(entry.name))
    for skipped in tree.skipped:
        if skipped.kind in ("dead link", "unreadable"):  # Any amount of the data may be behind it.
            raise BadInput(f"{skipped}. Repair or remove it.")
        logging.warning("Left out: %s.", skipped)
    return [entry.path for entry in tree.files]


def locate(folder: Path, holds_data: Callable[[Path], bool], expected: str) -> Path:
    """Returns `folder` if it holds the data, else the nearest folder below it that does."""
    level = [folder]
    for _ in range(_LEVELS + 1):
        found = list({path.resolve(): path for path in level if holds_data(path)}.values())
        if len(found) > 1:
            raise BadInput(f"{found[0]} and {found[1]} both hold data. Name one of them.")
        if found:
            return found[0]
        level = [path for parent in level for path in entries(parent) if path.is_dir() and os.access(path, os.R_OK)]
    raise BadInput(f"found no data in {folder} or {_LEVELS} levels below. Name a folder that holds {expected}.")


def without_test_files(files: Sequence[str], test_files: Sequence[str], copies: bool = False) -> List[str]:
    """Returns the training files that are not test files under another name, nor, with `copies`, equal to one."""
    def key(name: str) -> Tuple[int, ...]:
        status = os.stat(name)
        return (status.st_size,) if copies else (status.st_size, status.st_dev, status.st_ino)

    alike: Dict[Tuple[int, ...], List[str]] = {}
    for name in test_files:
        alike.setdefault(key(name), []).append(name)
    kept = [name for name in files
            if not any(filecmp.cmp(name, other, shallow=False) for other in alike.get(key(name), ()))]
    if files and not kept:
        raise BadInput(f"every training file, such as {files[0]}, is also a test file. Keep the two sets apart.")
    if len(kept) < len(files):
        logging.info("Test files left out of training: %d.", len(files) - len(kept))
    return kept


def _is_litter(name: str) -> bool:
    return name.rpartition("/")[2].startswith(_LITTER)
