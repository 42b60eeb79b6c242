"""What a boot file does: one card's training, inside a job, with its log and its status passed on."""
import contextlib
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

import tf_ascend
from tf_ascend.base.errors import UserError
from tf_ascend.diagnose.explain import explain_log
from tf_ascend.jobs import train
from tf_ascend.jobs.assignment import assign_ranks
from tf_ascend.jobs.launch import Rank, run_ranks
from tf_ascend.jobs.modelarts import flags, node, outputs, overrides, sigterm
from tf_ascend.jobs.modelarts.job import Job, running
from tf_ascend.options.run_flags import RunFlags
from tf_ascend.options.table import INPUT_FILES
from tf_ascend.storage.addresses import is_remote

_LOG_FOLDER = "job_logs"


class Paths(NamedTuple):
    """How a script is told its data and output paths: by its own flags, or by folders that it has hard-coded."""

    data_flags: Sequence[str] = ()
    output_flags: Sequence[str] = ()
    data_dirs: Sequence[str] = ()
    output_dirs: Sequence[str] = ()


def boot_model(model: str, arguments: Sequence[str] = ()) -> int:
    """Trains a shipped model: this one, unless --model names another. The job's flags win over `arguments`."""

    def start(this: Job, words: List[str]) -> int:
        name = (flags.value_of(words, "model") or model).lower()
        if name not in train.MODELS:
            raise UserError(f"--model={name} is not one of {', '.join(train.MODELS)}. Correct it.")
        kept, unknown = sort_model_flags(name, flags.without(words, ["model"]))
        for flag in unknown:
            train.refuse_if_meant(name, flag)
            _warn(f"ignoring {flag}, which {name} does not take in a job")
        kept += _in_data(this.data_path, kept) if this.data_path else []
        return _run(_rank(this, ["train", name, f"--output_path={this.output_path}", *kept]))

    return _boot(start, arguments)


def _in_data(data_path: str, words: Sequence[str]) -> List[str]:
    """The model's paths to read, with relative ones taken from the job's data, whose place nobody knows beforehand."""
    paths = {name: flags.value_of(words, name) for name in ("data_path", "eval_path", "ckpt_path")}
    paths["data_path"] = paths["data_path"] or "."
    return [f"--{name}={Path(data_path, path)}" for name, path in paths.items() if path and not is_remote(path)]


def sort_model_flags(model: str, words: Sequence[str]) -> Tuple[List[str], List[str]]:
    """The words that the model takes in a job, and each other flag with its value."""
    known = train.flag_names(model) - {"cards", "output_path"} if words else set()  # Those two are the platform's.
    kept, unknown = [], []
    for flag in flags.group(words):
        if flag.name in known or (flag.name.startswith("no") and flag.name[2:] in known):
            kept += flag.words
        else:
            unknown.append(" ".join(flag.words))
    return kept, unknown


def boot_script(script: Path, arguments: Sequence[str] = (), run: Optional[Dict[str, Any]] = None,
                start: Optional[str] = None, python_path: Sequence[str] = (), **mapping: Sequence[str]) -> int:
    """Runs a user's script from its own folder, or from the project's folder `start`.

    `run` has the fields of `RunFlags`, and `mapping` those of `Paths`. `python_path` names folders of the project.
    """
    paths, packed = Paths(**mapping), RunFlags(**(run or {}))
    home = Path(sys.argv[0]).resolve().parent  # The project is a folder beside the boot file.
    root = next((folder for folder in script.parents if folder.parent == home), script.parent)
    project = outputs.Project(root, script)
    if packed.load and (home / packed.load).is_file():
        packed = packed._replace(load=str(home / packed.load))
    packed.settings.update((key, str(home / name)) for key, name in list(packed.settings.items())
                           if key in INPUT_FILES and (home / name).is_file())
    folder = root / start if start else script.parent

    def run_script(this: Job, words: List[str]) -> int:
        run_flags, left = overrides.overridden(packed, words[len(arguments):], flags.declared(project.sources()))
        if (paths.data_flags or paths.data_dirs) and not this.data_path:
            raise UserError(f"{script.name} was packed to read its data from --data_url, which is missing. "
                            "In the console, give the algorithm an input whose parameter is named data_url.")
        for name in paths.data_dirs:
            # An archive or a bucket often holds the folder itself, not only its contents.
            data = Path(this.data_path or "")
            _link(folder / name, data / Path(name).name if (data / Path(name).name).is_dir() else data)
        folders = _output_folders(Path(this.output_path), [*paths.output_dirs, *paths.output_flags])
        for name in paths.output_dirs:
            _link(folder / name, folders[name])
        given = [f"--{name}={this.data_path}/" for name in paths.data_flags]
        given += [f"--{name}={folders[name]}/" for name in paths.output_flags]
        rank = _rank(this, ["run"], [str(root / name) for name in python_path])
        ours = overrides.placed(run_flags, this.output_path, this.data_path, rank.assignment.rank).words()
        if ours:
            print(f"tf_ascend: running {script.name} with {' '.join(ours)}", file=sys.stderr)
        kept = rank.log.with_suffix(".json")
        report = Path(os.environ.get("TF_ASCEND_REPORT") or kept)
        command = [*rank.command, *ours, os.path.relpath(script, folder), *arguments, *left, *given]
        status = _run(rank._replace(command=command, cwd=folder, report=report))
        if report != kept and report.is_file():
            with contextlib.suppress(OSError):  # The status must get through.
                shutil.copyfile(report, kept)
        if status:  # For a model, `train` does this itself.
            _explain(rank.log, status)
        return status

    return _boot(run_script, arguments, project)


