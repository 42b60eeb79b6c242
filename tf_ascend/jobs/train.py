"""Trains a shipped model in one child process per card, and keeps the record."""
import contextlib
import difflib
import functools
import itertools
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, Sequence, Set

from tf_ascend.base.errors import UserError
from tf_ascend.device.usage import UsageSampler
from tf_ascend.findings import Finding
from tf_ascend.jobs.assignment import assign_ranks
from tf_ascend.jobs.launch import Rank, run_ranks
from tf_ascend.jobs.process import importing_environment
from tf_ascend.jobs.train_record import Record, closing_lines, writable
from tf_ascend.target.installation import backend_name

MODELS = ("lenet", "alexnet", "memnet")
REQUIREMENTS = {"lenet": (), "alexnet": ("Pillow",), "memnet": ("Pillow",)}  # To train, beside TensorFlow.
REFUSED = 2  # The status of a trainer that has left its reason in a file.

_OWN_FLAGS = ("output_path", "performance", "cards", "bind_core")
_PACKAGE = Path(__file__).resolve().parent.parent


def models_root() -> Path:
    """The folder that holds models/ and datasets/: inside the package in a wheel, beside it in a checkout."""
    bundled = _PACKAGE / "_bundled"
    return bundled if bundled.is_dir() else _PACKAGE.parent


def train(model: str, flags: Sequence[str], *, output_path: Optional[Path] = None, cards: Optional[int] = None,
          performance: bool = False, pin: bool = True) -> Dict[str, Any]:
    """Runs the model and returns the first rank's summary, whose `status` is the trainer's.

    With `cards=None` this process is the one rank that its environment describes. Bad input raises UserError.
    """
    environment = trainer_environment()
    root = output_path.absolute() if output_path else new_folder(Path("output"), model)
    flags = [f"--output_path={root}", f"--performance={performance}", *flags]

    def rank_of(record: Record) -> Rank:
        command = _command(record.refusal_file, model, [*flags, f"--rank_folder={record.folder.name}"])
        return Rank(record.assignment, command, record.log, record.new_report, environment)

    try:
        return run_recorded(model, root, rank_of, cards=cards, performance=performance, pin=pin)
    except UserError:
        if not output_path:
            shutil.rmtree(root, ignore_errors=True)  # Made a moment ago, and nothing was trained.
        raise


def run_recorded(name: str, root: Path, rank_of: Callable[[Record], Rank], *, cards: Optional[int], performance: bool,
                 pin: bool) -> Dict[str, Any]:
    """Runs a trainer on each card, keeps each rank's record in `root`, prints the last lines and returns a summary."""
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        records = [stack.enter_context(Record(root, assignment, name, performance).claimed())
                   for assignment in assign_ranks(cards, writable(root))]
        ranks = [*map(rank_of, records)]
        with UsageSampler() as usage:
            status = run_ranks(ranks, pin=pin and len(ranks) > 1, unblamed=[REFUSED])
        refusals = [refusal for refusal in (record.refusal() for record in records) if refusal]
        if refusals and not any(record.began_training() for record in records):
            for record in records:
                record.forget_messages()
            raise UserError(refusals[0])
        if not status and records[0].trained_nothing():
            status, refusals = 1, ["the script trained nothing. If it found a finished checkpoint, name a new folder "
                                   "for its output."]
        summaries = [record.keep(status, time.monotonic() - began, usage.summary()) for record in records]
    causes = {cause["code"]: Finding(**cause) for summary in reversed(summaries) for cause in summary["findings"]}
    for cause in refusals[:1] or list(map(str, causes.values())):
        print(f"tf-ascend train: {cause}", file=sys.stderr)
    print(*closing_lines(summaries[0]), *[usage] if usage.summary() else [], f"Results : {records[0].folder}", sep="\n")
    return summaries[0]


@functools.lru_cache()
def model_help(model: str) -> str:
    """The help on the flags that only the model knows. Asking loads TensorFlow in a child, which takes seconds."""
    with tempfile.TemporaryDirectory() as scratch:
        refusal_file = Path(scratch, "refusal")
        answer = subprocess.run(_command(refusal_file, model, ["--help"]), env=trainer_environment(),
                                stdout=subprocess.PIPE)
        if refusal_file.exists():
            raise UserError(refusal_file.read_text("utf-8", "replace"))
    return re.sub(rf"(?m)^  --({'|'.join(_OWN_FLAGS)}|rank_folder)\s*\n( {{8}}.*\n)*", "", answer.stdout.decode())


def flag_names(model: str) -> Set[str]:
    """The flags that `train MODEL` takes, spelt with underscores."""
    return {*_OWN_FLAGS, *re.findall(r"(?m)^  --(\w+)", model_help(model))}


def refuse_if_meant(model: str, flag: str) -> None:
    """Refuses a job's unknown flag, given with its value, if it is a slip of the user's rather than the platform's.

    Ignoring a misspelt --data_url would bill a run on the embedded sample.
    """
    name = re.split(r"[= ]", flag)[0].lstrip("-").replace("-", "_")
    if name in _OWN_FLAGS:
        return
    near = difflib.get_close_matches(name.lower(), ["data_url", "train_url", *flag_names(model)], 1, 0.75)
    if near or "/" in flag or "data" in name.lower():
        raise UserError(f"{model} does not take {flag}. " + (
            f"Did you mean --{near[0]}?" if near else "Name the data in --data_url, or remove the flag."))


def _command(refusal_file: Path, model: str, flags: Sequence[str]) -> List[str]:
    return [sys.executable, "-m", "tf_ascend.jobs.trainer", str(refusal_file), model, *flags]


def trainer_environment() -> Dict[str, str]:
    environment = {**importing_environment(), "PYTHONIOENCODING": "utf-8:backslashreplace"}
    # Off the NPU, TensorFlow's own log is only about missing GPUs. On it, errors stay: they name the cause.
    environment.setdefault("TF_CPP_MIN_LOG_LEVEL", "2" if backend_name() == "npu" else "3")
    return environment


def new_folder(parent: Path, name: str) -> Path:
    stem = Path(parent, f"{name}_{time.strftime('%Y%m%d_%H%M%S')}").absolute()
    writable(stem.parent)
    for number in itertools.count(1):
        folder = Path(f"{stem}_{number}") if number > 1 else stem
        try:
            folder.mkdir()
            break
        except FileExistsError:
            continue
    return folder
