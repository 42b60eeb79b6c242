import shutil

import numpy as np

from tests.models.data import COLOURS, flat_colour, put, write_colours
from tests.models.runs import TINY, assert_clean_report, launch, read, run_frozen, weights


def test_from_a_folder_of_images_to_a_frozen_graph(tmp_path):
    data, output = write_colours(tmp_path / "data", each=34), tmp_path / "out"
    broken = [str(put(data / split / "red" / "broken.jpg", b"\xff\xd8\xff junk")) for split in ("train", "val")]
    flags = ["--model=alexnet", *TINY["alexnet"], f"--data_path={data}", "--train_steps=100", "--dropout=0",
             "--batch_size=9", "--learning_rate=0.03"]
    launch(output, *flags)
    summary = read(output)
    assert summary["api"] == "estimator" and summary["metrics"] == {"accuracy": 1, "top5_accuracy": 1, "samples": 102}
    assert (summary["skipped"], summary["skipped_files"]) == (2, broken)
    assert read(output, "ckpt/model.json")["classes"] == list(COLOURS)
    assert_clean_report(output)

    refusal = launch(output, *flags, "--dense_units=33", status=2).stderr
    assert "dense_units 32, but this run has 33" in refusal and len(refusal.splitlines()) == 1
    assert read(output) == summary

    launch(tmp_path / "tuned", *flags, f"--ckpt_path={output}", "--api=session", "--train_steps=2", "--learning_rate=0")
    tuned = weights(tmp_path / "tuned")
    for name, value in weights(output).items():  # The weights are taken over, and the optimizer starts afresh.
        assert np.array_equal(tuned[name], value) != name.endswith("Momentum"), name

    for split in ("train", "val"):  # On other classes, only the last layer starts afresh.
        shutil.copytree(data / split, tmp_path / "two" / split, ignore=shutil.ignore_patterns("red"))
    launch(tmp_path / "fewer", *flags, f"--ckpt_path={output}", "--data_path=two",
           "--train_steps=1", "--learning_rate=0")
    fewer = weights(tmp_path / "fewer")
    assert fewer["network/logits/bias"].tolist() == [0, 0]
    assert np.array_equal(fewer["network/dense2/kernel"], tuned["network/dense2/kernel"])

    # From here on, the network's shape comes from the checkpoint.
    flat_colour("green").save(tmp_path / "leaf.png")
    launch(output, "--model=alexnet", "--mode=predict", "--data_path=leaf.png", "--batch_size=2")
    launch(output, "--model=alexnet", "--mode=export")
    row, = read(output, "predictions.json")["predictions"]
    probabilities, = run_frozen(output / "0" / "alexnet.pb", [np.array(flat_colour("green", (32, 32)))])
    assert row["class"] == "green" and abs(row["probability"] - probabilities[1]) < 1e-5


def test_the_embedded_digits_stand_in_for_data(tmp_path):
    console = launch(tmp_path / "out", "--model=alexnet", *TINY["alexnet"], "--batch_size=250", "--train_steps=1")
    assert "embedded sample" in console.stdout and read(tmp_path / "out")["metrics"]["samples"] == 1000
