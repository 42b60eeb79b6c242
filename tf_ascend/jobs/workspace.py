"""A working copy of a user's project, so that a script's checkpoints and logs leave the project as it is."""
import glob
import os
import re
import shutil
from collections import Counter
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple, Sequence, Tuple

from tf_ascend.jobs.modelarts import flags
from tf_ascend.jobs.modelarts.pack.folder import is_code_folder

MOST_BYTES = 2 * 10**9  # To copy. Each file beyond that is linked.
RESULT_FILE = "port.json"  # Marks a folder that `port` wrote.
RESULTS_MARK = ".tf-ascend-results"  # Marks a launcher's --output_path.
_STATE_FILE = "checkpoint"  # TensorFlow's list of a folder's checkpoints.
_OUTPUT_FLAG = re.compile(r"(.*_)?(out|output|model|ckpt|checkpoint|save|log|export|summar(y|ies)|result)s?_?(dir|path|"
                          r"folder|root)?|train_?(dir|url)|work_?dir", re.IGNORECASE)


class Listing(NamedTuple):
    folders: List[Path]
    files: Dict[Path, Tuple[int, int]]  # Each with its size and the time of its last change.
    linked: List[Path]  # Links, and what is not worth a copy.
    ours: List[Path]  # Folders that tf-ascend wrote. They are no part of the project.

    def checkpoint_lists(self) -> List[Path]:
        return [path for path in self.files if path.name == _STATE_FILE]

    def data_last(self) -> List[Path]:
        """Returns the files, ending with the large ones of a common type. A script seldom overwrites those."""
        counts = Counter(path.suffix for path in self.files)
        return sorted(self.files, key=lambda path: self.files[path][0] * counts[path.suffix])


class Workspace(NamedTuple):
    root: Path  # The project's folder, resolved.
    start: str = "."  # The folder in it where the script starts.
    parts: Sequence[str] = ()  # The entries of `root` that belong to the project. Without any, all do.
    python_path: Sequence[str] = ()  # Its folders that go on PYTHONPATH.
    fresh: bool = False  # Whether to hide old checkpoints, from which the script would resume.

    def listing(self, left_out: Sequence[Path] = ()) -> Listing:
        found = Listing([self.root], {}, [], [])
        for folder in found.folders:  # It grows as it is read.
            for path in sorted(folder.iterdir()):
                if path.name == "__pycache__" or (folder == self.root and self.parts and path.name not in self.parts):
                    continue
                if path.is_symlink() or not os.access(path, os.R_OK) or not (path.is_dir() or path.is_file()):
                    found.linked.append(path)
                elif path.is_file():
                    found.files[path] = path.stat().st_size, path.stat().st_mtime_ns
                elif path in left_out or _is_ours(path):
                    found.ours.append(path)
                else:
                    (found.linked if _is_tooling(path) else found.folders).append(path)
        return found

    def copy(self, to: Path, listing: Listing) -> Path:
        """Makes the copy, and returns where the script starts. In an earlier copy, the newer of two files stays."""
        for folder in listing.folders:
            (to / folder.relative_to(self.root)).mkdir(parents=True, exist_ok=True)
        linked, size = list(listing.linked), 0
        for path in listing.data_last():
            if self.fresh and path.name == _STATE_FILE:
                continue
            size += listing.files[path][0]
            copy = to / path.relative_to(self.root)
            if size > MOST_BYTES:
                linked.append(path)
            elif not copy.exists() or copy.stat().st_mtime_ns < listing.files[path][1]:
                if os.path.lexists(copy):
                    copy.unlink()
                shutil.copy2(path, copy)
                if path.name == _STATE_FILE:  # Its paths may be absolute, and a Saver deletes the oldest of them.
                    copy.write_bytes(path.read_bytes().replace(_prefix(self.root), _prefix(to)))
        for path in linked:
            copy, real = to / path.relative_to(self.root), Path(os.path.realpath(path))
            if not os.path.lexists(copy):
                leads_inside = path.is_symlink() and self.root in (real, *real.parents)
                copy.symlink_to(to / real.relative_to(self.root) if leads_inside else real)
        return to / self.start

    def relative(self, word: str) -> str:
        """Returns an argument in which an absolute path into the project is relative to the start."""
        flag, path = split_path(word)
        real = Path(os.path.realpath(path))
        if not os.path.isabs(path) or self.root not in (real, *real.parents):
            return word
        return flag + os.path.relpath(real, self.root / self.start) + "/" * path.endswith("/")


def outside_outputs(words: Sequence[str]) -> Iterator[Tuple[str, str]]:
    """Yields the name and the absolute path of each flag that seems to give a folder for output."""
    for flag in flags.group(words):
        path = flags.value_of(flag.words, flag.name) or ""
        is_folder = os.path.isdir(path) or not glob.glob(f"{glob.escape(path)}*")  # Not a checkpoint's prefix.
        if _OUTPUT_FLAG.fullmatch(flag.name) and os.path.isabs(path) and is_folder:
            yield flag.name, path


def diverted(words: Sequence[str], scratch: Path) -> List[str]:
    """Returns the arguments with a copy in `scratch` for each outside folder of output."""
    copies = {path: scratch / "outside" / name for name, path in outside_outputs(words)}
    for path, copy in copies.items():
        copy.parent.mkdir(exist_ok=True)
        if os.path.isdir(path):
            folder = Workspace(Path(path).resolve())
            folder.copy(copy, folder.listing())
    return [flag + (str(copies[path]) + "/" * path.endswith("/") if path in copies else path)
            for flag, path in map(split_path, words)]


def split_path(word: str) -> Tuple[str, str]:
    """Returns the `--flag=` of an argument, which may be empty, and the rest."""
    flag, equals, value = word.partition("=")
    return (flag + equals, value) if word.startswith("-") else ("", word)


def absolute(word: str) -> str:
    """Returns an argument in which a path that exists from the working directory is absolute."""
    flag, path = split_path(word)
    return flag + os.path.abspath(path) + "/" * path.endswith("/") if path and os.path.exists(path) else word


def _prefix(folder: Path) -> bytes:
    """Returns the start of a path below `folder`, as protobuf's text format writes it."""
    return b'"' + b"".join(b"\\%03o" % byte if byte > 126 else bytes([byte]) for byte in os.fsencode(folder)) + b"/"


def _is_ours(folder: Path) -> bool:
    is_delivery = os.path.exists(folder / RESULT_FILE) and os.path.exists(folder / "port.html")
    return is_delivery or os.path.exists(folder / RESULTS_MARK) or is_code_folder(folder)


def _is_tooling(folder: Path) -> bool:
    names = os.listdir(folder)
    return folder.name == ".git" or "pyvenv.cfg" in names or "conda-meta" in names
