"""LeNet through the launchers, and with it all that the models share."""
import json
import shutil
import signal
import time

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from PIL import Image

from datasets import mnist
from tests.diagnose.support import install_npu_smi, printing
from tests.models.data import write_mnist
from tests.models.runs import assert_clean_report, launch, read, run_frozen, start, weights
from tests.support import cli

FLAGS = ["--iterations_per_loop=1", "--batch_size=16", "--train_steps=60", "--dropout=0", "--seed=3"]
ZOO_KEYS = ["Network", "RankSize", "BatchSize", "DeviceType", "CaseName", "ActualFPS", "TrainingTime", "ActualLoss",
            "TrainAccuracy", "E2ETrainingTime"]
ONE_910 = """
+----------------------+---------------+---------------------------------------------+
| NPU   Name           | Health        | Power(W)   Temp(C)                          |
| Chip                 | Bus-Id        | AICore(%)  Memory-Usage(MB)  HBM-Usage(MB)  |
+======================+===============+=============================================+
| 0     910A           | OK            | 180.5      55                               |
| 0                    | 0000:01:00.0  | 71         2000 / 15000      30000/ 32768   |
+======================+===============+=============================================+
"""


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    output = tmp_path_factory.mktemp("lenet") / "结果 one"
    return output, launch(output, *FLAGS, TF_ASCEND_BACKEND="rehearsal")


@pytest.fixture
def copy(reference, tmp_path):
    return shutil.copytree(reference[0], tmp_path / "copy")


def assert_same_weights(output, expected, tolerance=0):
    actual = weights(output)
    for name, value in weights(expected).items():
        np.testing.assert_allclose(actual[name], value, rtol=0, atol=tolerance, err_msg=name)


def test_a_full_run_learns_and_leaves_the_record(reference):
    output, console = reference
    summary = read(output)
    assert [summary[key] for key in ("format_version", "model", "backend", "steps")] == [1, "lenet", "rehearsal", 60]
    assert summary["metrics"]["samples"] == 1000 and summary["metrics"]["accuracy"] > 0.5
    assert "embedded sample" in console.stdout and "Final Performance images/sec : " in console.stdout
    assert "step 60/60" in (output / "0" / "train_0.log").read_text(encoding="utf-8")

    record = dict(line.split(" = ") for line in (output / "0" / "LeNet_bs16_1p_acc.log").read_text().splitlines())
    assert list(record)[:10] == ZOO_KEYS and record["Backend"] == "rehearsal"
    assert float(record["ActualFPS"]) * float(record["TrainingTime"]) / 1000 == pytest.approx(16, rel=0.01)
    losses = np.loadtxt(output / "0" / "train_LeNet_bs16_1p_acc_loss.txt")
    assert len(losses) == 60 and losses[-1] == pytest.approx(float(record["ActualLoss"]), abs=1e-4)

    events, = (output / "0").rglob("events.out.*")
    tags = {value.tag for event in tf.train.summary_iterator(str(events)) for value in event.summary.value}
    assert {"loss", "learning_rate", "test/accuracy"} <= tags
    assert_clean_report(output)
    assert read(output, "report.json")["builds"] <= 5


def test_a_killed_run_resumes_in_the_other_style_to_the_same_weights(reference, tmp_path):
    output = tmp_path / "out"
    process = start(output, *FLAGS, "--checkpoint_steps=1")
    while not (output / "0" / "ckpt" / "checkpoint").exists() and process.poll() is None:
        time.sleep(0.02)
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    launch(output, *FLAGS, "--api=estimator", "--iterations_per_loop=7")
    assert read(output)["first_step"] > 0 and read(output)["steps"] == 60
    assert_same_weights(output, reference[0], 1e-6)
    assert_clean_report(output)


def test_a_second_run_is_kept_out_of_a_folder_in_use(tmp_path):
    output = tmp_path / "out"
    first = start(output, "--train_steps=1000000")
    try:
        first.stdout.readline()  # Its trainer has started.
        assert "another run is at work" in launch(output, "--train_steps=1", status=2).stderr
    finally:
        first.kill()
        first.communicate()


def test_two_ranks_match_one_process_on_the_doubled_batch(reference, tmp_path):
    pytest.importorskip("horovod")
    output = tmp_path / "out"
    launch(output, *FLAGS, "--batch_size=8", "--cards=2", script="train_full_8p.sh")
    assert_same_weights(output, reference[0], 1e-5)
    assert read(output)["weights_sha256"] == read(output, folder="1")["weights_sha256"]
    assert (output / "0" / "LeNet_bs8_2p_acc.log").exists() and not (output / "1" / "ckpt").exists()