def _output_folders(root: Path, names: Sequence[str]) -> Dict[str, Path]:
    """A single output is the job's own. Several get a folder each, or their files could overwrite one another."""
    if len(names) == 1:
        return {names[0]: root}
    folders = {name: root.joinpath(*(part for part in Path(name).parts if part != "..")) for name in names}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    return folders


def _boot(start: Callable[[Job, List[str]], int], arguments: Sequence[str],
          project: Optional[outputs.Project] = None) -> int:
    # So that a wrong image fails at once, and does not bill a run on the CPU.
    os.environ["TF_ASCEND_BACKEND"] = os.environ.get("TF_ASCEND_BACKEND") or "npu"
    try:
        with running(sys.argv[1:], project) as this:
            if not this.data_path:
                _warn("no --data_url was given")
            # The platform always adds these two, which must not undo what was packed.
            packed = [name for name in ("num_gpus", "task_index") if flags.value_of(arguments, name)]
            sys.exit(start(this, [*arguments, *flags.without(this.argv, packed)]))  # The last upload sees a failure.
    except SystemExit as end:
        return int(end.code or 0)
    except (UserError, OSError) as error:
        print(f"tf-ascend modelarts: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _rank(this: Job, command: Sequence[str], python_path: Sequence[str] = ()) -> Rank:
    (assignment,) = assign_ranks(None, this.output_path)
    log = Path(this.output_path, _LOG_FOLDER, f"{time.strftime('%Y%m%d-%H%M%S')}_rank{assignment.rank}.log")
    home = str(Path(tf_ascend.__file__).resolve().parent.parent)
    path = os.pathsep.join(filter(None, [*python_path, home, os.environ.get("PYTHONPATH")]))
    env = {**os.environ, "PYTHONPATH": path}
    return Rank(assignment, [sys.executable, "-m", "tf_ascend", *command], log, env=env)


def _run(rank: Rank) -> int:
    # The other half of the time is for the last upload.
    status = run_ranks([rank], grace=sigterm.GRACE_SECONDS / 2, before_signal=outputs.note_interruption)
    if status > 128 and status - 128 not in (signal.SIGINT, signal.SIGTERM):
        outputs.note_interruption(killed=True)
    return status


def _explain(log: Path, status: int) -> None:
    with contextlib.suppress(UserError, OSError):  # Whatever became of the log, the status must get through.
        text = "".join(f"{found}\n" for found in explain_log(log, status))
        sys.stderr.write(text)
        with open(log, "a", encoding="utf-8") as file:
            file.write(text)


def _link(path: Path, target: Path) -> None:
    with node.turn(node.scratch("link", str(path))):  # Every copy on the node comes here.
        if Path(os.path.realpath(path)) == target.resolve():
            return
        if path.is_symlink():
            path.unlink()
        elif path.exists():
            raise UserError(f"{path} should lead to {target}, but the code folder has its own. Remove it there.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target, target_is_directory=True)


def _warn(message: str) -> None:
    print(f"tf_ascend: warning: {message}.", file=sys.stderr)
