"""The CPU time of `port` on a healthy script, against that of the same 20 steps under plain Python."""
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tf_ascend.jobs.process import importing_environment

STEPS, BATCH_SIZE, TARGET = 20, 64, 5
SCRIPT = """
import sys
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
steps, batch_size = map(int, sys.argv[1:])
images, labels = tf.placeholder(tf.float32, [batch_size, 28, 28, 1]), tf.placeholder(tf.int32, [batch_size])
x = images
for filters in (32, 64):
    x = tf.layers.max_pooling2d(tf.layers.conv2d(x, filters, 5, activation=tf.nn.relu), 2, 2)
logits = tf.layers.dense(tf.layers.dense(tf.layers.flatten(x), 256, tf.nn.relu), 10)
step = tf.train.MomentumOptimizer(0.01, 0.9).minimize(tf.losses.sparse_softmax_cross_entropy(labels, logits))
random = np.random.RandomState(0)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(steps):
        sess.run(step, {images: random.rand(*images.shape), labels: random.randint(10, size=batch_size)})
"""


def cpu_seconds(folder, *words):
    before = sum(os.times()[2:4])
    subprocess.run([sys.executable, *map(str, words)], cwd=folder, env=importing_environment(), check=True,
                   capture_output=True)
    return sum(os.times()[2:4]) - before


def main():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(SCRIPT)
        start_up = cpu_seconds(folder, "train.py", 0, BATCH_SIZE)
        steps = cpu_seconds(folder, "train.py", STEPS, BATCH_SIZE) - start_up
        port = cpu_seconds(folder, "-m", "tf_ascend", "port", "--out=out", "train.py", STEPS, BATCH_SIZE)
    print(f"start-up {start_up:.1f} s, plain steps {steps:.1f} s, port {port:.1f} s: "
          f"{(port - start_up) / steps:.1f} times the steps, plus start-up (target {TARGET})")


if __name__ == "__main__":
    main()
