"""`modelarts.job()` in a user's own script."""
import contextlib
import os
import signal
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.modelarts.processes import started, wait_for
from tests.storage.trees import read_tree, write_tree
from tf_ascend import modelarts
from tf_ascend.base.errors import UserError
from tf_ascend.jobs.modelarts import flags

DATA = {"train/cat/1.jpg": b"one", "val/cat/2.jpg": b"two"}
COPY = """
import os, pathlib, sys, time
from tf_ascend import modelarts
with modelarts.job() as job:
    seen = sorted(path.read_text() for path in pathlib.Path(job.data_path).rglob("*.jpg"))
    pathlib.Path(job.output_path, "seen" + os.environ["RANK_ID"]).write_text(" ".join(seen))
    if job.argv:
        pathlib.Path(job.argv[0]).touch()
        time.sleep(600)
"""


@pytest.fixture
def urls(bucket):
    bucket.put({f"data/{name}": data for name, data in DATA.items()})
    return [f"--data_url={bucket.url}/data/", f"--train_url=s3://{bucket.name}/out/"]


def test_local_paths_are_used_in_place_and_other_flags_handed_on(tmp_path):
    data = write_tree(tmp_path / "数据 1", DATA)
    words = ["--lr", "-0.1", "--data-url", f"{data}/", "--num_gpus", "1", "first", f"--train_url={tmp_path}/new/out/",
             "--task_index=0", "--note=a b"]
    with modelarts.job(words) as job:
        assert job == (str(data), str(tmp_path / "new/out"), ["--lr", "-0.1", "first", "--note=a b"])
        assert os.path.isdir(job.output_path)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["--a=1", "--b", "2", "-3", "--", "-c", "", "--num_gpus=8", "--num_gpus_x=1"])))
def test_dropping_a_flag_disturbs_no_other_word(words):
    assert flags.without(words, ["num_gpus"]) == [word for word in words if word != "--num_gpus=8"]


@pytest.mark.parametrize("source, word, kept", [
    ("", "--job_name=exp7", True), ("", "--init_method=xavier", True), ("", "--job_name=worker", False),
    ("init(init_method='env://'); num_gpus = 1", "--init_method=tcp://host:6666", False), ("", "--num_gpus=2", False),
    ("p.add_argument('--init-method')", "--init_method=tcp://host:6666", True),
    ('flags.DEFINE_string(\n    name="job_name")', "--job_name=worker", True),
    ("p.add_argument('--num_gpus')", "--num_gpus=2", True), ("p.add_argument('--num_gpus')", "--num_gpus=8", False),
])
def test_a_scripts_own_flag_is_not_taken_for_the_platforms(tmp_path, monkeypatch, source, word, kept):
    monkeypatch.setenv("RANK_SIZE", "8")
    monkeypatch.setattr("sys.argv", [str(write_tree(tmp_path, {"t.py": source}) / "t.py"), "--train_url=.", word])
    monkeypatch.chdir(tmp_path)
    with modelarts.job() as job:
        assert job.argv == [word] * kept


@pytest.mark.parametrize("words, message", [
    (["--data_url=/my-bucket/data/", "--train_url={tmp}/out"], "write obs://my-bucket/data/"),
    (["--train_url=/my-bucket/out/"], "write obs://my-bucket/out/"),
    (["--data_url={tmp}"], "--train_url is missing"),
    (["--data_url={tmp}/nothing", "--train_url={tmp}/out"], "no file or folder"),
    (["--data_url={tmp}/out", "--train_url={tmp}/out"], "is empty"),
    (["--train_url={tmp}/file/out"], "can be written"),
])
def test_bad_paths_are_refused(tmp_path, words, message):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=message), modelarts.job([word.format(tmp=tmp_path) for word in words]):
        pass


def test_a_restart_finds_the_outputs_of_a_failed_run_at_the_same_path(bucket, urls):
    with pytest.raises(ZeroDivisionError), modelarts.job(urls) as first:
        assert read_tree(Path(first.data_path)) == DATA
        write_tree(Path(first.output_path), {"ckpt/weights": b"5", "model.index.tempstate123": b"half"})
        raise ZeroDivisionError
    assert bucket.contents("out/") == {"ckpt/weights": b"5"}
    with modelarts.job(urls) as second:
        assert second == first and read_tree(Path(second.output_path)) == {"ckpt/weights": b"5"}


def test_nothing_that_an_earlier_run_left_is_believed(bucket, urls):
    with modelarts.job(urls) as job:
        write_tree(Path(job.output_path), {"old": b"result"})
        write_tree(Path(job.data_path), {"train/cat/1.jpg": b"ONE", "train/dog/3.jpg": b"no longer in OBS"})
    bucket.client.deleteObject(bucket.name, "out/old")
    with modelarts.job(urls) as job:
        assert (read_tree(Path(job.data_path)), os.listdir(job.output_path)) == (DATA, [])
        assert os.listdir(f"{job.data_path}/train") == ["cat"]


def test_copies_on_one_node_fetch_the_data_once(bucket, relay, urls):
    with contextlib.ExitStack() as stack:
        copies = [stack.enter_context(started("-c", COPY, *urls, env={"RANK_ID": rank})) for rank in range(4)]
        assert [copy.wait(600) for copy in copies] == [0] * 4
    assert bucket.contents("out/") == {f"seen{rank}": b"one two" for rank in range(4)}
    assert sum(line.startswith("GET") and "1.jpg" in line for line in relay.requests) == 1


def test_a_stager_that_dies_is_relieved(bucket, relay, urls):
    fetching, killed = threading.Event(), threading.Event()

    def hold(line):
        if "2.jpg" in line:
            fetching.set()
            killed.wait(600)

    relay.fault = hold
    with started("-c", COPY, *urls, env={"RANK_ID": 0}) as stager:
        wait_for(fetching.is_set, stager)
        with started("-c", COPY, *urls, env={"RANK_ID": 1}) as waiter:
            stager.kill()
            killed.set()
            assert waiter.wait(600) == 0
    assert bucket.contents("out/") == {"seen1": b"one two"}


def test_sigterm_uploads_and_ends_the_job(bucket, urls, tmp_path):
    with started("-c", COPY, tmp_path / "ready", *urls, env={"RANK_ID": 0}) as copy:
        wait_for((tmp_path / "ready").exists, copy)
        copy.terminate()
        assert copy.wait(600) == 128 + signal.SIGTERM
    assert bucket.contents("out/") == {"seen0": b"one two"}
