"""submit, status, logs and stop: the official SDK, with made-up keys, against a server on loopback."""
import io
import json
import logging
import os
import random
import sys
import tempfile
import threading

import pytest

from tests import support
from tests.modelarts import server
from tests.modelarts.processes import wait_for
from tests.storage.trees import read_tree, write_tree
from tf_ascend.cli import main
from tf_ascend.jobs.modelarts.remote.client import Preview
from tf_ascend.jobs.modelarts.remote.logs import Tail

with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
    patch.setenv("HOME", home)  # The SDK stores an ID there when it is imported.
    sdk = pytest.importorskip("huaweicloudsdkmodelarts.v1", reason="needs huaweicloudsdkmodelarts")

REMOTE = "tf_ascend.jobs.modelarts.remote"
PATHS = ["--data_url=obs://bucket/data", "--train_url=obs://bucket/out"]
SECRETS = {**server.KEYS, "OBS_SECURITY_TOKEN": "made-up-token-9876543210"}
CREATE = ("POST", "/training-jobs")


@pytest.fixture
def platform(monkeypatch, short_pauses, tmp_path):
    monkeypatch.setattr(f"{REMOTE}.logs._POLL_SECONDS", 0.05)
    monkeypatch.setattr(f"{REMOTE}.submit._LOOK_SECONDS", 0.01)
    monkeypatch.chdir(tmp_path)
    with server.serving(runs_jobs=False) as platform:
        for name, value in {**platform.settings(), "no_proxy": "*"}.items():
            monkeypatch.setenv(name, value)
        yield platform


@pytest.fixture
def obs(platform, folder_obs, monkeypatch, tmp_path):
    """A bucket with data, the keys, and a code folder named job."""
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)
    write_tree(tmp_path / "job", {"train_npu.py": "print('trained')"})
    return write_tree(folder_obs, {"data/a.txt": "7"})


@pytest.fixture
def run(capsys):
    def run(*words):
        status = main(["modelarts", *words])
        out, err = capsys.readouterr()
        assert not any(secret in out + err for secret in SECRETS.values())
        return status, out, err

    return run


@pytest.fixture
def job(platform, obs, run):
    assert run("submit", "job", *PATHS, "--name=first", "--yes")[0] == 0
    return platform.jobs[0]


def creations(platform):
    return sum(request[:2] == CREATE for request in platform.requests)


def on_create(platform, fault):
    platform.intercept = lambda method, path, answer: fault(answer) if (method, path) == CREATE else answer()


def pack_and_submit(platform, run, tmp_path, source, *words):
    platform.runs_jobs = True
    write_tree(tmp_path / "mine", {"train.py": source})
    assert run("pack", "mine/train.py", "--out=代码 1", "--data-dir=data", "--output-dir=ckpt")[0] == 0
    status, out, err = run("submit", "代码 1", *PATHS, "--yes", "--json", *words)
    assert status == 0, err
    return json.loads(out)["job"]["id"]


def test_a_script_goes_from_its_folder_to_results_in_minio(platform, bucket, run, tmp_path):
    pytest.importorskip("tensorflow")
    from tests.modelarts.test_try import HARD_CODED

    platform.runs_jobs = True
    bucket.put({"data/points.txt": b"7 8 9"})
    write_tree(tmp_path / "LeNet", HARD_CODED)
    assert run("pack", "LeNet/Train.py", "--out=job", "--data-dir=MNIST_data", "--output-dir=checkpoint")[0] == 0
    status, out, err = run("submit", "job", f"--data_url={bucket.url}/data", f"--train_url={bucket.url}/out", "--yes",
                           "--", "--steps", "3")
    assert status == 0, err
    status, out, err = run(*out.partition("Follow it:")[2].split()[2:5])
    assert status == 0 and out.count("step 3 mean 7.000") == 1 and "is Completed" in err
    assert b"variable.ckpt" in bucket.get("out/checkpoint")


def test_following_a_failed_job_ends_with_its_cause(platform, obs, run, tmp_path):
    pytest.importorskip("tensorflow")
    job_id = pack_and_submit(platform, run, tmp_path, "open('data/训练.txt')")
    status, out, err = run("logs", "--follow", job_id)
    assert status == 1 and "Traceback" in out
    assert "is Failed" in err and "status 1" in err and "训练.txt" in err and "Fix:" in err
    assert run("status", job_id)[0] == 1


def test_a_stopped_job_keeps_what_it_wrote(platform, obs, run, tmp_path):
    pytest.importorskip("tensorflow")
    job_id = pack_and_submit(platform, run, tmp_path, "import shutil, time\nshutil.copy('data/a.txt', 'ckpt')\n"
                             "print('saved', flush=True)\ntime.sleep(600)")
    wait_for(lambda: b"saved" in platform.jobs[0].log.read_bytes(), platform.jobs[0].process)
    assert run("stop", job_id)[0] == 0
    status, _, err = run("logs", "-f", job_id)
    assert status == 1 and "is Terminated" in err and (obs / "out/a.txt").read_text() == "7"


