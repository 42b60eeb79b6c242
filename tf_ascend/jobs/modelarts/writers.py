"""Which files are being written right now."""
import contextlib
import os
import stat
from pathlib import Path
from typing import Optional, Set


def open_for_writing(root: Path) -> Optional[Set[str]]:
    """Returns the files below `root` that a process has open for writing, or None where the system does not tell."""
    if not os.path.isdir("/proc/self/fd"):
        return None
    top, names = os.path.join(os.path.realpath(root), ""), set()
    for process in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):  # It has ended, or is another user's.
            for number in os.listdir(f"/proc/{process}/fd"):
                with contextlib.suppress(OSError):
                    link = f"/proc/{process}/fd/{number}"
                    path = os.readlink(link)
                    if path.startswith(top) and os.lstat(link).st_mode & stat.S_IWUSR:
                        names.add(path[len(top):])
    return names
