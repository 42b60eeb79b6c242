"""What reaches --train_url while a job writes, fails or meets another job."""
import contextlib
import os
import re
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

from tests import support
from tests.modelarts.processes import hurried_boot, started, wait_for
from tests.storage.servers import answer
from tests.storage.trees import read_tree, write_tree
from tf_ascend import modelarts, storage
from tf_ascend.base.errors import UserError
from tf_ascend.cli import main

pytestmark = [pytest.mark.usefixtures("hurried"), pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")]
URL = ["--train_url=obs://bucket/out"]
DATA, INDEX = ".data-00000-of-00001", ".index"


@contextlib.contextmanager
def output(words=URL):
    with modelarts.job(words) as job:
        yield Path(job.output_path)


@pytest.fixture
def obs(folder_obs):
    return folder_obs / "out"


def saved(name, mark):
    """A checkpoint's files, in the order in which TensorFlow writes them."""
    return {name + DATA: mark, name + INDEX: mark, "checkpoint": b'model_checkpoint_path: "%s"\n' % name.encode()}


def outputs_in(files):
    return {name: data for name, data in files.items() if ".tf_ascend_claims/" not in name}


def rounds(folder, obs):
    """Waits until whole rounds of uploads have passed."""
    for _ in range(3):
        mark = str(time.time())
        write_tree(folder, {"tick.json": mark})
        wait_for(lambda mark=mark: (obs / "tick.json").exists() and (obs / "tick.json").read_text() == mark)


@pytest.mark.parametrize("earlier", [None, b"AAAA"])
def test_a_file_is_uploaded_only_when_it_is_closed(obs, earlier):
    write_tree(obs, {"best.h5": earlier} if earlier else {})
    with output() as folder, open(folder / "best.h5", "wb", 0) as file:
        file.write(b"BBBBBB")
        rounds(folder, obs)
        assert [path.read_bytes() for path in obs.glob("best*")] == [earlier] * bool(earlier)
        file.close()
        wait_for(lambda: [path.read_bytes() for path in obs.glob("best*")] == [b"BBBBBB"])


def test_an_open_log_goes_up_as_it_grows_but_replaces_no_other(obs):
    write_tree(obs, {"train.log": b"1", "table.csv": b"old"})
    with output() as folder, open(folder / "train.log", "ab", 0) as log, open(folder / "table.csv", "wb", 0) as table:
        table.write(b"half of the new")
        for whole in (b"12", b"123"):
            log.write(whole[-1:])
            wait_for(lambda whole=whole: (obs / "train.log").read_bytes() == whole)
        assert (obs / "table.csv").read_bytes() == b"old"
    assert (obs / "table.csv").read_bytes() == b"half of the new"


def test_a_save_that_fails_replaces_nothing(obs):
    write_tree(obs, {"best.h5": b"AAAA", "summary.json": b"long", **saved("m", b"1")})
    with pytest.raises(OSError, match="disk"), output() as folder:
        write_tree(folder, {"best.h5": b"BB", "summary.json": b"{}", "m" + DATA: b"2"})
        raise OSError("the disk is full")
    assert read_tree(obs) == {"best.h5": b"AAAA", "best.h5.partial": b"BB", "summary.json": b"{}", **saved("m", b"1")}


@pytest.mark.parametrize("victim, number", [("boot file", signal.SIGTERM), ("trainer", signal.SIGKILL)])
def test_a_save_that_a_signal_cuts_short_is_kept_apart(obs, tmp_path, victim, number):
    script = write_tree(tmp_path / "mine", {"train.py": """
import os, sys, time
with open("out/epoch2.h5", "wb", 0) as file:
    file.write(b"half")
    os.symlink(str(os.getpid()), sys.argv[1])
    while True:
        os.utime("out/epoch2.h5")
        time.sleep(0.05)
"""}) / "train.py"
    assert main(["modelarts", "pack", str(script), f"--out={tmp_path}/code", "--output-dir=out"]) == 0
    with started(tmp_path / "code/train_npu.py", tmp_path / "pid", *URL, env={"TF_ASCEND_BACKEND": "plain"}) as job:
        wait_for((tmp_path / "pid").is_symlink, job)
        os.kill(job.pid if victim == "boot file" else int(os.readlink(tmp_path / "pid")), number)
        assert job.wait(300) == 128 + number
    assert [path.name for path in obs.glob("epoch2*")] == ["epoch2.h5.partial"]


def test_a_pool_that_ends_its_workers_cuts_no_save_short(obs):
    done = support.python("-c", """
import multiprocessing, time
from tf_ascend import modelarts
with modelarts.job() as job, open(job.output_path + "/w.bin", "wb") as file:
    worker = multiprocessing.Process(target=time.sleep, args=(300,))
    worker.start()
    time.sleep(0.1)
    worker.terminate()
    worker.join()
    file.write(b"whole")
""", *URL)
    assert (done.returncode, read_tree(obs)) == (0, {"w.bin": b"whole"})


@pytest.mark.parametrize("names", [["m-1", "m-2", "m-3"], ["model.ckpt"] * 3], ids=["numbered", "one name"])
def test_before_each_request_obs_holds_a_checkpoint_that_loads(bucket, relay, tmp_path, monkeypatch, names):
    states = []

    def look(line):
        if line.startswith(("PUT", "DELETE")) and "claims" not in line:
            states.append(outputs_in(bucket.contents("out/")))

    relay.fault = look
    with output([f"--train_url={bucket.url}/out"]) as folder:
        for step, name in enumerate(names):
            files = saved(name, b"%d" % step)
            write_tree(folder, files)
            for old in {path.name for path in folder.iterdir()} - set(files):  # As the Saver drops old checkpoints.
                (folder / old).unlink()
            wait_for(lambda files=files: outputs_in(bucket.contents("out/")) == files)
    states = [state for state in states if "checkpoint" in state]
    assert len(states) >= 10
    monkeypatch.setenv("OBS_ENDPOINT", f"file://{tmp_path}")
    for number, state in enumerate(states):
        named = re.search('"(.*)"', state["checkpoint"].decode())[1]
        assert state[named + DATA] == state[named + INDEX]
        obs = write_tree(tmp_path / "bucket" / str(number), state)
        with output([f"--train_url=obs://bucket/{number}"]) as folder:  # A restart, which also tidies OBS.
            restored = read_tree(folder)
        for files in (restored, read_tree(obs)):
            name = re.search('"(.*)"', files["checkpoint"].decode())[1]
            assert files[name + DATA] == files[name + INDEX] >= state[named + DATA]
            assert name in names and not any("spare" in file for file in files)


def test_an_earlier_jobs_files_are_never_deleted(obs):
    earlier = {f"run/{name}": data for name, data in {**saved("m-9000", b"1"), "vectors.index": b"v"}.items()}
    write_tree(obs, earlier)
    with output() as folder:
        shutil.rmtree(folder / "run")
        rounds(folder, obs)
        write_tree(folder / "run", saved("m-1", b"2"))
    assert set(read_tree(obs)) == {*earlier, f"run/m-1{DATA}", f"run/m-1{INDEX}", "tick.json"}


def test_uploads_need_no_room_on_the_disk(obs, monkeypatch):
    files = {"weights.bin": bytes(2**21), **saved("m", bytes(2**21))}
    monkeypatch.setattr("shutil.disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=0))
    monkeypatch.setattr("shutil.copyfile", None)
    with output() as folder:
        write_tree(folder, files)
    assert read_tree(obs) == files


def test_links_bring_in_nothing_from_outside_and_survive_a_restart(obs, tmp_path, capsys):
    private = write_tree(tmp_path / "data", {"patient.txt": b"private"})
    for _ in range(2):
        with output() as folder:
            write_tree(folder, {"run1/w.bin": b"w"})
            for name, target in {"latest": "run1", "data": private, "one": private / "patient.txt"}.items():
                (folder / name).symlink_to(target)
        assert read_tree(obs) == {"run1/w.bin": b"w"}
        assert "not kept in obs://bucket/out: data, latest, one" in capsys.readouterr().err


def test_a_name_that_obs_cannot_store_is_escaped(obs):
    with output() as folder:
        write_tree(folder, {os.fsdecode("中".encode("gbk")): b"gbk", "中": b"utf-8"})
    assert read_tree(obs) == {"%D6%D0": b"gbk", "中": b"utf-8"}


def test_a_failed_upload_is_tried_again_and_a_failed_last_one_fails_the_job(bucket, relay, capsys):
    def refuse(line):
        return answer("403 Forbidden") if line.startswith("PUT") else None

    words = [f"--train_url={bucket.url}/out"]
    with pytest.raises(UserError, match="not uploaded") as caught, output(words) as folder:
        relay.fault = refuse
        write_tree(folder, {"a": b"a"})
        wait_for(lambda: "will be tried again" in capsys.readouterr().err)
        relay.fault = lambda line: None
        wait_for(lambda: bucket.get("out/a") == b"a")
        relay.fault = refuse
        write_tree(folder, {"b": b"b"})
        raise SystemExit(0)
    with pytest.raises(UserError, match="HTTP 403"), output(words):
        pytest.fail("a job that can save nothing must not begin")
    relay.fault = lambda line: None
    with output(words):
        pass
    storage.copy(*re.search("kept in (.*) until .* to (.*)", str(caught.value)).groups())
    assert bucket.contents("out/") == {"a": b"a", "b": b"b"}


def test_what_a_killed_run_did_not_upload_is_kept_apart(obs, capsys):
    support.python("-c", """
import os
from tf_ascend import modelarts
with modelarts.job() as job:
    open(job.output_path + "/w.bin", "w").write("half")
    os._exit(1)
""", *URL)
    with output() as folder:
        assert read_tree(folder) == {}
    assert read_tree(Path(re.search("kept in (.*) until", capsys.readouterr().err)[1])) == {"w.bin": b"half"}


@pytest.fixture
def rival(folder_obs, tmp_path):
    """Starts a job on another node, which writes a file and then waits."""
    script = write_tree(tmp_path / "mine", {"train.py": "import time\nopen('out/w', 'w').close()\ntime.sleep(300)"})
    assert main(["modelarts", "pack", f"{script}/train.py", f"--out={tmp_path}/code", "--output-dir=out"]) == 0
    (tmp_path / "node").mkdir()
    with started(*hurried_boot(tmp_path / "code"), *URL,
                 env={"TMPDIR": tmp_path / "node", "TF_ASCEND_BACKEND": "plain"}) as job:
        wait_for((folder_obs / "out/w").exists, job)
        yield job


def test_a_second_job_is_refused_until_the_first_is_dead(obs, rival, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("tf_ascend.jobs.modelarts.claim._EXPIRY_SECONDS", 60)
        with pytest.raises(UserError, match="another job is writing"), output():
            pass
        patch.setenv("VC_TASK_INDEX", "1")  # Another node of the same job.
        with output():
            pass
    rival.kill()
    with output() as folder:
        assert (folder / "w").exists()
    assert not (obs / ".tf_ascend_claims").exists()


def test_a_second_job_on_the_same_node_is_refused(obs):
    with output(), pytest.raises(UserError, match="another job is writing"), output():
        pass


def test_of_two_jobs_that_start_together_one_runs(obs, tmp_path):
    from tf_ascend.jobs.modelarts.claim import Claim

    together, winners = threading.Barrier(2), []

    def start(name):
        claim = Claim("obs://bucket/out", write_tree(tmp_path / name, {"turn.lock": b""}))
        together.wait()
        with contextlib.suppress(UserError):
            claim.acquire()
            winners.append(name)
            claim.renew_until(ended)

    ended, jobs = threading.Event(), [threading.Thread(target=start, args=(name,)) for name in "ab"]
    for job in jobs:
        job.start()
    wait_for(lambda: len(winners) + sum(not job.is_alive() for job in jobs) == 2)
    ended.set()
    assert len(winners) == 1


def test_a_job_that_was_taken_for_dead_writes_beside_its_successor(obs, monkeypatch):
    monkeypatch.setattr("tf_ascend.jobs.modelarts.claim._RENEWAL_SECONDS", 60)
    with output() as folder:
        shutil.rmtree(obs)
        write_tree(obs, {".tf_ascend_claims/node0-successor.running": b"", "w": b"theirs"})
        write_tree(folder, {"w": b"ours"})
    assert [path.read_bytes() for path in (obs / "w", *obs.glob("displaced_*/w"))] == [b"theirs", b"ours"]
