"""A job's command line, most of whose flags belong to someone else."""
import os
import re
from pathlib import Path
from typing import Container, Iterable, List, NamedTuple, Optional, Sequence, Set, Tuple

from tf_ascend.base.errors import UserError
from tf_ascend.storage import addresses

# The platform adds these unasked, with values of these forms.
_PLATFORM_FLAGS = {"num_gpus": r"\d*", "task_index": r"\d*", "job_name": r"(ps|worker|chief)?", "ps_hosts": r".*",
                   "worker_hosts": r".*", "init_method": r"(\w+://.*)?"}
_DECLARED = re.compile(rb"""(?:["']--?|DEFINE_\w+\(\s*(?:\w+\s*=\s*)?["'])([\w-]+)["']""")


class Flag(NamedTuple):
    name: str  # With underscores. Empty for words that come before any flag.
    words: List[str]


def group(words: Sequence[str]) -> List[Flag]:
    """Each flag, with the words that follow it up to the next."""
    flags = [Flag("", [])]
    for word in words:
        named = re.match(r"--?([^\W\d][\w.-]*)(=|$)", word)
        if named:
            flags.append(Flag(named[1].replace("-", "_"), []))
        flags[-1].words.append(word)
    return [flag for flag in flags if flag.words]


def without(words: Sequence[str], names: Container[str]) -> List[str]:
    """The command line less these flags, each of which takes one value."""
    return [word for flag in group(words) for word in (_value(flag)[1] if flag.name in names else flag.words)]


def declared(sources: Iterable[Path]) -> Set[str]:
    """Returns the flags that these Python files define, with argparse, absl or their like."""
    return {name.decode().replace("-", "_") for path in sources if path.is_file()
            for name in _DECLARED.findall(path.read_bytes())}


def without_platform(words: Sequence[str], own: Container[str] = ()) -> List[str]:
    """Returns the command line less what the platform has added. A flag that is the script's `own` stays."""
    def is_added(flag: Flag) -> bool:
        value = _value(flag)[0]
        if flag.name in own:  # Each copy has one card, so the job's count would mislead the script.
            return flag.name == "num_gpus" and value == os.environ.get("RANK_SIZE") != "1"
        return flag.name in _PLATFORM_FLAGS and bool(re.fullmatch(_PLATFORM_FLAGS[flag.name], value))

    return [word for flag in group(words) for word in (_value(flag)[1] if is_added(flag) else flag.words)]


def value_of(words: Sequence[str], name: str) -> Optional[str]:
    values = [_value(flag)[0] for flag in group(words) if flag.name == name]
    return values[-1] or None if values else None


def _value(flag: Flag) -> Tuple[str, List[str]]:
    """The flag's value, and the words left over."""
    first, *rest = flag.words
    return (first.partition("=")[2], rest) if "=" in first else ("".join(rest[:1]), rest[1:])


def address(name: str, value: str) -> str:
    """The value of --data_url or --train_url, checked."""
    url = addresses.parse(value)
    if addresses.looks_like_console_path(url):
        raise UserError(f"--{name}={value} is no path on this machine. {addresses.console_hint(url)}")
    return url
