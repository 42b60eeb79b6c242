"""The launcher, on scripts that need no TensorFlow."""
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from tests.cards.tables import current, saved
from tests.support import ROOT, cli, environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sends signals")

PRELUDE = """
import json, os, signal, subprocess, sys, time
from pathlib import Path
from tf_ascend import local_rank, rank, size

def announce(*pids):
    for pid in (os.getpid(), *pids):
        Path(f"{pid}.pid").touch()

def wait_for(count):
    while len(list(Path().glob("*.pid"))) < count:
        time.sleep(0.02)
"""
STUBBORN = """
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, signal.SIG_IGN)
announce(subprocess.Popen(["sleep", "300"]).pid)
"""


def arguments(folder, cards, *bodies):
    (folder / "我的 script.py").write_text(PRELUDE + "".join(map(textwrap.dedent, bodies)), encoding="utf-8")
    return ["launch", "-n", str(cards), "--log_dir=logs", "我的 script.py"]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def survivors(folder):
    def alive(pid):
        try:
            return Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    return [file.stem for file in folder.glob("*.pid") if alive(file.stem)]


def started(folder, words, pids):
    launcher = subprocess.Popen([sys.executable, "-m", "tf_ascend", *words], cwd=folder, env=environment())
    assert eventually(lambda: len(list(folder.glob("*.pid"))) == pids)
    return launcher


def test_each_rank_gets_its_place_its_cores_its_log_and_the_arguments(tmp_path):
    words = arguments(tmp_path, 2, """
        names = ["RANK_ID", "RANK_SIZE", "ASCEND_DEVICE_ID", "JOB_ID", "RANK_TABLE_FILE"]
        print(json.dumps([[os.environ[n] for n in names], sorted(os.sched_getaffinity(0)), sys.argv[1:]]), end="")
    """)
    result = cli(*words, "-n", "a b", "--log_dir=$x", cwd=tmp_path, env={"JOB_ID": "7"})
    assert result.returncode == 0, result.stderr
    logs = [(tmp_path / "logs" / f"rank_{rank}.log").read_text() for rank in range(2)]
    assert sorted(result.stdout.splitlines()) == [f"[rank {rank}] {log}" for rank, log in enumerate(logs)]
    variables, cores, argv = zip(*map(json.loads, logs))
    table = str(tmp_path / "logs" / "rank_table.json")
    assert variables == (["0", "2", "0", "7", table], ["1", "2", "1", "7", table])
    assert argv == (["-n", "a b", "--log_dir=$x"],) * 2
    ours = sorted(os.sched_getaffinity(0))
    assert cores[0] + cores[1] == (ours if len(ours) > 1 else ours * 2)


