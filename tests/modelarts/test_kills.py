"""Real training, killed at seeded moments of its uploads to MinIO. Each restart is on a new, empty node."""
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys

import pytest

from tests import support
from tests.modelarts.processes import hurried_boot, started
from tests.storage.trees import write_tree
from tf_ascend import storage
from tf_ascend.cli import main

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a trainer that dies with its boot file")
KILLS = int(os.environ.get("KILLS", 2))  # Each costs a start of TensorFlow. Ask for more after a change to uploads.
ONE_NAME = """
import sys, time, tensorflow.compat.v1 as tf
weights = tf.Variable(tf.zeros([300000]))
step = weights.assign_add(tf.ones([300000]))
saver = tf.train.Saver()
with tf.Session() as session:
    last = tf.train.latest_checkpoint("out")
    saver.restore(session, "out/模型.ckpt") if last else session.run(weights.initializer)
    print("Resuming at step %d" % session.run(weights)[0])
    while "--stop" not in sys.argv:
        session.run(step)
        saver.save(session, "out/模型.ckpt")
        time.sleep(0.05)
"""


def newest_step(bucket, prefix, folder):
    """Downloads the outputs as a user would, and reads every tensor of the checkpoint that they name."""
    tf = pytest.importorskip("tensorflow")
    storage.copy(f"{bucket.url}/{prefix}", folder)
    name = os.path.basename(tf.train.get_checkpoint_state(str(folder)).model_checkpoint_path)
    reader = tf.train.load_checkpoint(str(folder / name))
    tensors = {key: reader.get_tensor(key) for key in reader.get_variable_to_shape_map()}
    return int(tensors["global_step"] if "global_step" in tensors else tensors["Variable"][0])


def kill_and_restart(bucket, relay, tmp_path, words, prefix, seed):
    """Yields the step that OBS holds after each kill."""
    moments = random.Random(seed)
    for number in range(KILLS):
        requests, moment = itertools.count(), moments.randrange(4, 24)

        def kill(line, requests=requests, moment=moment):
            changes = line.startswith(("PUT", "DELETE")) and re.search("ckpt[.-]|/checkpoint ", line)
            if changes and bucket.get(f"{prefix}checkpoint") and next(requests) >= moment:
                job.kill()
                return b""

        relay.fault = kill
        with started(*words, env={"TF_ASCEND_BACKEND": "plain"}, stdout=subprocess.DEVNULL) as job:
            assert job.wait(600) == -9
        relay.fault = lambda line: None
        shutil.rmtree(os.environ["TMPDIR"])
        os.mkdir(os.environ["TMPDIR"])
        yield newest_step(bucket, prefix, tmp_path / f"fetched{number}")


def test_a_script_that_saves_under_one_name(bucket, relay, tmp_path):
    script = write_tree(tmp_path / "mine", {"train.py": ONE_NAME}) / "train.py"
    assert main(["modelarts", "pack", str(script), f"--out={tmp_path}/code", "--output-dir=out"]) == 0
    words = [*hurried_boot(tmp_path / "code"), f"--train_url={bucket.url}/out/"]
    steps = list(kill_and_restart(bucket, relay, tmp_path, words, "out/", seed=1))
    done = support.python(*words, "--stop", env={"TF_ASCEND_BACKEND": "plain"})
    assert done.returncode == 0, done.stdout + done.stderr
    assert steps == sorted(steps) and int(re.search(r"Resuming at step (\d+)", done.stdout)[1]) >= steps[-1] > 0
    assert not any("spare" in key for key in bucket.keys("out/"))


def test_a_shipped_model(bucket, relay, tmp_path):
    assert main(["modelarts", "pack", "lenet", f"--out={tmp_path}/code"]) == 0
    words = [*hurried_boot(tmp_path / "code"), f"--train_url={bucket.url}/out/", "--batch_size=8",
             "--checkpoint_steps=5"]
    steps = list(kill_and_restart(bucket, relay, tmp_path, [*words, "--train_steps=100000"], "out/0/ckpt/", seed=2))
    done = support.python(*words, f"--train_steps={steps[-1] + 1}", env={"TF_ASCEND_BACKEND": "plain"})
    assert done.returncode == 0, done.stdout + done.stderr
    assert steps == sorted(steps) and json.loads(bucket.get("out/0/summary.json"))["first_step"] >= steps[-1] > 0
