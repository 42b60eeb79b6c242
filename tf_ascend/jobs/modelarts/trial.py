"""Plays the platform's part on this machine, so that a code folder can be tried before it is paid for."""
import contextlib
import os
import shutil
import sys
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Sequence, Set

from tf_ascend import backends, storage
from tf_ascend.base.errors import UserError
from tf_ascend.base.files import write_json
from tf_ascend.device import rank_table
from tf_ascend.jobs.assignment import RankAssignment, assign_ranks
from tf_ascend.jobs.launch import Rank, run_ranks
from tf_ascend.jobs.modelarts import flags, node, outputs, sigterm
from tf_ascend.jobs.modelarts.pack import BOOT_FILE
from tf_ascend.storage.addresses import is_remote, join
from tf_ascend.storage.stores import store_for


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
    claim = node.scratch("try", train_url)
    home, status = claim / "job", 0
    with sigterm.unwinding(), node.sharing(claim, lambda: shutil.rmtree(home, ignore_errors=True)) as alone:
        if not alone:
            raise UserError(f"another job is writing to {train_url}. Wait for it, or name another --train_url.")
        (home / "cache").mkdir(parents=True)
        places = _assign_ranks(trial.cards, home)
        code = home / "user-job-dir" / trial.code.resolve().name
        storage.copy(trial.code, code)
        with contextlib.ExitStack() as stack:
            if not trial.old_platform and is_remote(train_url):
                stack.enter_context(outputs.mirrored(home / "outputs" / "train_url_0", train_url))
                train_url = str(home / "outputs" / "train_url_0")
            if not trial.old_platform and data_url and is_remote(data_url):
                storage.copy(data_url, join(str(home / "inputs" / "data_url_0"), ""))
                data_url = str(home / "inputs" / "data_url_0")
            command = [os.environ.get("TF_ASCEND_PYTHON") or sys.executable, str(code / BOOT_FILE)]
            command += [f"--data_url={_as_given(data_url)}"] if data_url else []
            command += [f"--train_url={_as_given(train_url)}", *trial.arguments]
            command += [f"--num_gpus={trial.cards}", "--task_index=0"]
            env = _environment(trial, home, code)
            print(f"tf-ascend: trying {trial.code} as a job on {trial.cards} card(s), on the "
                  f"{env['TF_ASCEND_BACKEND']} back end. This is not ModelArts.", file=sys.stderr)
            ranks = [_rank(assignment, command, env, home) for assignment in places]
            before = _files(code)
            status = run_ranks(ranks, grace=sigterm.GRACE_SECONDS, show_all=True)
        lost = sorted(_files(code) - before | _files(home / "workspace"))
        if lost:
            print(f"tf-ascend: warning: the job left {len(lost)} file(s) outside its output path, and the platform "
                  f"keeps none of them: {', '.join(lost[:5])}{', ...' * (len(lost) > 5)}. If they matter, see "
                  "--output-dir and --output-flag of `pack`.", file=sys.stderr)
        print(f"tf-ascend: the job ended with status {status}. Its outputs are at {trial.train_url}", file=sys.stderr)
        if status == 0:  # After a failure, its messages name logs in there.
            shutil.rmtree(home, ignore_errors=True)
    return status


def _files(root: Path) -> Set[str]:
    """Links to folders are not followed: they lead to the job's data and output."""
    return {os.path.relpath(os.path.join(folder, name), root)
            for folder, _, names in os.walk(root) for name in names if not name.endswith(".pyc")}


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
    given["TF_ASCEND_BACKEND"] = backends.backend_name()  # Left alone, the boot file would insist on an NPU.
    return {"HCCL_CONNECT_TIMEOUT": "1800", **os.environ, **{name: str(value) for name, value in given.items()}}


def _rank(assignment: RankAssignment, command: Sequence[str], env: Dict[str, str], home: Path) -> Rank:
    workspace, logs = home / "workspace" / f"device{assignment.device_id}", home / "log"
    workspace.mkdir(parents=True)
    env = {**env, "ASCEND_PROCESS_LOG_PATH": str(logs / f"device{assignment.device_id}")}
    log = logs / f"proc-rank-{assignment.rank}-device-{assignment.device_id}.txt"
    return Rank(assignment, command, log, log.with_suffix(".json"), env, workspace)