def test_the_request_has_a_limit_and_only_fields_that_the_sdk_knows(platform, obs, run):
    from huaweicloudsdkcore.utils.http_utils import sanitize_for_serialization

    status, out, err = run("submit", "job", *PATHS, "--cards=8", "--hours=3", "--yes", "--", "--learning-rate", "-0.1",
                           "--note=a=b 中文")
    assert status == 0 and "at most 24 card-hour(s)" in out and "never met the real platform" in err
    request = platform.jobs[0].request
    assert sanitize_for_serialization(sdk.ModelArtsClient()._deserialize(request, "Job")) == request
    assert request["spec"]["auto_stop"] == {"time_unit": "HOURS", "duration": 3}
    assert request["spec"]["resource"] == {"flavor_id": "modelarts.kat1.8xlarge", "node_count": 1}
    assert {each["name"]: each["value"] for each in request["algorithm"]["parameters"]} == {
        "train_url": "obs://bucket/out/", "learning-rate": "-0.1", "note": "a=b 中文"}
    assert request["algorithm"]["inputs"][0]["remote"]["obs"]["obs_url"] == "/bucket/data/"


def test_a_chip_without_a_preset_engine_needs_an_image(platform, obs, run, monkeypatch):
    monkeypatch.setenv("TF_ASCEND_CHIP", "A2")
    status, _, err = run("submit", "job", *PATHS, "--yes")
    assert status == 2 and "--image" in err
    assert run("submit", "job", *PATHS, "--yes", "--image=team/tf:9")[0] == 0
    assert platform.jobs[0].request["algorithm"]["engine"]["image_url"] == "team/tf:9"
    assert platform.jobs[0].request["spec"]["auto_stop"]["duration"] == 1


def test_two_fitting_flavors_are_not_chosen_between(platform, obs, run):
    platform.flavors.append(server.flavor("dearer", 1))
    status, _, err = run("submit", "job", *PATHS, "--yes")
    assert status == 2 and "dearer" in err and "kat1.xlarge" in err and "8xlarge" not in err
    assert run("submit", "job", *PATHS, "--yes", "--flavor=dearer")[0] == 0


@pytest.mark.parametrize("words, typed, expected, created", [
    (["--dry-run", "--yes"], None, 0, 0), ([], None, 2, 0), ([], "\n", 1, 0), ([], "", 1, 0), ([], "no\n", 1, 0),
    ([], "Y\r\n", 0, 1)])
def test_nothing_is_uploaded_or_created_without_consent(platform, obs, run, monkeypatch, words, typed, expected,
                                                        created):
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n" if typed is None else typed))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: typed is not None)
    status, out, _ = run("submit", "job", *PATHS, *words)
    assert (status, creations(platform)) == (expected, created) and "Billed" in out
    assert (os.listdir(obs) != ["data"]) == bool(created)


@pytest.mark.parametrize("words, told", [
    (["--hours=0"], "1 or more"), (["--name=作业"], "ASCII"), (["--cards=3"], "8xlarge"), (["--cards=0"], "no Ascend"),
    (["--flavor=none"], "--flavor"), (["--flavor=modelarts.kat1.xlarge", "--cards=8"], "8 card"),
    (["--engine=none"], "cann_5.0.3"), (["--data_url=obs://bucket/dat"], "no data"), (["--data_url=job"], "copy job"),
    (["--train_url=/bucket/out/"], "obs://bucket/out/"), (["--train_url=obs://bucket"], "of its own"),
    (["--train_url=obs://bucket/data"], "of its own"), (["--train_url=obs://bucket/data/a.txt"], "--train_url"),
    (["--", "--fast"], "--name=value"), (["--", "train"], "--name=value"), (["--", "--size", "1", "2"], "--name=value"),
    (["--", "--a=1", "--a=2"], "once"), (["--", "--train-url=x"], "before --"),
    (["--", f"--sk={SECRETS['OBS_SECRET_ACCESS_KEY']}"], "your keys")])
def test_a_job_that_cannot_work_is_refused_before_the_upload(platform, obs, run, words, told):
    status, _, err = run("submit", "job", *PATHS, "--yes", *words)
    assert status == 2 and told in err
    assert not creations(platform) and os.listdir(obs) == ["data"]


def test_a_misspelt_flag_is_not_handed_to_a_paid_job(platform, obs):
    with pytest.raises(SystemExit):
        main(["modelarts", "submit", "job", *PATHS, "--yes", "--dryrun"])
    assert not platform.requests


