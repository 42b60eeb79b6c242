"""The last lines of a run."""
from tests.support import cli

SCRIPT = """
import tempfile, tensorflow.compat.v1 as tf, tf_ascend
def model_fn(features, mode):
    maps = tf.pad(features * tf.get_variable("w", []), [[0, 0], [1, 1]], "REFLECT")
    loss = tf.reduce_sum(tf.where(tf.is_nan(maps), maps * 0, maps))
    step = tf.train.AdamOptimizer().minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)
data = lambda: tf.data.Dataset.from_tensors(tf.ones([4, 4])).repeat()
tf_ascend.Estimator(model_fn, "model", config=tf.estimator.RunConfig()).train(data, max_steps=10)
"""


def test_a_run_ends_with_the_verdict_then_faults_then_hints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.py").write_text(SCRIPT)
    done = cli("run", "--set", "iterations_per_loop=5", "job.py")
    lines = done.stderr.rpartition("tf_ascend: ")[2].splitlines()
    assert lines[0].startswith("found 1 warning"), done.stderr  # So the Estimator loops, as it was asked to.
    steps = [line.strip() for line in lines if line.strip()[0].isdigit()]
    assert steps[0].startswith("1. job.py:5: ") and steps[0].endswith("[nan-guard]")
    assert steps[1].startswith("1. job.py:4: MirrorPad") and len(steps) == 2


def test_a_failed_script_is_not_called_faultless(tmp_path):
    (tmp_path / "job.py").write_text("raise KeyError")
    assert "tf_ascend: the script failed" in cli("run", str(tmp_path / "job.py")).stderr
