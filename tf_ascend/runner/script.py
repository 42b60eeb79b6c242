"""Running a script or module in this process, as `python` would, or a shell script as `bash` would."""
import builtins
import codecs
import importlib.machinery
import importlib.util
import os
import runpy
import shutil
import signal
import subprocess
import sys
import types
import zipfile
from typing import Any, Callable, List, Sequence

from tf_ascend.base.errors import UserError, VersionError

_LONGEST_ARGUMENT = 128_000  # In bytes, on Linux.


def prepare(target: str, args: Sequence[str], is_module: bool) -> Callable[[], None]:
    """Sets `sys.argv` and `sys.path`, and returns what runs the target as `__main__`."""
    sys.argv = [target, *args]
    if is_module:
        sys.path[0] = os.getcwd()
        if not target or target.startswith(".") or importlib.util.find_spec(target.partition(".")[0]) is None:
            raise UserError(f"there is no module named {target!r}. Check the name and the working directory.")
        return lambda: _run_module(target, alter_argv=True)
    if target.lower().endswith(".sh") and not os.path.isdir(target):
        command = _shell_command(target, args)
        return lambda: _run_command(command)
    path = os.path.join(os.getcwd(), target) if sys.version_info >= (3, 9) else target  # As `python` names it.
    if os.path.isdir(target) or zipfile.is_zipfile(target):
        sys.path[0] = path
        return lambda: _run_module("__main__", alter_argv=False)
    source = _read(target)
    sys.path[0] = os.path.dirname(os.path.realpath(target))
    return lambda: _run_source(source, path)


def execute(main: Callable[[], None]) -> None:
    """If the script raises, prints the traceback that `python` would, which starts in the script."""
    try:
        main()
    except SystemExit as error:
        if error.code:
            sys.last_value = error
        raise
    except (Exception, KeyboardInterrupt) as error:
        sys.last_value = error  # As `python` does. The summary reads it.
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") == __name__:
            frames = frames.tb_next
        if isinstance(error, VersionError):  # The script is not at fault.
            raise
        sys.last_value = error
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        interrupted = isinstance(error, KeyboardInterrupt) and sys.version_info >= (3, 8)
        raise SystemExit(130 if interrupted else 1) from None


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise UserError(f"cannot open {path}: {error.strerror}. Check the path.") from None


def _shell_command(path: str, args: Sequence[str]) -> List[str]:
    """Bash cannot read a file that was saved on Windows, so it is given the text of such a file."""
    source, bash = _read(path), shutil.which("bash")
    if not bash:
        raise UserError(f"{path} needs bash, which is not on the PATH. Install it, or run the Python script itself.")
    clean = source.replace(codecs.BOM_UTF8, b"", source.startswith(codecs.BOM_UTF8)).replace(b"\r\n", b"\n")
    if b"\0" in clean or (clean != source and (b"BASH_SOURCE" in clean or len(clean) > _LONGEST_ARGUMENT)):
        raise UserError(f"bash cannot read {path}. Save it as UTF-8 with no BOM and with Unix line endings (dos2unix).")
    return [bash, path, *args] if clean == source else [bash, "-c", os.fsdecode(clean), path, *args]


def _run_command(command: List[str]) -> None:
    child = subprocess.Popen(command)
    for number in (signal.SIGINT, signal.SIGTERM) if os.name == "posix" else ():
        signal.signal(number, lambda number, _: child.send_signal(number))
    status = child.wait()
    sys.exit(128 - status if status < 0 else status)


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
