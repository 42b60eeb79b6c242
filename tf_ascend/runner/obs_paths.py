"""Noticing an OBS address in a function for local files that then finds nothing, and raises nothing."""
import functools
import glob
import os
from typing import Any, Callable

from tf_ascend.findings import WARNING, finding
from tf_ascend.findings.location import current_line
from tf_ascend.findings.report import record


def watch_for_obs_paths() -> None:
    """`mox.file.shift` wraps these functions in turn, so an address that it serves never gets here."""
    os.walk = _watched(os.walk, "os.walk")
    glob.iglob = _watched(glob.iglob, "glob")  # glob.glob calls it.


def _watched(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **settings: Any) -> Any:
        path = str(args[0] if args else settings.get("top", settings.get("pathname")))
        if path.startswith(("obs:/", "s3:/")):  # pathlib leaves only one slash.
            record(finding("obs-as-file", f"{name} reads only local folders, so it finds nothing in {path}.",
                           current_line(), severity=WARNING))
        return function(*args, **settings)

    return call
