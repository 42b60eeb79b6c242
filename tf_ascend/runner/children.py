"""Making the programs that a script starts load `startup/sitecustomize.py`, and noticing those that fail."""
import functools
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable, Dict, Mapping

from tf_ascend.findings.location import users_line

_STARTUP = str(Path(__file__).resolve().parent / "startup")
_PYTHONS = ("python", "python3", *(f"python3.{minor}" for minor in range(7, 12)))
# It takes itself off the PATH, since what it starts may be another wrapper, such as pyenv's, that searches again.
_WRAPPER = """#!/bin/sh
PATH=":$PATH:"; tf_ascend=:{folder}:
while [ "${{PATH#*"$tf_ascend"}}" != "$PATH" ]; do PATH="${{PATH%%"$tf_ascend"*}}:${{PATH#*"$tf_ascend"}}"; done
PATH="${{PATH#:}}"; PATH="${{PATH%:}}"
case "$PYTHONPATH" in {startup}*) ;; *) export PYTHONPATH={startup}"${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac
exec {python} "$@"
"""


def reach_children(variables: Mapping[str, str], on_failure: Callable[[str], None]) -> None:
    """Gives every child `variables`, even if the script replaces its environment.

    Args:
        on_failure: Gets the start of each command that the user's own code ran, and that failed.
    """
    def additions(env: Mapping[Any, Any]) -> Dict[str, str]:
        path = os.fsdecode(env.get("PYTHONPATH", ""))
        if not path.startswith(_STARTUP):
            path = os.pathsep.join(filter(None, [_STARTUP, path]))
        return {**{name: value for name, value in variables.items() if name not in env}, "PYTHONPATH": path}

    stock_system, stock_init = os.system, subprocess.Popen.__init__

    @functools.wraps(stock_system)
    def system(command: Any) -> int:
        os.environ.update(additions(os.environ))
        status = stock_system(command)
        if status and _is_users_call():
            on_failure(_start_of(command))
        return status

    @functools.wraps(stock_init)
    def init(self: Any, args: Any, *rest: Any, **settings: Any) -> None:
        env = settings.get("env")
        if env is None:
            os.environ.update(additions(os.environ))
        else:
            env = {os.fsdecode(name): value for name, value in env.items()}
            settings["env"] = {**env, **additions(env)}
        self._tf_ascend_is_users = _is_users_call()
        stock_init(self, args, *rest, **settings)

    def noticing(stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            status = stock(self, *args, **kwargs)
            if status and vars(self).pop("_tf_ascend_is_users", False):
                on_failure(_start_of(self.args))
            return status

        return method

    os.environ.update({**additions(os.environ), **variables})
    os.system = system
    for name, method in {"__init__": init, "wait": noticing(subprocess.Popen.wait),
                         "poll": noticing(subprocess.Popen.poll)}.items():
        setattr(subprocess.Popen, name, method)


def wrap_pythons(folder: Path) -> None:
    """Puts a wrapper before each `python` on the PATH, since shell scripts often set PYTHONPATH anew."""
    if os.name != "posix":
        return
    folder.mkdir()
    for name in _PYTHONS:
        if shutil.which(name):
            text = _WRAPPER.format(startup=shlex.quote(_STARTUP), folder=shlex.quote(str(folder)), python=name)
            (folder / name).write_bytes(os.fsencode(text))
            (folder / name).chmod(0o700)
    os.environ["PATH"] = os.pathsep.join([str(folder), *os.get_exec_path()])


def _is_users_call() -> bool:
    """Libraries try commands that may well fail, such as `git` and `gcc`."""
    frame: Any = sys._getframe(2)
    while frame and frame.f_globals.get("__name__") in ("subprocess", "os", __name__):
        frame = frame.f_back
    return bool(frame and users_line([(frame.f_code.co_filename, 0)]))


def _start_of(command: Any) -> str:
    """Returns two words, as the later ones may hold a key."""
    is_line = isinstance(command, (str, bytes, os.PathLike))
    return " ".join((os.fsdecode(command).split() if is_line else [*map(os.fsdecode, command)])[:2])
