"""`run --loss-scale` on scripts that know nothing of it."""
import json
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow.compat.v1 as tf

SCRIPT = '''
import json
import keras  # It imports TensorFlow.
import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()

class ByHand(tf.train.Optimizer):
    def __init__(self):
        super().__init__(False, "ByHand")

    def apply_gradients(self, grads_and_vars, global_step=None, name=None):
        return tf.group([weight.assign(weight - 1e7 * gradient) for gradient, weight in grads_and_vars], name=name)

def tiny(value):  # Its gradient flushes to zero in float16, unless it is scaled.
    return tf.cast(tf.cast(value, tf.float16) * 1, tf.float32) * 1e-8

def session(update):
    with tf.Graph().as_default():
        weight, x = tf.Variable(1.0), tf.placeholder(tf.float32, [])
        init = tf.global_variables_initializer()  # Before there is a scale.
        step = update(tiny(weight) * x, weight)
        with tf.Session() as sess:
            sess.run(init)
            for value in (1, np.nan):
                sess.run(step, {x: value})
            return float(sess.run(weight))

def fit(keras):
    model = keras.Sequential([keras.layers.Dense(1, input_shape=[1], use_bias=False, kernel_initializer="ones")])
    model.compile(getattr(keras.optimizers, "legacy", keras.optimizers).SGD(1e7), lambda y, output: tiny(output))
    for value in (1, np.nan):
        model.train_on_batch([[value]], [[0]])
    return float(model.get_weights()[0])

sgd = lambda: tf.train.GradientDescentOptimizer(1e7)
import tf_ascend

def refusal(update):
    try:
        session(update)
    except Exception as error:
        return str(error)

results = {
    "no optimizer": refusal(lambda loss, weight: weight.assign_sub(tf.gradients(loss, weight)[0])),
    "imported": refusal(lambda *_: tf.train.import_meta_graph("g.meta", import_scope="old") and "old/step"),
    "minimize": session(lambda loss, weight: sgd().minimize(loss)),
    "by hand": session(lambda loss, weight: ByHand().apply_gradients(
        zip(tf.clip_by_global_norm(tf.gradients(loss, [weight]), 1.0)[0], [weight]))),
    "own scaler": session(lambda loss, weight: tf_ascend.LossScaleOptimizer(sgd(), 2.0**14).minimize(loss)),
    "tf.keras": fit(tf.keras), "keras": fit(keras)}
print(json.dumps(results))
'''


def test_every_kind_of_optimizer_is_scaled_and_skips_or_is_refused(tmp_path, monkeypatch, graph):
    tf.train.GradientDescentOptimizer(1).minimize(tf.Variable(1.0) ** 2, name="step")
    tf.train.export_meta_graph(str(tmp_path / "g.meta"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "tf_ascend", "run", "--loss-scale", "dynamic", "--report", "r.json", "train.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert "train.py:46 changes Variable without an optimizer" in results.pop("no optimizer")
    assert "cannot reach the gradient of old/Variable" in results.pop("imported")
    assert results == pytest.approx(dict.fromkeys(results, 0.9), rel=1e-3)
    training = json.loads((tmp_path / "r.json").read_text())["training"]
    assert (training["steps"], training["skipped_steps"], training["loss_scale"]) == (10, 5, 2**14)