def test_a_performance_run_starts_afresh_and_spoils_nothing(reference, copy, tmp_path, monkeypatch):
    install_npu_smi(tmp_path, monkeypatch, printing(ONE_910))
    write_mnist(tmp_path / "mnist")
    launch(copy, "--train-steps", 4, "--data_path=mnist", "--iterations_per_loop=2", "--profiling=True",
           "--over_dump=True", script="train_performance_1p.sh", TF_ASCEND_FLOAT16="auto")
    assert "float16" in read(copy, "report.json")["passes"]
    assert_clean_report(copy)
    summary = read(copy)
    assert (summary["first_step"], summary["steps"], summary["metrics"]["samples"]) == (0, 4, 50)
    assert summary["samples_per_second"] > 0 and summary["npu_use"]["devices"][0]["aicore_percent_max"] == 71
    for kept in ("0/LeNet_bs64_1p_perf.log", "0/LeNet_bs16_1p_acc.log", "profiling", "overflow_dump"):
        assert (copy / kept).exists()
    earlier, = copy.glob("0/earlier/*/summary.json")
    assert json.loads(earlier.read_bytes()) == read(reference[0])
    assert_same_weights(copy, reference[0])


def test_a_nan_loss_fails_the_run_and_keeps_the_last_good_checkpoint(reference, copy):
    console = launch(copy, *FLAGS, "--train_steps=999", "--learning_rate=1e30", "--checkpoint_steps=1", status=1)
    assert "loss is NaN at step 62" in console.stdout
    summary = read(copy)
    assert summary["status"] == 1 and summary["findings"] and summary["findings"][0]["code"] in console.stderr
    assert_same_weights(copy, reference[0])


def test_the_frozen_graph_gives_the_predictions_of_the_checkpoint(reference, tmp_path):
    digits = mnist.load(mnist.SAMPLE, "test").images[::100]
    for number, digit in enumerate(digits):  # Every other one as dark ink on paper.
        Image.fromarray(255 - digit[..., 0] if number % 2 else digit[..., 0]).save(tmp_path / f"{number}.png")
    output = tmp_path / "out"
    launch(output, "--mode=predict", f"--ckpt_path={reference[0]}", f"--data_path={tmp_path}")
    answer = cli("train", "lenet", "--json", "--mode=export", "--batch_size=10", "--ckpt_path", reference[0],
                 cwd=tmp_path, env={"ASCEND_DEVICE_ID": 3})
    assert json.loads(answer.stdout)["steps"] == 60
    frozen, = tmp_path.glob("output/lenet_*/3/lenet.pb")
    probabilities, rows = run_frozen(frozen, digits), read(output, "predictions.json")["predictions"]
    assert [int(row["class"]) for row in rows] == probabilities.argmax(axis=1).tolist()
    np.testing.assert_allclose([row["probability"] for row in rows], probabilities.max(axis=1), atol=1e-5)


@pytest.mark.parametrize("flags, words", [
    (["--bach_size=3"], "Did you mean --batch_size?"),
    (["--data_path=absent"], "absent does not exist"),
    (["--data_path=absent", "--cards=2"], "absent does not exist"),
    (["--precision_mode=fp16"], "precision_mode"),
    (["--model=vgg"], "invalid choice"),
    (["--output_path=file/out"], "cannot write in"),
    (["--output_path=obs://bucket/out"], "not on this machine"),
    (["--data_path=obs://bucket/data"], "not on this machine"),
    (["--learning_rate=nan"], "finite number"),
])
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, flags, words):
    (tmp_path / "file").touch()
    answer = cli("train", "lenet", *flags, cwd=tmp_path)
    assert answer.returncode == 2 and words in answer.stderr and len(answer.stderr.splitlines()) == 1
    assert "step " not in answer.stdout and not list(tmp_path.glob("output/*"))


def test_the_wrong_python_gets_one_line(tmp_path):
    (tmp_path / "tensorflow.py").write_text("__version__ = '2.22.0'")
    answer = cli("train", "lenet", cwd=tmp_path)
    assert answer.returncode == 2 and "it has 2.22.0" in answer.stderr and len(answer.stderr.splitlines()) == 1


def test_help_lists_the_models_flags_once():
    answer = cli("train", "memnet", "--help")
    assert answer.returncode == 0
    assert [answer.stdout.count(f"\n  --{name}") for name in ("sigma", "output_path", "image_size")] == [1, 1, 0]
