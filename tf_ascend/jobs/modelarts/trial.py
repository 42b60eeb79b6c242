"""Plays the platform's part on this machine, so that a code folder can be tried before it is paid for."""
import contextlib
import os
import shutil
import sys
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Sequence, Set

from tf_ascend import storage
from tf_ascend.base.errors import UserError
from tf_ascend.base.files import Entry, walk, write_json
from tf_ascend.device import rank_table
from tf_ascend.jobs.assignment import RankAssignment, assign_ranks
from tf_ascend.jobs.launch import Rank, run_ranks
from tf_ascend.jobs.modelarts import claim, flags, node, outputs, sigterm
from tf_ascend.jobs.modelarts.pack import BOOT_FILE
from tf_ascend.jobs.modelarts.packages import missing_packages
from tf_ascend.storage.addresses import is_remote, join
from tf_ascend.storage.stores import store_for
from tf_ascend.target.installation import backend_name


class Trial(NamedTuple):
    code: Path
    data_url: Optional[str]
    train_url: str
    cards: int
    old_platform: bool  # It passes OBS addresses on. The new one copies both ways itself, and passes local paths.
    arguments: Sequence[str]


def try_job(trial: Trial) -> int:
    """Returns the job's status."""
    if not (trial.code / BOOT_FILE).is_file():
        raise UserError(f"{trial.code} has no boot file {BOOT_FILE}. Write one with `tf-ascend modelarts pack`.")
    data_url = trial.data_url and _absolute(flags.address("data_url", trial.data_url))
    train_url = _absolute(flags.address("train_url", trial.train_url))
    folder = node.scratch("try", train_url)
    home, status = folder / "job", 0
    with sigterm.unwinding(lambda: None), node.alone(folder / "try.lock", claim.taken(train_url)):
        _clear(home, finished=False)
        places = _assign_ranks(trial.cards, home)
        code = home / "user-job-dir" / trial.code.resolve().name
        storage.copy(trial.code, code)
        with contextlib.ExitStack() as stack:
            if not trial.old_platform and is_remote(train_url):
                stack.enter_context(outputs.kept(train_url, home / "outputs" / "train_url_0"))
                train_url = str(home / "outputs" / "train_url_0")
            stack.callback(shutil.rmtree, home / "inputs", ignore_errors=True)
            if data_url and not (trial.old_platform and is_remote(data_url)):
                data_url = _copy_input(data_url, home / "inputs" / "data_url_0")
            added = {"num_gpus": trial.cards, "task_index": 0}
            command = [os.environ.get("TF_ASCEND_PYTHON") or sys.executable, str(code / BOOT_FILE)]
            command += [f"--data_url={_as_given(data_url)}"] if data_url else []
            command += [f"--train_url={_as_given(train_url)}", *trial.arguments]
            command += [f"--{name}={value}" for name, value in added.items() if not flags.value_of(command, name)]
            env = _environment(trial, home, code)
            print(f"tf-ascend: trying {trial.code} as a job on {trial.cards} card(s), on the "
                  f"{env['TF_ASCEND_BACKEND']} back end. This is not ModelArts.", file=sys.stderr)
            lacking = missing_packages(trial.code, command[0])
            if lacking:
                print(f"tf-ascend: warning: {lacking}", file=sys.stderr)
            ranks = [_rank(assignment, command, env, home) for assignment in places]
            before = _left_behind(home, code)
            status = run_ranks(ranks, grace=sigterm.GRACE_SECONDS, show_all=True,
                               before_signal=outputs.note_interruption)
            if status:  # The last upload is to see a failure.
                with contextlib.suppress(SystemExit), stack.pop_all():
                    sys.exit(status)
        lost = sorted(_left_behind(home, code) - before)
        if lost:
            print(f"tf-ascend: warning: the job left {len(lost)} file(s) outside its output path, and the platform "
                  f"keeps none of them: {', '.join(lost[:5])}{', ...' * (len(lost) > 5)}. They are in {home} until "
                  "the next try. If they matter, have the script write them to its output.", file=sys.stderr)
        if status and lacking:
            print(f"tf-ascend: a likely cause: {lacking}", file=sys.stderr)
        print(f"tf-ascend: the job ended with status {status}. Its outputs are at {trial.train_url}", file=sys.stderr)
        if status == 0 and not lost:  # After a failure, its messages name logs in there.
            _clear(home, finished=True)
    return status


