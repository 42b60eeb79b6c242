"""What the dumpers of both frameworks share: their arguments, their limits and the count of steps."""
import abc
import contextlib
import os
import re
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, ContextManager, Dict, Iterator, Optional, Pattern, Tuple

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import PathLike
from tf_ascend.findings import finding
from tf_ascend.findings.report import record

if TYPE_CHECKING:
    from tf_ascend.precision.model import Step
    from tf_ascend.precision.writer import StepWriter


class _Progress:
    """How far a dump has come. It outlives the dumper, because a loop makes a new one for every step."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.steps = 0
        self.end: Optional[str] = None  # Why it takes no more steps.


_progress: Dict[Path, _Progress] = {}
_in_use = threading.Lock()


class Dumper(abc.ABC):
    """Records tensors for `tf-ascend compare` and `tf-ascend overflow`. The base class of both dumpers.

    Blocks with the same `dump_path` add steps to one file, and the first replaces an older file. A crash or a full disk
    loses only the step in progress. The first five arguments are those of Huawei's `torch.utils.dumper`.

    Args:
        enabled: False makes the block do nothing, as does choosing neither mode.
        use_dump: Record the run as it is.
        use_load: Record each op on the reference's inputs. This overwrites the model's weights.
        dump_path: An .h5 file, or a folder for a file named by the time. The default is the current folder. Give each
            rank its own.
        load_file_path: The reference, for `use_load`.
        include, exclude: Regular expressions, searched in op names. An included op's inputs are stored too.
        max_steps, max_mb: Limits of the file. Past either, the program runs on and nothing more is recorded.
    """

    framework: str

    def __init__(
        self, *, enabled: bool = True, use_dump: bool = False, use_load: bool = False,
        dump_path: Optional[PathLike] = None, load_file_path: Optional[PathLike] = None,
        include: Optional[str] = None, exclude: Optional[str] = None, max_steps: int = 10, max_mb: float = 10240,
    ) -> None:
        for name, flag in (("enabled", enabled), ("use_dump", use_dump), ("use_load", use_load)):
            if flag not in (True, False):
                raise UserError(f"{name} is {flag!r}. Give True or False.")
        self._enabled = enabled and (use_dump or use_load)
        if not self._enabled:
            return
        if use_dump and use_load:
            raise UserError("use_dump and use_load are both True. Choose one; use_load writes a dump too.")
        for name, limit in (("max_steps", max_steps), ("max_mb", max_mb)):
            if not isinstance(limit, (int, float)) or not limit > 0:
                raise UserError(f"{name} is {limit!r}. Give a number above 0.")
        self._max_steps, self._max_mb = max_steps, max_mb
        self._include, self._exclude = _pattern("include", include), _pattern("exclude", exclude)
        self._progress = _progress_of(dump_path)
        self._load_path = _checked_reference(load_file_path, self.path) if use_load else None
        if load_file_path is not None and not use_load:
            record(finding("not-replayed", "load_file_path is ignored, because use_load is False.",
                           mend="Give use_load=True in place of use_dump=True."))

    @property
    def path(self) -> Path:
        """The file that is written."""
        return self._progress.path

    def __enter__(self) -> Optional["Dumper"]:
        if not self._enabled:
            return None
        with contextlib.ExitStack() as stack:
            if not _in_use.acquire(blocking=False):
                raise UserError("a dumper is already recording. Use one at a time.")
            stack.callback(_in_use.release)
            if self._has_room():
                stack.enter_context(self._recording())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        if self._enabled:
            self._stack.__exit__(*error)

    @abc.abstractmethod
    def _recording(self) -> ContextManager[None]:
        """Hooks into the framework, which calls `_step` for each step."""

    def _includes(self, name: str) -> bool:
        return not self._excludes(name) and (self._include is None or bool(self._include.search(name)))

    def _excludes(self, name: str) -> bool:
        return self._exclude is not None and bool(self._exclude.search(name))

    def _has_room(self) -> bool:
        full = self._progress.steps >= self._max_steps
        end = f"max_steps is {self._max_steps}" if full else self._progress.end
        if end:
            record(finding("dump-limit", f"{self.path} takes no more steps, because {end}."))
        return not end

    @contextlib.contextmanager
    def _step(self, number: Optional[int] = None) -> Iterator[Tuple["StepWriter", Optional["Step"]]]:
        """The writer of the next step, or of step `number` alone, and with `use_load` the reference's step."""
        from tf_ascend.precision.writer import writing_step  # Not at the top: a disabled dumper needs no h5py.

        progress = self._progress
        append = number is None and progress.steps > 0
        number = progress.steps if number is None else number
        with self._reference(number) as (reference, is_last):
            number = reference.number if reference else number
            with writing_step(self.path, self.framework, number, append=append, limit=self._max_mb * 2**20) as writer:
                yield writer, reference
        progress.steps += 1
        if writer.full:
            record(finding("dump-incomplete", f"step {number} of {self.path} was cut short at {self._max_mb:g} MB."))
            progress.end = f"max_mb is {self._max_mb:g}"
        elif is_last:
            progress.end = "its reference has no more"

    @contextlib.contextmanager
    def _reference(self, number: int) -> Iterator[Tuple[Optional["Step"], bool]]:
        """The reference's step of that number, or its only one, and whether it is the last."""
        from tf_ascend.precision.reader import open_dump

        if self._load_path is None:
            yield None, False
            return
        with open_dump(self._load_path) as dump:
            if dump.framework != self.framework:
                raise UserError(f"{self._load_path} was written by {dump.framework}, so this {self.framework} "
                                "dumper cannot load it. Dump the reference with this dumper.")
            number = min(dump.steps) if len(dump.steps) == 1 else number
            if number not in dump.steps:
                raise UserError(f"{self._load_path} has no step {number}. Choose one of {sorted(dump.steps)}.")
            yield dump.steps[number], number == max(dump.steps)


def _pattern(name: str, expression: Optional[str]) -> Optional[Pattern[str]]:
    try:
        return None if expression is None else re.compile(expression)
    except (re.error, TypeError) as error:
        raise UserError(f"{name}={expression!r} is not a regular expression ({error}). Try 'conv1|fc'.") from None


def _progress_of(dump_path: Optional[PathLike]) -> _Progress:
    """Checks the path. Blocks that name the same one add to the same dump, for as long as its file is there."""
    given = Path(os.path.realpath(os.path.expanduser(dump_path or ".")))
    path = given / time.strftime(f"%Y%m%d_%H%M%S_{os.getpid()}.h5") if given.is_dir() else given
    if path.suffix.lower() != ".h5":
        raise UserError(f"the dump's path {dump_path} is neither a folder nor a name that ends in .h5. Give either.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise UserError(f"the dump's folder {path.parent} is missing or read-only. Create it, or choose another.")
    known = _progress.get(given)
    if known is None or (known.steps and not known.path.exists()):
        _progress[given] = _Progress(path)
    return _progress[given]


def _checked_reference(load_path: Optional[PathLike], dump_path: Path) -> Path:
    if load_path is None:
        raise UserError("use_load needs a reference. Give load_file_path, the .h5 file that use_dump wrote.")
    path = Path(load_path).expanduser().absolute()
    if not path.is_file():
        raise UserError(f"there is no reference dump {load_path}. Write it first, on the other machine.")
    if dump_path.exists() and path.samefile(dump_path):
        raise UserError(f"the dump and its reference are the same file, {load_path}. Dump to another path.")
    return path
