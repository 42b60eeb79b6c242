"""Running a script or module in this process, as `python` would."""
import builtins
import importlib.machinery
import importlib.util
import os
import runpy
import sys
import types
import zipfile
from typing import Any, Callable, Sequence

from tf_ascend.base.errors import UserError, VersionError


def prepare(target: str, args: Sequence[str], is_module: bool) -> Callable[[], None]:
    """Sets `sys.argv` and `sys.path`, and returns what runs the target as `__main__`."""
    sys.argv = [target, *args]
    if is_module:
        sys.path[0] = os.getcwd()
        if not target or target.startswith(".") or importlib.util.find_spec(target.partition(".")[0]) is None:
            raise UserError(f"there is no module named {target!r}. Check the name and the working directory.")
        return lambda: _run_module(target, alter_argv=True)
    if os.path.isdir(target) or zipfile.is_zipfile(target):
        sys.path[0] = target
        return lambda: _run_module("__main__", alter_argv=False)
    try:
        with open(target, "rb") as file:
            source = file.read()
    except OSError as error:
        raise UserError(f"cannot open {target}: {error.strerror}. Check the path.") from None
    sys.path[0] = os.path.dirname(os.path.realpath(target))
    return lambda: _run_source(source, target)


def execute(main: Callable[[], None]) -> None:
    """If the script raises, prints the traceback that `python` would, which starts in the script."""
    try:
        main()
    except (Exception, KeyboardInterrupt) as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") == __name__:
            frames = frames.tb_next
        if isinstance(error, VersionError):  # The script is not at fault.
            raise
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        interrupted = isinstance(error, KeyboardInterrupt) and sys.version_info >= (3, 8)
        raise SystemExit(130 if interrupted else 1) from None


def _new_main(**attributes: Any) -> types.ModuleType:
    """It stays in `sys.modules` after the script's last line, for its threads, exit handlers and pickles."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={}, **attributes)
    return main


def _run_source(source: bytes, path: str) -> None:
    main = _new_main(__file__=path, __cached__=None, __loader__=importlib.machinery.SourceFileLoader("__main__", path))
    exec(compile(source, path, "exec", dont_inherit=True), vars(main))


def _run_module(name: str, alter_argv: bool) -> None:
    _new_main()
    runpy._run_module_as_main(name, alter_argv)  # type: ignore  # What `python -m` itself calls.
