"""CPU time of a training step in simulated float16, against the same step in stock TensorFlow, interleaved."""
import os
import statistics
import sys
import time

import numpy as np
import tensorflow.compat.v1 as tf

import tf_ascend
from models.lenet.network import lenet

BATCH = 64


def cnn(images):
    hidden = tf.cast(images, tf.float32) / 255
    for strides in (1, 2, 1, 2):
        hidden = tf.layers.conv2d(hidden, 64, 3, strides, "same", use_bias=False)
        hidden = tf.nn.relu(tf.layers.batch_normalization(hidden, training=True))
    return tf.layers.dense(tf.reduce_mean(hidden, [1, 2]), 10)


def lstm(images):
    rows = tf.cast(images[..., 0], tf.float32) / 255
    return tf.layers.dense(tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(128), rows, dtype=tf.float32)[1].h, 10)


def ratios(network, rounds):
    """Returns the median ratio to the plain step, for each setting of TF_ASCEND_FLOAT16."""
    random = np.random.RandomState(0)
    config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    with tf.Graph().as_default():
        images, labels = tf.placeholder(tf.uint8, [BATCH, 28, 28, 1]), tf.placeholder(tf.int32, [BATCH])
        feeds = {images: random.randint(256, size=images.shape, dtype="uint8"), labels: random.randint(10, size=BATCH)}
        step = tf.train.MomentumOptimizer(1e-3, 0.9).minimize(
            tf.losses.sparse_softmax_cross_entropy(labels, network(images)))
        start, sessions = tf.global_variables_initializer(), {}
        for switch in ("plain", "off", "on"):
            os.environ["TF_ASCEND_FLOAT16"] = switch
            sessions[switch] = tf.Session(config=config) if switch == "plain" else tf_ascend.Session(
                config=config, precision_mode="allow_mix_precision")
            for fetch in (start, step):
                sessions[switch].run(fetch, feeds)
        seconds = {switch: [] for switch in sessions}
        for _ in range(rounds):
            for switch, session in sessions.items():
                before = time.process_time()
                session.run(step, feeds)
                seconds[switch].append(time.process_time() - before)
    return {switch: statistics.median(np.divide(seconds[switch], seconds["plain"])) for switch in ("off", "on")}


def main():
    os.environ.update(TF_ASCEND_BACKEND="rehearsal", TF_ASCEND_IGNORE="no-loss-scaling")
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.disable_v2_behavior()
    missed = False
    for network, rounds, target in ((lenet, 100, 1.3), (cnn, 12, 1.6), (lstm, 50, 2.5)):
        found = ratios(network, rounds)
        print(f"{network.__name__:6} float16 {found['on']:.2f} (target {target}); switched off {found['off']:.2f}")
        missed |= found["on"] > target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
