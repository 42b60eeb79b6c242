"""Finding the user's own line among the frames of a call."""
import functools
import os
import sysconfig
import traceback
from pathlib import Path
from typing import Any, Iterable, Optional

_PACKAGE = Path(os.path.realpath(__file__)).parents[1]


def current_line() -> Optional[str]:
    """Returns the `file:line` that the user's code has reached."""
    return users_line((frame.f_code.co_filename, line) for frame, line in reversed(list(traceback.walk_stack(None))))


def users_line(frames: Iterable[Any]) -> Optional[str]:
    """Returns the innermost `file:line` that is the user's, of frames given outermost first."""
    lines = [f"{filename}:{line}" for filename, line in frames if _is_users(filename)]
    return lines[-1] if lines else None


@functools.lru_cache(maxsize=None)
def is_ours(filename: str) -> bool:
    """Returns whether a file belongs to tf_ascend."""
    return _PACKAGE in Path(os.path.realpath(filename)).parents


@functools.lru_cache(maxsize=None)
def _is_users(filename: str) -> bool:
    if filename.startswith("<frozen"):
        return False
    path = Path(os.path.realpath(filename))
    if is_ours(filename):
        return "_bundled" in path.parts
    is_standard = Path(os.path.realpath(sysconfig.get_paths()["stdlib"])) in path.parents
    is_launcher = path.name == "tf-ascend"
    return not (is_standard or is_launcher or {"site-packages", "dist-packages"} & set(path.parts))
