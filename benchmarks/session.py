"""`Session.run` against `tf.Session.run` and the raw call, interleaved in one process; memory; start-up."""
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.client.session import BaseSession

import tf_ascend
from models.lenet.network import lenet
from tf_ascend.runtime.process import PROCESS


class StockSession(tf.Session):
    """Keeps TensorFlow's own methods after tf_ascend has wrapped BaseSession."""

    run, _do_run = BaseSession.run, BaseSession._do_run


def tiny_step():
    x, y = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.float32, [None, 1])
    loss = tf.reduce_mean(tf.square(tf.matmul(x, tf.Variable(tf.zeros([4, 1]))) - y))
    return loss, {x: np.ones([8, 4], "float32"), y: np.ones([8, 1], "float32")}


def lenet_step():
    images, labels = tf.placeholder(tf.uint8, [None, 28, 28, 1]), tf.placeholder(tf.int32, [None])
    random = np.random.RandomState(0)
    feeds = {images: random.randint(256, size=[64, 28, 28, 1], dtype="uint8"), labels: random.randint(10, size=64)}
    return tf.losses.sparse_softmax_cross_entropy(labels, lenet(images)), feeds


def contenders(build):
    """One training step, as each kind of session runs it."""
    with tf.Graph().as_default():
        loss, feeds = build()
        train = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
        config = tf.ConfigProto()
        config.graph_options.rewrite_options.remapping = config.graph_options.rewrite_options.OFF
        calls = {}
        for name in ("stock", "plain", "measured", "rehearsal"):
            os.environ["TF_ASCEND_BACKEND"] = "plain" if name in ("stock", "plain") else "rehearsal"
            PROCESS.audits_all = name == "measured"  # As under `run`.
            sess = (StockSession if name == "stock" else tf_ascend.Session)(config=config)
            sess.run(tf.global_variables_initializer())
            calls[name] = lambda sess=sess: sess.run([loss, train], feeds)
            calls[name]()
    arguments = ({key._as_tf_output(): value.astype(key.dtype.as_numpy_dtype) for key, value in feeds.items()},
                 [loss._as_tf_output()], [train._c_op])
    calls["raw"] = lambda: sess._call_tf_sessionrun(None, *arguments, None)
    return calls


def ratios(calls, rounds, steps):
    """The median over the rounds of each call's time, over that of `stock` in the same round, and its `seconds`."""
    seconds = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(steps):
                call()
            seconds[name].append(time.perf_counter() - start)
    found = {name: statistics.median(np.divide(times, seconds["stock"])) for name, times in seconds.items()}
    return {**found, "seconds": statistics.median(seconds["stock"]) / steps}


def resident_mb():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def seconds_of(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def start_up():
    """Differences are taken within a round, since TensorFlow's import varies by more than `run` adds."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text("import tensorflow as tf\ntf.Session().run(tf.constant(1))\n")
        added = [seconds_of("-m", "tf_ascend", "run", script) - seconds_of(script) for _ in range(11)]
    print(f"run adds {statistics.median(added):.2f} s to start-up (target 0.3 s)")
    for_help = [seconds_of("-m", "tf_ascend", "--help") for _ in range(11)]
    print(f"tf-ascend --help takes {statistics.median(for_help):.2f} s (target 0.3 s)")


def main():
    tf.logging.set_verbosity(tf.logging.ERROR)
    calls = contenders(tiny_step)
    tiny = ratios(calls, rounds=40, steps=200)
    print(f"tiny fed step, of tf.Session.run: plain {tiny['plain']:.2f} (target 0.3), "
          f"rehearsal {tiny['rehearsal']:.2f} (target 0.4), the raw call {tiny['raw']:.2f}")
    before = resident_mb()
    for _ in range(100_000):
        calls["rehearsal"]()
    print(f"memory over 100,000 rehearsed steps: {resident_mb() - before:+.1f} MB (target: flat)")
    real = ratios(contenders(lenet_step), rounds=40, steps=5)
    print(f"rehearsed LeNet step: {real['rehearsal']:.2f} of tf.Session.run (target 1.0), "
          f"{real['rehearsal'] / real['plain']:.2f} of plain")
    added = (tiny["measured"] - tiny["rehearsal"]) * tiny["seconds"]  # Beside a LeNet step it is lost in the noise.
    print(f"measuring adds {added * 1e6:.0f} microseconds, {added / real['seconds']:.1%} of a LeNet step (target 2%)")
    start_up()


if __name__ == "__main__":
    main()
