"""Finding the files under the user's paths, and working through them on several cores."""
import concurrent.futures
import os
import signal
from pathlib import Path
from typing import Callable, Dict, List, Sequence, Set, Tuple, TypeVar

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import Entry, Skipped, walk
from tf_ascend.findings import Finding, finding
from tf_ascend.migrate.reading.source import read_neighbour

Result = TypeVar("Result")

_SUFFIXES = (".py", ".ipynb")
_FOREIGN_FOLDERS = {"__pycache__", "node_modules", "site-packages", "dist-packages", "venv"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta", "bin/activate_this.py")
_FILES_PER_WORKER = 32  # Fewer do not repay the start of a process.
_MAX_WORKERS = 4  # Bounds the memory.


def find_files(paths: Sequence[str]) -> Tuple[List[Path], List[Finding]]:
    """Returns each file once, in a fixed order, and a warning for each link or folder that may hide more."""
    found: Dict[str, Path] = {}
    skipped: List[Skipped] = []
    for path in map(Path, paths):
        if not os.path.lexists(path):
            raise UserError(f"{path} does not exist. Give .py files, notebooks, or folders that hold them.")
        if os.path.isdir(path):
            tree = walk(path, follow_outside=False, ignore=_is_foreign)
            skipped += tree.skipped
            top = os.path.realpath(path)
            for entry in sorted(tree.files, key=lambda entry: entry.real != os.path.join(top, entry.name)):
                found.setdefault(entry.real, Path(entry.path))  # Under its own name rather than a link's.
        else:
            found.setdefault(os.path.realpath(path), path)
    roots = {Path(os.path.realpath(path)) for path in paths}
    unseen = [item for item in skipped if not _is_seen_anyway(item, roots)]
    if not found:
        hint = f" {unseen[0]}." if unseen else ""
        raise UserError(f"there is no .py file or notebook in {', '.join(paths)}.{hint} Hidden folders and virtual "
                        "environments are read only if you name them.")
    return list(found.values()), [
        finding("file-skipped", f"Skipped, because it {item.reason}.", f"{Path(item.path)}:1",
                mend="If it holds source, give the command its real path.") for item in unseen]


def map_files(work: Callable[[Path], Result], files: Sequence[Path]) -> List[Result]:
    read_neighbour.cache_clear()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, _MAX_WORKERS, len(files) // _FILES_PER_WORKER)
    if workers < 2:
        return [work(file) for file in files]
    try:
        with concurrent.futures.ProcessPoolExecutor(workers, initializer=_leave_interrupts_to_parent) as pool:
            return list(pool.map(work, files, chunksize=8))
    except concurrent.futures.BrokenExecutor:
        raise UserError("a worker was killed, most likely for lack of memory. No file was changed.") from None


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _is_seen_anyway(item: Skipped, roots: Set[Path]) -> bool:
    real = Path(os.path.realpath(item.path))
    return item.kind in ("cycle", "outside") and os.path.exists(real) and not roots.isdisjoint([real, *real.parents])


def _is_foreign(entry: Entry) -> bool:
    name = os.path.basename(entry.path)
    if os.path.isdir(entry.path):
        return name.startswith(".") or name in _FOREIGN_FOLDERS or any(
            os.path.exists(os.path.join(entry.path, mark)) for mark in _ENVIRONMENT_MARKS)
    return not name.lower().endswith(_SUFFIXES) and (os.path.exists(entry.path) or "." in name)  # A dead link to data.
