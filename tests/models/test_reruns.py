"""Running a model again in an output that holds a run. LeNet runs in this process, which saves seconds each time."""
import json
import logging
import shutil
import sys

import pytest
import tensorflow.compat.v1 as tf
from absl.testing import flagsaver
from PIL import Image

from datasets import mnist
from models.common import main
from models.lenet.train import LeNet
from tests.models.data import put, write_mnist
from tests.models.runs import read


def run(output, *flags, card="0"):
    """Returns the run's result. A refusal is a SystemExit with its message."""
    verbosity, level = tf.logging.get_verbosity(), logging.root.level
    with pytest.MonkeyPatch.context() as patch, flagsaver.flagsaver():
        patch.setattr(logging.root, "handlers", list(logging.root.handlers))
        patch.setattr(sys, "argv", ["lenet", f"--output_path={output}", f"--rank_folder={card}", "--batch_size=8",
                                    f"--data_path={output.parent / 'mnist'}", "--train_steps=5", *flags])
        try:
            main.main(LeNet)
        finally:
            tf.logging.set_verbosity(verbosity)
            logging.root.setLevel(level)
    return read(output, "result.json", card)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    write_mnist(root / "mnist")  # 200 digits to train on.
    run(root / "out")
    return root


@pytest.fixture
def output(trained, tmp_path):
    """A finished run, moved to another place with its data."""
    return shutil.copytree(trained, tmp_path / "moved") / "out"


def checkpoint_files(output):
    return {path.name: path.read_bytes() for path in output.glob("0/ckpt/*")}


@pytest.mark.parametrize("flags, words", [
    ([f"--data_path={mnist.SAMPLE}"], "trained on other data .* To fine-tune, also add --ckpt_path="),
    ([f"--data_path={mnist.SAMPLE}", "--train_steps=9"], "trained on other data"),
    (["--learning_rate=0.5"], r"nothing would train with the change of learning_rate from 0.00\d+ to 0.5"),
    (["--seed=7", "--dropout=0.9"], "seed from 0 to 7, dropout from 0.1 to 0.9"),
    (["--batch_size=4"], "batch_size from 8 to 4"),
])
def test_old_weights_are_never_credited_to_new_data_or_settings(output, flags, words):
    before = checkpoint_files(output)
    with pytest.raises(SystemExit, match=words):
        run(output, *flags)
    assert checkpoint_files(output) == before


def test_with_nothing_left_to_train_the_result_tells_what_did_train(output):
    first = read(output, "result.json")
    again = run(output, "--api=estimator")
    assert (again["first_step"], again["api"]) == (5, "session")
    assert (again["history"], again["metrics"]) == (first["history"], first["metrics"])


def test_another_card_and_batch_go_on_from_the_same_sample(output, caplog):
    (output / "0/ckpt/checkpoint").unlink()
    result = run(output, "--train_steps=99", "--train_epochs=2", "--batch_size=120", "--api=estimator", card="3")
    assert (result["first_step"], result["steps"], result["samples_trained"]) == (5, 8, 400)
    assert [(stretch["first_sample"], stretch["batch_size"]) for stretch in result["history"]] == [(0, 8), (40, 120)]
    assert "changes batch_size from 8 to 120" in caplog.text
    assert sorted(path.stem for path in output.glob("*/ckpt/*.index")) == ["model.ckpt-5", "model.ckpt-8"]


def test_ckpt_path_is_used_or_refused_and_a_fine_tuning_run_resumes(output):
    tuned, flags = output.with_name("tuned"), [f"--ckpt_path={output}", f"--data_path={mnist.SAMPLE}"]
    assert run(tuned, *flags, "--train_steps=1")["first_step"] == 0
    assert run(tuned, *flags, "--train_steps=2")["first_step"] == 1
    with pytest.raises(SystemExit, match="not known to have begun from"):
        run(output, f"--ckpt_path={tuned}", "--train_steps=9")


@pytest.mark.parametrize("has_summary, last_step", [(True, 13), (False, 10)])
def test_a_checkpoint_of_the_first_release_resumes(output, has_summary, last_step):
    """Without its summary, the earlier batch is unknown and taken to be this run's."""
    put(output / "0/ckpt/model.json", b'{"format_version": 1, "model": "LeNet", "classes": %s}'
        % json.dumps(mnist.CLASSES).encode())
    if has_summary:
        put(output / "0/summary.json", json.dumps({
            "format_version": 1, "performance": False, "ranks": 1, "preset": "full", "api": "session", "batch_size": 8,
            "seed": 0, "learning_rate": 0.001, "first_step": 0, "steps": 5}).encode())
    result = run(output, "--train_steps=99", "--train_epochs=1", "--batch_size=20")
    assert (result["first_step"], result["steps"]) == (5, last_step) and "data" not in result["history"][0]


def test_predicting_keeps_its_results_but_fails_if_many_images_are_unreadable(output):
    put(output.parent / "new/broken.png", b"junk")
    Image.new("L", (28, 28)).save(output.parent / "new/digit.png")
    with pytest.raises(SystemExit, match="more than 1% of 2 images"):
        run(output, "--mode=predict", f"--data_path={output.parent / 'new'}")
    assert len(read(output, "predictions.json")["predictions"]) == 1
