"""Trains a user's script under `run`, in a copy of its project, and keeps the same record as for a shipped model."""
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, Optional, Sequence

from tf_ascend.jobs import LOSSES_VARIABLE, train
from tf_ascend.jobs.launch import Rank
from tf_ascend.jobs.train_record import Record, writable
from tf_ascend.jobs.workspace import RESULTS_MARK, Workspace, diverted
from tf_ascend.options.run_flags import RunFlags

PERFORMANCE_STEPS = 100


def train_script(name: str, workspace: Workspace, command: Sequence[str], flags: RunFlags, output_path: Path, *,
                 steps: Optional[int], cards: int, performance: bool, pin: bool) -> Dict[str, Any]:
    """Returns the first rank's summary. A full run keeps its copy in `output_path`, and resumes there.

    Args:
        command: The script, relative to the workspace's start, and its arguments.
    """
    root = writable(output_path.absolute()).resolve()
    script = workspace.root / workspace.start / command[0]
    words = [*map(workspace.relative, command)]
    if steps and _takes(script, "train_steps"):  # Then it ends by itself, and saves.
        words.append(f"--train_steps={steps}")
    elif steps:
        flags = flags._replace(max_steps=steps)
    if performance:
        flags = flags._replace(max_steps=steps or PERFORMANCE_STEPS)
    if workspace.root in root.parents:
        (root / RESULTS_MARK).touch()
    with tempfile.TemporaryDirectory(prefix="tf-ascend-") as scratch:
        copy = Path(scratch, "project") if performance else root / "project"
        start = workspace.copy(copy, workspace.listing([root]))
        words = diverted(words, Path(scratch)) if performance else words
        if _takes(script, "output_path"):
            words.append(f"--output_path={root}")
        print(f"tf-ascend: {script} runs in {'a temporary copy' if performance else copy}.", file=sys.stderr)

        def rank_of(record: Record) -> Rank:
            environment = {**script_environment(workspace, copy), LOSSES_VARIABLE: str(record.losses)}
            return Rank(record.assignment, [sys.executable, "-m", "tf_ascend", "run", *flags.words(), "--", *words],
                        record.log, record.new_report, environment, start)

        return train.run_recorded(name, root, rank_of, cards=cards, performance=performance, pin=pin)


def script_environment(workspace: Workspace, copy: Path) -> Dict[str, str]:
    """Returns the environment for a script that runs in `copy`."""
    environment = train.trainer_environment()
    inherited = [os.path.abspath(name) for name in environment.get("PYTHONPATH", "").split(os.pathsep) if name]
    path = os.pathsep.join([*(str(copy / name) for name in workspace.python_path), *inherited])
    return {**environment, "PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"}


def _takes(script: Path, flag: str) -> bool:
    pattern = rf"""(["']--|DEFINE_\w+\(\s*["']){flag}["']"""
    return script.is_file() and bool(re.search(pattern.encode(), script.read_bytes()))
