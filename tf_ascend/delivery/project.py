"""Finding how far a script's project reaches."""
import os
import re
import tempfile
from pathlib import Path
from typing import Iterator, List, Optional, Sequence, Tuple

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import read_bytes
from tf_ascend.jobs.workspace import Workspace, absolute, split_path

_QUOTED = re.compile(rb"""["']((?:\.\.?/)*)([\w.-]*)([/"'])""")
_IMPORT = re.compile(rb"(?m)^\s*(?:from|import) +(\w+)")


def locate(script: Path, arguments: Sequence[str], project: Optional[Path]) -> Tuple[Workspace, List[str]]:
    """Returns the project, and the command as it reads from the folder where the script starts.

    Without `project`, that is the script's folder, widened by what the script names with a relative path or imports.
    Above the working directory, only what it names is taken.
    """
    here = Path.cwd().resolve()
    if not script.is_file() or script.suffix.lower() not in (".py", ".sh"):
        raise UserError(f"{script} is no .py or .sh file. Check the path.")
    script = script.absolute().parent.resolve() / script.name
    if project and project.resolve() not in script.parents:
        raise UserError(f"{script} is not inside --project={project}. Name a folder above the script.")
    root, parts = (project.resolve(), []) if project else _reach(script, arguments, here)
    start = here if root in (here, *here.parents) else script.parent
    python_path = [path.relative_to(root).as_posix() for path in _python_path() if root in (path, *path.parents)]
    workspace = Workspace(root, start.relative_to(root).as_posix(), parts, python_path)
    words = arguments if start == here else [*map(absolute, arguments)]
    return workspace, [os.path.relpath(script, start), *map(workspace.relative, words)]


def _reach(script: Path, arguments: Sequence[str], here: Path) -> Tuple[Path, List[str]]:
    home = script.parent
    if here not in (home, *home.parents):
        here = home
    named = [path for path in _named(script, arguments, here)
             if home not in (path, *path.parents) and not _is_too_wide(_common([path, home]))]
    inner = here if any(here in (path, *path.parents) for path in named) else home
    root = _common([inner, *named])
    if root == inner or root in named:
        return root, []
    return root, sorted({path.relative_to(root).parts[0] for path in (inner, *named)})


def _named(script: Path, arguments: Sequence[str], here: Path) -> Iterator[Path]:
    """Yields what exists of the relative paths in the arguments and in the sources beside the script."""
    names = [path for _, path in map(split_path, arguments) if path and not os.path.isabs(path)]
    importable = [here, *(path for path in _python_path() if path in script.parents)]
    for source in {script, *script.parent.glob("*.py")}:
        text = read_bytes(source, limit_mb=16) if source.is_file() else b""
        names += [os.fsdecode(up + name) for up, name, end in _QUOTED.findall(text)
                  if (up or end == b"/" or b"." in name) and (up + name).strip(b"/") not in (b"", b".")
                  and (name != b".." or b"sys.path" in text)]
        for module in map(os.fsdecode, _IMPORT.findall(text)):
            if not any((script.parent / name).exists() for name in (module, f"{module}.py")):
                names += [str(folder / name) for folder in importable
                          for name in (f"{module}/__init__.py", f"{module}.py") if module != "tf_ascend"]
    for name in names:
        if os.path.exists(here / name):
            yield Path(os.path.normpath(here / name))


def _python_path() -> List[Path]:
    return [Path(name).resolve() for name in os.environ.get("PYTHONPATH", "").split(os.pathsep) if name]


def _common(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath(paths))


def _is_too_wide(folder: Path) -> bool:
    return any(folder in (wide, *wide.parents) for wide in (Path.home(), Path(tempfile.gettempdir())))