def test_the_folder_is_checked_as_it_is_now(platform, obs, run, tmp_path):
    write_tree(tmp_path / "mine", {"train.py": "", "ca.pem": "meant"})
    assert run("pack", "mine/train.py", "--out=code", "--data-dir=data", "--include=mine/ca.pem")[0] == 0
    assert run("submit", "code", *PATHS, "--dry-run")[0] == 0
    assert "without --data_url" in run("submit", "code", PATHS[1], "--yes")[2]
    (tmp_path / "code/outside").symlink_to(tmp_path / "mine")
    assert "outside" in run("submit", "code", *PATHS, "--yes")[2]
    (tmp_path / "code/outside").unlink()
    write_tree(tmp_path / "code", {"project/train.py": f"secret_key = '{SECRETS['OBS_SECRET_ACCESS_KEY']}'"})
    assert "train.py seems to hold a key" in run("submit", "code", *PATHS, "--yes")[2]
    assert not creations(platform) and os.listdir(obs) == ["data"]


@pytest.mark.parametrize("reply", [None, (504, b"<html>"), (408, {}), (200, b"<html>"), (201, {}), (307, {}), "late"])
def test_a_job_whose_answer_is_lost_is_found_and_not_created_again(platform, obs, run, monkeypatch, reply):
    looking = threading.Event()

    def intercept(method, path, answer):
        if (method, path) != CREATE:
            if platform.jobs:
                looking.set()
            return answer()
        answer()
        return looking.wait(60) and None if reply == "late" else reply

    if reply == "late":
        monkeypatch.setattr(f"{REMOTE}.client._TIMEOUT_SECONDS", 1.0)
    platform.intercept = intercept
    status, out, _ = run("submit", "job", *PATHS, "--yes")
    assert (status, creations(platform)) == (0, 1) and platform.jobs[0].id in out
    assert "/moved" not in [request[1] for request in platform.requests]


@pytest.mark.parametrize("phase", ["Running", "Completed"])
def test_repeating_the_command_after_a_timeout_creates_no_second_job(platform, obs, run, phase):
    held = []
    on_create(platform, held.append)
    status, _, err = run("submit", "job", *PATHS, "--yes")
    assert status == 2 and "may exist" in err
    held[0]()  # The platform gets to it after all.
    platform.jobs[0].phase = phase
    status, _, err = run("submit", "job", *PATHS, "--yes")
    assert (status, creations(platform)) == (2, 1) and "exists already" in err


def test_an_output_serves_one_job_at_a_time_and_new_code_leaves_the_old_alone(platform, obs, job, run, tmp_path):
    write_tree(tmp_path / "job", {"train_npu.py": "print('better')"})
    write_tree(obs, {"out/checkpoint": ""})
    status, _, err = run("submit", "job", *PATHS, "--yes")
    assert status == 2 and "first is Pending" in err
    assert run("stop", "first")[0] == 0 and job.phase == "Terminated"
    assert run("stop", "first")[:2] == (0, "first is Terminated already.\n")
    status, out, _ = run("submit", "job", *PATHS, "--yes")
    assert status == 0 and "starts from these files" in out
    assert sorted(read_tree(obs / "tf_ascend_jobs").values()) == [b"print('better')", b"print('trained')"]


def test_a_refusal_comes_with_the_platforms_solution(platform, obs, run):
    on_create(platform, lambda answer: (400, {"error_code": "M.1", "error_msg": "欠费", "error_solution": "Top up."}))
    status, _, err = run("submit", "job", *PATHS, "--yes")
    assert (status, creations(platform)) == (2, 1) and "M.1 欠费 Top up." in err and "may exist" not in err


@pytest.fixture
def no_client(monkeypatch):
    """Fails the test where a client would be built, so that no request can leave."""
    monkeypatch.setattr(sdk.ModelArtsClient, "new_builder", lambda: pytest.fail("a client was built"))


@pytest.mark.parametrize("value", [None, "", " \r\n", "two\nlines", "密钥"])
@pytest.mark.parametrize("name", [*server.KEYS, "MODELARTS_PROJECT_ID", "MODELARTS_ENDPOINT"])
def test_no_client_is_built_without_every_setting(obs, no_client, run, monkeypatch, name, value):
    if value is None:
        monkeypatch.delenv(name)
    else:
        monkeypatch.setenv(name, value)
    for words in (["submit", "job", *PATHS, "--yes"], ["status"], ["logs", "a"], ["stop", "a"]):
        status, _, err = run(*words)
        assert status == 2 and name in err and "lines" not in err


@pytest.mark.parametrize("endpoint", ["http://example.invalid", "ftp://127.0.0.1", "https://me:pw@127.0.0.1",
                                      "127.0.0.1/v2", "127.0.0.1:port"])
def test_no_client_is_built_for_a_bad_endpoint(obs, no_client, run, monkeypatch, endpoint):
    monkeypatch.setenv("MODELARTS_ENDPOINT", endpoint)
    status, _, err = run("status")
    assert status == 2 and "MODELARTS_ENDPOINT" in err and "pw" not in err


