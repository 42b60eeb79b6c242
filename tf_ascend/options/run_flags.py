"""The options of `tf-ascend run`, as one value that goes on to child processes and to packed jobs."""
import argparse
import math
import re
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple, Union

from tf_ascend.base.errors import OptionError, UserError
from tf_ascend.findings import ERROR
from tf_ascend.options import rules
from tf_ascend.options.entry import MAY_BE_AUTO
from tf_ascend.options.table import OPTIONS
from tf_ascend.target.release import target_release

# Each flag's name, with the word for its value and its help.
FLAGS = {
    "set": ("KEY=VALUE", "an option for every session"),
    "as_is": ("", "add no options: show the script's own errors"),
    "loss_scale": ("dynamic|N", "scale the loss, so that small gradients survive float16"),
    "max_steps": ("N", "end after N training steps, saving nothing more"),
    "dump": ("FILE", "record the tensors of one training step in this .h5 file"),
    "load": ("REF", "with --dump: compute that step on the numbers in this dump"),
    "dump_step": ("N", "with --dump: which training step (default: 0)"),
}
_OFF = "off"
_OUR_SWITCHES = ("allow_soft_placement", "memory_optimization")
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class RunFlags(NamedTuple):
    """Holds only what JSON can."""

    settings: Dict[str, Any] = {}
    as_is: bool = False
    loss_scale: Union[None, str, float] = None
    max_steps: Optional[int] = None
    dump: Optional[str] = None
    load: Optional[str] = None
    dump_step: Optional[int] = None

    def updated(self, given: Sequence[Tuple[str, str]]) -> "RunFlags":
        """Returns these flags after more of them, each a key of FLAGS with its text. "off" takes one back.

        Raises:
            UserError: A value is wrong, or the flags do not go together.
        """
        flags = self
        for name, text in given:
            if name == "set":
                flags = flags._replace(settings={} if text == _OFF else {**flags.settings, **_setting(text)})
            elif text == _OFF:
                names = ("dump", "load", "dump_step") if name == "dump" else (name,)
                flags = flags._replace(**{one: getattr(RunFlags(), one) for one in names})
            else:
                flags = flags._replace(**{name: _value(name, text)})
        flags._check()
        return flags

    def under(self, outer: "RunFlags") -> "RunFlags":
        """Returns the flags of a `run` that another has started. The outer one's win."""
        given = {name: value for name, value in outer._asdict().items() if value}
        flags = self._replace(**{**given, "settings": {**self.settings, **outer.settings}})
        flags._check()
        return flags

    def words(self) -> List[str]:
        """Returns the words that give these flags to `tf-ascend run`."""
        words = [f"--set={key}={value}" for key, value in self.settings.items()] + ["--as-is"] * self.as_is
        return words + [f"{_spelt(name)}={value}" for name, value in self._asdict().items()
                        if name not in ("settings", "as_is") and value is not None]

    def _check(self) -> None:
        if self.as_is and (self.settings or self.loss_scale):
            raise UserError("--as-is adds nothing to a session, so it excludes --set and --loss-scale.")
        if not self.dump and (self.load or self.dump_step is not None):
            raise UserError("--load and --dump-step need --dump FILE.")
        if self.max_steps and (self.dump_step or 0) >= self.max_steps:
            raise UserError(f"--dump-step={self.dump_step} never comes with --max-steps={self.max_steps}, since steps "
                            "count from 0. Raise --max-steps.")


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags to a command. `RunFlags().updated(args.run_flags)` then gives their value."""
    for name, (metavar, summary) in FLAGS.items():
        kind: Dict[str, Any] = {"action": "append_const", "const": (name, "true")}
        if metavar:
            kind = {"action": "append", "metavar": metavar, "type": lambda text, name=name: (name, text)}
        parser.add_argument(_spelt(name), dest="run_flags", default=[], help=summary, **kind)


def _spelt(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _value(name: str, text: str) -> Any:
    if name == "as_is":
        return _truth(_spelt(name), text or "true")
    if name == "loss_scale":
        return text if text == "dynamic" else _scale(text)
    if name in ("max_steps", "dump_step"):
        least = int(name == "max_steps")
        if not re.fullmatch("[0-9]+", text) or int(text) < least:
            raise UserError(f"{_spelt(name)} takes a whole number from {least}, not {text!r}.")
        return int(text)
    if not text:
        raise UserError(f"{_spelt(name)} takes a file's name.")
    return text


def _scale(text: str) -> float:
    try:
        scale = float(text)
    except ValueError:
        scale = math.nan
    if not 0 < scale < math.inf:
        raise UserError(f"--loss-scale takes dynamic or a number above 0, not {text!r}.")
    return scale


def _truth(name: str, text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise OptionError(f"{name} must be True or False, not {text!r}.")
    return _TRUTH[text.lower()]


def _setting(setting: str) -> Dict[str, Any]:
    """Returns `KEY=VALUE` as a checked option. The table says which type each value has."""
    key, equals, text = setting.partition("=")
    if not equals:
        raise OptionError(f"--set takes KEY=VALUE, not {setting!r}.")
    key, release = key.replace("-", "_"), target_release()
    if key in MAY_BE_AUTO and text == "auto":
        return {key: text}
    field = "b" if key in _OUR_SWITCHES else OPTIONS[key].field_in(release) if key in OPTIONS else "s"
    is_number = field == "i" and re.fullmatch("-?[0-9]+", text)
    value = _truth(key, text) if field == "b" else int(text) if is_number else text
    for found in () if key in _OUR_SWITCHES else rules.check_value(key, value, release):
        if found.severity == ERROR:
            raise OptionError(f"{found.message} {found.mend}")
    return {key: value}
