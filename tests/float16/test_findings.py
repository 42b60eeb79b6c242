import contextlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import tf_ascend
from tests.float16 import models
from tests.support import cli
from tf_ascend.runtime.process import PROCESS
from tf_ascend.runtime.replay import Replay

MIXED = {"precision_mode": "allow_mix_precision"}


def findings():
    return [found for found in tf_ascend.report()["findings"] if found["code"].startswith("fp16-")]


def source_at(found):
    path, _, line = found["where"].rpartition(":")
    return Path(path).read_text().splitlines()[int(line) - 1]


def following(fix, folder):
    """Does what a fix says, and returns the arguments for `train`."""
    lists, scale = re.search(r"Save (.*) as mixlist.json", fix), re.search(r"--loss-scale (\d+)", fix)
    if lists:
        (folder / "mixlist.json").write_text(lists[1])
    return {**dict(re.findall(r'(\w+)="([^"]+)"', fix)), **({"loss_scale": int(scale[1])} if scale else {})}


@pytest.fixture
def trials(monkeypatch):
    """The precision of each trial."""
    made, stock = [], Replay.trial
    monkeypatch.setattr(Replay, "trial", lambda self, *args, **kw: (made.append(args[0]), stock(self, *args, **kw))[1])
    return made


@pytest.mark.parametrize("model, code, chip, options", [
    (models.vanishing_epsilon, "fp16-epsilon", "910", MIXED),
    (models.vanishing_epsilon, "fp16-epsilon", "A2", MIXED),
    (models.huge_mask, "fp16-saturation", "910", {**MIXED, "loss_scale": "dynamic"}),
    (models.huge_mask, "fp16-saturation", "A2", {"precision_mode_v2": "fp16"}),
    (models.large_sum, "fp16-saturation", "910", MIXED),
    (models.tiny_gradients, "fp16-underflow", "910", {"precision_mode": "allow_fp32_to_fp16"}),
])
def test_a_failure_is_found_and_its_fix_works(model, code, chip, options, tmp_path, monkeypatch, trials):
    monkeypatch.setenv("TF_ASCEND_CHIP", chip)
    monkeypatch.chdir(tmp_path)
    right = np.mean(models.train(model)[-10:])
    models.train(model, 5, **options)
    found, = findings()
    assert (found["code"], found["severity"]) == (code, "warning")
    assert source_at(found).endswith(f"# {model.__name__}" if "precision_mode" in options else "* -1e9")
    assert len(trials) < 20
    assert bool(tf_ascend.report()["training"]["overflowed_steps"]) == (code != "fp16-underflow")
    PROCESS.reset()
    fixed = models.train(model, **{**options, **following(found["mend"], tmp_path)})
    assert np.mean(fixed[-10:]) == pytest.approx(right, rel=0.02)
    assert not findings() and tf_ascend.report()["training"]["skipped_steps"] in (None, 0)


@pytest.mark.parametrize("model, loss_scale", [
    (models.resnet, None), (models.lstm, None), (models.transformer, None), (models.lstm, "dynamic")])
def test_a_sound_model_gets_no_finding(model, loss_scale, trials):
    models.train(model, 3, loss_scale, **MIXED)
    assert not findings()
    assert bool(trials) != bool(loss_scale)


def test_a_dynamic_scale_may_overflow_while_it_finds_its_size():
    models.train(lambda *batch: models.cross_entropy(*batch) * 1000, 16, "dynamic", **MIXED)
    assert tf_ascend.report()["training"]["overflowed_steps"] == tf_ascend.report()["training"]["skipped_steps"] > 0
    assert not findings()


def test_a_fixed_scale_that_is_too_large_is_the_cause():
    models.train(models.cross_entropy, 2, 2**24, **MIXED)
    found, = findings()
    divisor = int(re.match(r"Divide the loss scale by (\d+)", found["mend"])[1])
    PROCESS.reset()
    models.train(models.cross_entropy, 2, 2**24 / divisor, **MIXED)
    assert tf_ascend.report()["training"]["overflowed_steps"] == 0


def test_two_causes_get_one_list():
    models.train(lambda *batch: models.huge_mask(*batch) + models.large_sum(*batch), 2, **MIXED)
    assert sorted(source_at(found).partition("# ")[2] for found in findings()) == ["huge_mask", "large_sum"]
    assert all('["Add", "ReduceSumD"]' in found["mend"] for found in findings())


@pytest.mark.parametrize("has_zeros, is_kept", [(True, False), (True, True), (False, False)])
def test_an_epsilon_that_the_input_needs_is_named(has_zeros, is_kept):
    def model(images, labels):
        sizes = tf.nn.relu(images) if has_zeros else tf.abs(images) + 1
        with tf_ascend.keep_float32() if is_kept else contextlib.nullcontext():
            guarded = sizes + 1e-8
        return models.cross_entropy(tf.log(guarded), labels)

    models.train(model, 1, **MIXED)
    assert [source_at(found).strip() for found in findings()] == ["guarded = sizes + 1e-8"] * (has_zeros > is_kept)


def test_float16_is_not_blamed_for_what_fails_in_float32():
    models.train(lambda images, labels: models.cross_entropy(tf.log(images), labels), 2, **MIXED)
    assert not findings()


def test_trials_leave_the_run_untouched(monkeypatch):
    calls = []

    def model(images, labels):
        images = tf.reshape(tf.py_func(lambda x: calls.append(1) or x, [images], tf.float32), images.shape)
        return models.huge_mask(tf.nn.dropout(images, rate=0.1), labels)

    searched = models.train(model, 4, **MIXED)
    assert len(calls) == 4 and "On a copy" in findings()[0]["mend"]
    monkeypatch.setattr("tf_ascend.runtime.executor.OBSERVERS", [])
    assert models.train(model, 4, **MIXED) == searched


def test_a_step_that_cannot_be_repeated_still_gets_its_line():
    def model(images, labels):
        noise = tf.map_fn(lambda row: tf.py_func(lambda x: x, [row], tf.float32), images)
        return models.large_sum(images + tf.reshape(noise, images.shape), labels)

    models.train(model, 2, **MIXED)
    found, = findings()
    assert source_at(found).endswith("# large_sum") and "keep_float32" in found["mend"]


SCRIPT = """
import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
rows = np.random.RandomState(0).randn(64, 50).astype("float32") * 10
model = tf.keras.Sequential([tf.keras.layers.Dense(50, input_shape=[50])])
model.compile("adam", lambda true, given: tf.reduce_sum(tf.square(given - true)) / 32)
print(model.fit(tf.data.Dataset.from_tensor_slices((rows, rows)).batch(32), verbose=0).history["loss"][0])
"""


def test_run_finds_it_in_an_unedited_keras_script(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    run = ["run", "--set", "precision_mode=allow_mix_precision"]
    first = cli(*run, "train.py", cwd=tmp_path, env={"TF_ASCEND_REPORT": "report.json"})
    assert first.returncode == 0 and "train.py:7: fp16-saturation" in first.stderr, first.stderr
    fix, = [found["mend"] for found in json.loads((tmp_path / "report.json").read_text())["findings"]
            if found["code"].startswith("fp16")]
    following(fix, tmp_path)
    second = cli(*run, *re.search("`tf-ascend run (.*)`", fix)[1].split(), "train.py", cwd=tmp_path)
    assert "fp16-" not in second.stderr and float(first.stdout) <= 65504 / 32 < 5000 < float(second.stdout)