def test_a_folder_in_place_of_obs_is_refused_for_the_real_platform(platform, obs, run, monkeypatch):
    monkeypatch.setenv("MODELARTS_ENDPOINT", platform.url.replace("http:", "https:"))
    monkeypatch.setattr(f"{REMOTE}.settings.Settings.is_local", lambda self: False)
    status, _, err = run("submit", "job", *PATHS, "--yes")
    assert status == 2 and "OBS_ENDPOINT names a folder" in err


def test_keys_appear_in_no_error_log_or_file(platform, obs, job, run, monkeypatch):
    """`run` checks the output."""
    records = io.StringIO()
    logger = logging.getLogger("HuaweiCloud-SDK-ModelArtsClient")
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler(records)])
    quoted = " ".join(SECRETS.values())
    job.log.write_text(f"Traceback (most recent call last):\n  File \"a.py\", line 1\nValueError: {quoted}\n")
    job.phase, job.exit_code = "Failed", 1
    assert "ValueError: *** *** ***" in run("logs", "first")[1]
    for status in (401, 500):
        platform.intercept = lambda *_, status=status: (status, {"error_code": "APIGW.0301", "error_msg": quoted})
        assert "*** *** ***" in run("status")[2]
    platform.intercept = lambda *_: None
    assert run("status")[0] == 2 and records.getvalue() == ""
    assert platform.requests[-1][2]["X-Security-Token"] == SECRETS["OBS_SECURITY_TOKEN"]
    assert SECRETS["OBS_SECRET_ACCESS_KEY"] not in str(platform.requests)
    assert not any(secret in str([job.request, read_tree(obs)]) for secret in SECRETS.values())


def test_submit_loads_no_tensorflow_and_neither_stores_keys_nor_sends_the_sdks_id(platform, obs, tmp_path):
    (tmp_path / "home").mkdir()
    code = "import sys\nfrom tf_ascend.cli import main\nprint(main(sys.argv[1:]), 'tensorflow' in sys.modules)"
    done = support.python("-c", code, "modelarts", "submit", "job", *PATHS, "--yes", env={"HOME": tmp_path / "home"})
    assert done.stdout.endswith("0 False\n")
    stored = read_tree(tmp_path / "home")
    assert list(stored) == [".huaweicloud/application_id"]
    assert stored.popitem()[1].decode() not in str(platform.requests)


def test_a_missing_sdk_is_named(obs, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "huaweicloudsdkmodelarts", None)
    assert "pip install huaweicloudsdkmodelarts" in run("status")[2]


def test_status_lists_jobs_and_finds_an_old_one_by_name(platform, job, run):
    platform.jobs += [server.Job({**job.request, "metadata": {"name": f"n{n}"}}, platform.folder) for n in range(60)]
    assert [line.split()[-1] for line in run("status")[1].splitlines()] == [f"n{n}" for n in range(59, 39, -1)]
    found = json.loads(run("status", "first", "--json")[1])["job"]
    assert (found["id"], found["phase"], found["train_url"]) == (job.id, "Pending", "obs://bucket/out/")
    assert run("status", "firs")[0] == 2
    assert run("logs", "first")[:2] == (0, "")


def test_following_outlasts_a_queue_and_a_network_fault(platform, job, run):
    polls = iter(range(100))

    def intercept(method, path, answer):
        poll = next(polls) if path.endswith(job.id) else None
        if poll in (2, 12):
            job.phase = "Running" if poll == 2 else "Completed"
            job.log.write_bytes("一\n二".encode()[:-1] if poll == 2 else "一\n二\n".encode() + "三".encode("gbk"))
        return None if poll in range(3, 12) else answer()

    platform.intercept = intercept
    status, out, err = run("logs", "--follow", job.id)
    assert (status, out) == (0, "一\n二\n\ufffd\ufffd") and err.count("Still trying") == 1


def test_a_job_that_fails_before_it_has_a_log_is_reported(job, run):
    job.phase = "Abnormal"
    status, _, err = run("logs", "--follow", job.id)
    assert status == 1 and "no log" in err and "is Abnormal" in err


@pytest.mark.parametrize("seed", range(20))
def test_each_byte_of_a_growing_log_is_shown_once_or_counted_as_missed(seed):
    draw, tail, place = random.Random(seed), Tail(), 0
    log = "".join(draw.choice(["same\n", "loss 0.5\r", f"step {n}\n"]) for n in range(300))
    for size in [*sorted(draw.sample(range(len(log)), 30)), len(log)]:
        missed, text = tail.read(Preview(log[:size][-150:], size, size <= 150), is_last=size == len(log))
        assert log.startswith(text, place + missed)
        place += missed + len(text)
    assert place == len(log)
