"""Tags each word of made-up sentences. Plain TensorFlow, with two faults that only an NPU shows.

    python train.py
    tf-ascend port --out delivery train.py
"""
import argparse

import numpy as np
import tensorflow.compat.v1 as tf

WORDS, TAGS, WIDTH, LONGEST = 200, 5, 32, 24

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--batch_size", type=int, default=16)
parser.add_argument("--pad_to", type=int, help=f"one length for all batches, from {LONGEST} (default: each its own)")
parser.add_argument("--model_dir", default="model")
args = parser.parse_args()


def batches():
    """Yields words and their tags. Word 0 is the padding."""
    random = np.random.RandomState(0)
    while True:
        lengths = random.randint(3, random.randint(5, LONGEST + 1) + 1, args.batch_size)
        words = random.randint(1, WORDS, (args.batch_size, LONGEST))
        words[np.arange(LONGEST) >= lengths[:, None]] = 0
        words = np.pad(words, [(0, 0), (0, args.pad_to or 0)], "constant")[:, :args.pad_to or lengths.max()]
        yield words, words % TAGS


tf.disable_v2_behavior()
tf.set_random_seed(0)
words = tf.placeholder(tf.int32, [None, None], name="words")
tags = tf.placeholder(tf.int32, [None, None], name="tags")

with tf.variable_scope("embedding"):
    mask = tf.cast(words > 0, tf.float32)
    vectors = tf.gather(tf.get_variable("table", [WORDS, WIDTH]), words) * mask[..., None]
with tf.variable_scope("encoder"):
    hidden = tf.layers.dense(vectors, WIDTH, tf.tanh, use_bias=False)
with tf.variable_scope("normalize"):
    # The padding has length 0, and float16 rounds 1e-12 to 0: the chip divides 0 by 0.
    hidden = hidden / tf.sqrt(tf.reduce_sum(hidden * hidden, -1, keepdims=True) + 1e-12)
with tf.variable_scope("classifier"):
    logits = tf.layers.dense(hidden, TAGS)
loss = tf.losses.sparse_softmax_cross_entropy(tags, logits, weights=mask, scope="loss")
step = tf.train.AdamOptimizer(0.01).minimize(loss)
saver = tf.train.Saver()

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for number, batch in zip(range(1, args.steps + 1), batches()):
        value, _ = sess.run([loss, step], dict(zip([words, tags], batch)))
        if number % 50 == 0:
            print(f"step {number}: loss {value:.4f}")
    tf.gfile.MakeDirs(args.model_dir)
    print("saved", saver.save(sess, f"{args.model_dir}/tagger"))
