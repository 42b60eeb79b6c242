"""Chooses the files of a user's project that go into a job."""
import os
import re
from pathlib import Path
from typing import Dict, NamedTuple, Optional, Sequence

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import Entry, walk
from tf_ascend.jobs.modelarts.pack import keys
from tf_ascend.jobs.modelarts.pack.folder import check_limits, is_code_folder

CACHES = re.compile(r"__pycache__|__MACOSX|\.DS_Store|.*\.pyc|.*\.egg-info")


class Selection(NamedTuple):
    files: Dict[str, Path]  # By name below the project's folder.
    left_out: Dict[str, str]  # The same names, each with a reason that reads on from it.


def select(script: Path, root: Path, excluded: Sequence[Path], included: Sequence[Path]) -> Selection:
    """Lists the project without its keys and its links to elsewhere.

    Args:
        script: The script. It is always taken, so a key in it is an error.
        root: The project's folder, resolved.
        excluded: Folders that the job gets in another way.
        included: What the user asks for. A file is taken whatever it holds. In a folder, the usual rules apply.
    """
    asked = {_name_below(root, path): path for path in included}
    chosen = Selection({}, {})
    for prefix, folder in [("", root), *((f"{name}/", root / name) for name in asked if (root / name).is_dir())]:
        chosen.left_out.pop(prefix[:-1], None)
        _add_folder(chosen, prefix, folder, excluded)
    own = script.relative_to(root).as_posix()
    for name in [own, *(name for name in asked if (root / name).is_file())]:
        chosen.left_out.pop(name, None)
        chosen.files[name] = root / name
    check_limits({name: path.stat().st_size for name, path in chosen.files.items()})  # Before they are all read.
    for name in sorted(chosen.files.keys() - asked.keys()):
        place = keys.find_key(chosen.files[name])
        if place and name == own:
            raise UserError(f"{script} seems to hold a key {place}, and the code folder is uploaded. Read the key "
                            f"from an environment variable, or pack it as it is with --include={script}")
        if place:
            del chosen.files[name]
            chosen.left_out[name] = f"seems to hold a key {place}"
    return chosen


def _name_below(root: Path, path: Path) -> str:
    """Takes a path as the shell sees it, or as `pack` prints it. Links in the project stay unresolved."""
    for full in (Path(os.path.abspath(path)), Path(os.path.abspath(root / path))):
        top = next((folder for folder in reversed(full.parents) if folder.resolve() == root), None)
        if top and (full.is_file() or full.is_dir()):
            return full.relative_to(top).as_posix()
    raise UserError(f"--include={path} is no file or folder inside {root}. Check the path, or see --project.")


def _add_folder(chosen: Selection, prefix: str, folder: Path, excluded: Sequence[Path]) -> None:
    top = folder.resolve()

    def ignore(entry: Entry) -> bool:
        path, real = Path(entry.path), Path(entry.real)
        if CACHES.fullmatch(path.name) or path in excluded:
            return True
        reason = _reason(path)
        if not reason and path.is_symlink() and top in real.parents:  # A link must not bring back what is left out.
            way = [real, *(parent for parent in real.parents if top in parent.parents)]
            if any(step in excluded or _reason(step) for step in way):
                reason = f"is a link to {real}, which is left out"
        if reason:
            chosen.left_out[prefix + entry.name] = reason
        return bool(reason)

    tree = walk(folder, follow_outside=False, ignore=ignore)
    chosen.files.update((prefix + entry.name, Path(entry.path)) for entry in tree.files)
    chosen.left_out.update((prefix + entry.name, entry.reason) for entry in tree.skipped)


def _reason(path: Path) -> Optional[str]:
    if path.name.startswith("."):
        return "is hidden"  # Such files often hold keys.
    if not os.path.isdir(path):
        return "has the name of a key file" if keys.is_key_name(path.name) else None
    if os.path.exists(path / "pyvenv.cfg") or os.path.exists(path / "conda-meta"):
        return "is a virtual environment"
    return "was written by `pack`" if is_code_folder(path) else None