def test_a_failure_ends_even_stubborn_ranks_and_their_children_within_ten_seconds(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_ASCEND_CHIP", "A2")  # The first 910 forbids three cards.
    result = cli(*arguments(tmp_path, 3, STUBBORN, """
        wait_for(6)
        if rank() == 2:
            print(*(f"line {number}" for number in range(100)), sep="\\n")
            Path("died").touch()
            sys.exit(7)
        time.sleep(300)
    """), cwd=tmp_path)
    assert time.time() - (tmp_path / "died").stat().st_mtime < 10
    assert result.returncode == 7
    assert "rank 2 exited with status 7" in result.stderr and "rank_2.log" in result.stderr
    assert "line 99" in result.stderr and "line 10\n" not in result.stderr
    assert eventually(lambda: not survivors(tmp_path))


def test_a_rank_that_only_lost_its_peer_is_not_blamed(tmp_path):
    result = cli(*arguments(tmp_path, 2, """
        announce()
        wait_for(2)
        if rank() == 0:
            sys.exit("UnknownError: Horovod has been shut down.")
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGKILL)
    """), cwd=tmp_path)
    assert result.returncode == 137 and "rank 1 was killed by signal 9" in result.stderr


def test_a_rank_may_finish_early_and_nothing_outlives_the_job(tmp_path):
    result = cli(*arguments(tmp_path, 2, STUBBORN, "time.sleep(rank()); print('done')"), cwd=tmp_path)
    assert (result.returncode, result.stdout.count("done")) == (0, 2)
    assert eventually(lambda: not survivors(tmp_path))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_ranks_and_leaves_nothing(tmp_path, number):
    launcher = started(tmp_path, arguments(tmp_path, 2, """
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, frame: sys.exit(f"got {number}"))
        announce(subprocess.Popen(["nohup", "sleep", "300"]).pid)
        time.sleep(300)
    """), pids=4)
    launcher.send_signal(number)
    assert launcher.wait(60) == 128 + number
    assert f"got {int(number)}" in (tmp_path / "logs" / "rank_1.log").read_text()
    assert eventually(lambda: not survivors(tmp_path))


def test_a_program_behind_a_shell_script_gets_its_time_to_end(tmp_path):
    *words, script = arguments(tmp_path, 1, """
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(time.sleep(0.5) or "saved"))
        announce()
        time.sleep(300)
    """)
    (tmp_path / "job.sh").write_text(f'"{sys.executable}" "{script}"; echo never', encoding="utf-8")
    launcher = started(tmp_path, [*words, "job.sh"], pids=1)
    launcher.terminate()
    assert launcher.wait(60) == 143 and (tmp_path / "logs" / "rank_0.log").read_text() == "saved\n"


def test_ranks_die_with_a_killed_launcher(tmp_path):
    launcher = started(tmp_path, arguments(tmp_path, 2, "announce(); time.sleep(300)"), pids=2)
    launcher.kill()
    launcher.wait()
    assert eventually(lambda: not survivors(tmp_path))


def test_a_second_job_keeps_the_first_ones_log_and_shows_only_its_own(tmp_path):
    words = arguments(tmp_path, 1, "print(sys.argv[1], os.environ.get('RANK_TABLE_FILE'))")
    outputs = [cli(*words, word, cwd=tmp_path, env={"RANK_TABLE_FILE": "8p.json"}).stdout for word in "ab"]
    assert outputs == ["a None\n", "b None\n"]
    assert (tmp_path / "logs" / "rank_0.log").read_text() == "a None\nb None\n"


def test_a_failure_is_explained_from_this_jobs_output_alone(tmp_path):
    first = cli(*arguments(tmp_path, 1, "sys.exit('EL0004: Failed to allocate memory.')"), cwd=tmp_path)
    assert first.returncode == 1 and "device-out-of-memory" in first.stderr and "Fix:" in first.stderr
    second = cli(*arguments(tmp_path, 1, "sys.exit(3)"), cwd=tmp_path)
    assert second.returncode == 3 and "Fix:" not in second.stderr


def test_a_script_elsewhere_can_import_a_bare_checkout(tmp_path):
    (tmp_path / "s.py").write_text("import tf_ascend; print(tf_ascend.size())")
    result = cli("launch", "-n", "1", f"--log-dir={tmp_path}", tmp_path / "s.py", cwd=ROOT, env={"PYTHONPATH": None})
    assert result.stdout == "1\n"


def test_a_script_that_deletes_its_log_is_still_heard(tmp_path):
    body = "import shutil; print('before'); shutil.rmtree('logs'); sys.exit('after')"
    result = cli(*arguments(tmp_path, 1, body), cwd=tmp_path)
    assert result.returncode == 1 and result.stdout == (tmp_path / "logs/rank_0.log").read_text() == "before\nafter\n"


def test_a_command_can_stand_for_the_script(tmp_path):
    assert cli("launch", "-n", "2", "tf-ascend", "--version", cwd=tmp_path).stdout.count("] tf-ascend 0.") == 2
    assert "[rank 1] 1\n" in cli("launch", "-n", "2", "--", "printenv", "RANK_ID", cwd=tmp_path).stdout


@pytest.mark.parametrize("words, cause", [
    (["-n", "2"], "no script"),
    (["-n", "2", "absent.py"], "absent.py is neither"),
    (["-n", "0", "s.py"], "at least one"),
    (["-n", "88888", "s.py"], "limit of 64"),
    (["-n", "2", "--devices=1,1", "s.py"], "each card once"),
    (["-n", "2", "--devices=one", "s.py"], "not a list of device ids"),
    (["-n", "2", "--rank-table=s.py", "s.py"], "is not JSON"),
    (["-n", "3", "--rank-table=table.json", "s.py"], "gives this server 2"),
    (["-n", "1", "--log-dir=s.py/logs", "s.py"], "s.py"),
    (["-n", "1", "--log-dir=obs://bucket/logs", "s.py"], "not on this machine"),
])
def test_a_wrong_call_gets_one_line_and_starts_nothing(tmp_path, words, cause):
    (tmp_path / "s.py").write_text("open('ran', 'w')")
    saved(current({"a": [0, 1]}), tmp_path)
    result = cli("launch", *words, cwd=tmp_path)
    assert result.returncode == 2 and cause in result.stderr and result.stderr.count("\n") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["s.py", "table.json"]
