"""What the checks add to a session's first training run, and whether that grows with the graph faster than linearly."""
import os
import statistics
import time

import numpy as np
import tensorflow.compat.v1 as tf

import tf_ascend
from tf_ascend.analysis import checks
from tf_ascend.runtime.monitor import SessionMonitor

spent = []


def timed(function):
    def call(*args):
        start = time.process_time()
        result = list(function(*args) or ())
        spent.append(time.process_time() - start)
        return result

    return call


def first_run(layers):
    """Returns the graph's ops, the CPU seconds of the checks, and those of the rest of the run."""
    with tf.Graph().as_default() as graph:
        y = x = tf.placeholder(tf.float32, [None, 16])
        for _ in range(layers):
            y += tf.nn.dropout(tf.layers.dense(y, 16, tf.tanh), rate=0.1)
        step = tf.train.AdamOptimizer().minimize(tf.reduce_mean(y))
        with tf_ascend.Session() as sess:
            sess.run(tf.global_variables_initializer())
            spent.clear()
            start = time.process_time()
            sess.run(step, {x: np.ones([8, 16])})
            return graph.version, sum(spent), time.process_time() - start - sum(spent)


def main():
    os.environ["TF_ASCEND_BACKEND"] = "rehearsal"
    tf.logging.set_verbosity(tf.logging.ERROR)
    checks.CHECKS = [timed(check) for check in checks.CHECKS]
    SessionMonitor._check_chip = timed(SessionMonitor._check_chip)
    first_run(1)  # The table of kernels is read once in a process.
    for layers in (10, 40, 160):
        runs = [first_run(layers) for _ in range(3)]
        ops, share = runs[0][0], statistics.median(checking / rest for _, checking, rest in runs)
        each = statistics.median(checking for _, checking, _ in runs) / ops * 1e6
        print(f"{ops:,} ops: the checks add {share:.2f} to the first run (target 0.2), {each:.0f} microseconds an op")


if __name__ == "__main__":
    main()