def _clear(home: Path, finished: bool) -> None:
    """Empties the job's machine, but for outputs that never reached OBS. Until it has `finished`, any may be such."""
    cache = home / "cache"
    cache.mkdir(parents=True, exist_ok=True)
    scratch = list(cache.glob("tf_ascend-*"))
    kept = [cache, *scratch, *cache.glob(f"tf_ascend-*/{node.UNSENT}-*")]
    if not finished:
        kept += [home / "outputs", *(path for path in cache.glob("tf_ascend-*/*") if not path.match("data-*"))]
    for path in [path for folder in (home, cache, *scratch) for path in folder.iterdir() if path not in kept]:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def _copy_input(url: str, folder: Path) -> str:
    """Returns the job's own copy of its input. As on the platform, the script may change that as it likes."""
    storage.copy(url, join(str(folder), ""))
    return str(folder / os.path.basename(url) if os.path.isfile(url) else folder)


def _left_behind(home: Path, code: Path) -> Set[str]:
    """Returns the files that the platform discards. Our boot file keeps those in a script's project."""
    def ignore(entry: Entry) -> bool:
        return entry.name in ("cache", "inputs", "log", "outputs") or Path(entry.path) == code / "project" or (
            entry.name.endswith("__pycache__") or os.path.islink(entry.path))

    return {file.name for file in walk(home, follow_outside=False, ignore=ignore).files}


def _absolute(url: str) -> str:
    return url if is_remote(url) else os.path.abspath(url)


def _as_given(url: str) -> str:
    """The platform ends a folder with a slash."""
    return url if store_for(url).stat(url) else join(url, "")


def _assign_ranks(cards: int, home: Path) -> List[RankAssignment]:
    """Even a job on one card is given a rank table."""
    places = assign_ranks(cards, home, device_ids=range(cards))
    if places[0].table:
        return places
    write_json(home / "rank_table.json", rank_table.invented(1).to_json())
    return [places[0]._replace(table=home / "rank_table.json")]


def _environment(trial: Trial, home: Path, code: Path) -> Dict[str, str]:
    if trial.old_platform:
        given = {"DLS_TASK_INDEX": 0, "DLS_TASK_NUMBER": 1, "DLS_APP_URL": code, "DLS_DATA_URL": trial.data_url or "",
                 "DLS_TRAIN_URL": trial.train_url, "BATCH_JOB_ID": "trial"}
    else:
        given = {"VC_TASK_INDEX": 0, "VC_WORKER_NUM": 1, "MA_NUM_HOSTS": 1, "MA_NUM_GPUS": trial.cards, "MA_HOME": home,
                 "MA_MOUNT_PATH": home, "MA_JOB_DIR": code.parent, "MA_LOG_DIR": home / "log", "MA_TASK_NAME": "worker",
                 "MA_CURRENT_IP": "127.0.0.1"}
    given["TMPDIR"] = home / "cache"  # In place of /cache: a job starts with it empty.
    given["TF_ASCEND_BACKEND"] = backend_name()  # Left alone, the boot file would insist on an NPU.
    return {"HCCL_CONNECT_TIMEOUT": "1800", **os.environ, **{name: str(value) for name, value in given.items()}}


def _rank(assignment: RankAssignment, command: Sequence[str], env: Dict[str, str], home: Path) -> Rank:
    workspace, logs = home / "workspace" / f"device{assignment.device_id}", home / "log"
    workspace.mkdir(parents=True)
    env = {**env, "ASCEND_PROCESS_LOG_PATH": str(logs / f"device{assignment.device_id}")}
    log = logs / f"proc-rank-{assignment.rank}-device-{assignment.device_id}.txt"
    return Rank(assignment, command, log, log.with_suffix(".json"), env, workspace)
