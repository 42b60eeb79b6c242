import json
import os
import sys

import pytest

from tests.storage.trees import write_tree
from tests.support import cli
from tf_ascend.base.errors import UserError
from tf_ascend.cli import main
from tf_ascend.jobs.modelarts.overrides import overridden
from tf_ascend.options.run_flags import RunFlags

PACKED = RunFlags().updated([("set", "hcom_parallel=1"), ("max_steps", "9"), ("dump", "a.h5"), ("dump_step", "1")])
TRAINER = """
import tensorflow.compat.v1 as tf
import helper
tf.disable_v2_behavior()
x = tf.placeholder(tf.float32, [2])
step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean((x - tf.Variable(0.0)) ** 2))
sess = tf.Session()
sess.run(tf.global_variables_initializer())
for _ in range(100):
    sess.run(step, {x: [1, 3]})
"""


@pytest.mark.parametrize("words, own, ours, left", [
    ("--max-steps=3 --lr 1", [], "--set=hcom_parallel=True --max-steps=3 --dump=a.h5 --dump-step=1", "--lr 1"),
    ("--max_steps 3 --tf_ascend_max_steps 4 x --dump=off", ["max_steps"], "--set=hcom_parallel=True --max-steps=4",
     "--max_steps 3 x"),
    ("--set=hcom_parallel=0 --max-steps=off --dump=off --loss-scale=dynamic", [],
     "--set=hcom_parallel=False --loss-scale=dynamic", "")])
def test_a_job_overrides_what_was_packed_but_leaves_the_script_its_own_flags(words, own, ours, left):
    flags, rest = overridden(PACKED, words.split(), own)
    assert (flags.words(), rest) == (ours.split(), left.split())


@pytest.mark.parametrize("word", ["--max-steps=0", "--max-steps=1", "--tf_ascend_max_step=3", "--loss-scale=-1"])
def test_a_wrong_override_fails_the_job(word):
    with pytest.raises(UserError, match=word.partition("=")[0]):
        overridden(PACKED, [word], [])


@pytest.mark.parametrize("words, cause", [
    ("lenet --max-steps=3", "is for scripts"), ("train.py --dump=/tmp/a.h5", "would not come back"),
    ("train.py --dump=a.h5 --load=cpu.h5", "no reference dump"), ("train.py --set=precison_mode=x", "Did you mean")])
def test_pack_refuses_flags_that_would_fail_the_job(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(write_tree(tmp_path, {"train.py": ""}))
    assert main(["modelarts", "pack", *words.split(), "--out=job"]) == 2 and cause in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="starts a shell script")
def test_a_short_first_job_brings_back_its_report_its_speed_and_a_dump(tmp_path, monkeypatch):
    monkeypatch.chdir(write_tree(tmp_path, {
        "code/start.sh": f'"{sys.executable}" src/train.py', "code/src/train.py": TRAINER,
        "code/src/helper.py": "def unused():\n    import cv2"}))
    assert cli("run", "--max-steps=1", "--dump=../cpu.h5", "start.sh", cwd="code").returncode == 0
    packed = ["--max-steps=50", "--dump=dumps/npu.h5", "--load=cpu.h5"]
    assert main(["modelarts", "pack", "code/start.sh", "--out=job", *packed]) == 0
    assert "opencv" in (tmp_path / "job/pip-requirements.txt").read_text()
    done = cli("modelarts", "try", "job", "--train_url=out", "--max-steps=4")
    assert done.returncode == 0, done.stdout + done.stderr
    (report,) = tmp_path.glob("out/job_logs/*.json")
    training = json.loads(report.read_text())["training"]
    assert (training["steps"], training["first_loss"]) == (4, 5) and training["samples_per_second"] > 0
    assert main(["compare", "cpu.h5", "out/dumps/npu.h5"]) == 0
