"""Small models on small images: four with a known float16 failure, and three sound ones. Each returns its loss."""
import numpy as np
import tensorflow.compat.v1 as tf

import tf_ascend

BATCH, SIDE = 32, 8


def batches(steps):
    random = np.random.RandomState(0)
    shapes = random.rand(10, SIDE, SIDE) > 0.5
    for _ in range(steps):
        labels = random.randint(10, size=BATCH)
        yield (shapes[labels] + random.randn(BATCH, SIDE, SIDE)).astype(np.float32), labels.astype(np.int32)


def cross_entropy(hidden, labels):
    return tf.losses.sparse_softmax_cross_entropy(labels, tf.layers.dense(tf.layers.flatten(hidden), 10))


def vanishing_epsilon(images, labels):
    probabilities = tf.nn.softmax(tf.layers.dense(tf.layers.flatten(images), 10) * 4)
    safe = probabilities + 1e-12  # vanishing_epsilon
    return -tf.reduce_mean(tf.one_hot(labels, 10) * tf.log(safe)) * 10


def huge_mask(images, labels):
    mask = tf.cast(images[:, :, :1] > -1, tf.float32) * tf.cast(images[:, None, :, 0] > -1, tf.float32)
    scores = tf.matmul(tf.layers.dense(images, 16), tf.layers.dense(images, 16), transpose_b=True)
    penalty = (1 - mask) * -1e9
    masked = scores + penalty  # huge_mask
    return cross_entropy(tf.matmul(tf.nn.softmax(masked), images), labels)


def large_sum(images, labels):
    flat = tf.layers.flatten(images)
    errors = tf.square(tf.layers.dense(tf.layers.dense(flat, 16), SIDE * SIDE) * 10 - flat * 10)
    return tf.reduce_sum(errors) / BATCH  # large_sum


def tiny_gradients(images, labels):
    hidden = tf.layers.conv2d(images[..., None], 8, 3, padding="same", activation=tf.nn.relu)
    restored = tf.layers.conv2d(hidden, 1, 3, padding="same")[..., 0]
    return tf.reduce_mean(tf.square(restored - images)) * 1e-5  # tiny_gradients


def resnet(images, labels):
    def convolved(x):
        return tf.layers.batch_normalization(tf.layers.conv2d(x, 8, 3, padding="same"), training=True)

    hidden = tf.nn.relu(convolved(images[..., None]))
    for _ in range(2):
        hidden = tf.nn.relu(hidden + convolved(tf.nn.relu(convolved(hidden))))
    return cross_entropy(tf.reduce_mean(hidden, [1, 2]), labels)


def lstm(images, labels):
    cell = tf.nn.rnn_cell.DropoutWrapper(tf.nn.rnn_cell.LSTMCell(16), output_keep_prob=0.8)
    return cross_entropy(tf.nn.dynamic_rnn(cell, images, dtype=tf.float32)[0][:, -1], labels)


def transformer(images, labels):
    def normalized(x):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.rsqrt(variance + 1e-12)

    hidden, mask = tf.layers.dense(images, 16), tf.linalg.band_part(tf.ones([SIDE, SIDE]), -1, 0)
    for _ in range(2):
        query, key, value = (tf.layers.dense(hidden, 16) for _ in range(3))
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / 4 + (1 - mask) * -1e4)
        hidden = normalized(hidden + tf.nn.dropout(tf.matmul(weights, value), rate=0.1))
        hidden = normalized(hidden + tf.layers.dense(tf.layers.dense(hidden, 32, tf.nn.relu), 16))
    return cross_entropy(hidden, labels)


def train(model, steps=40, loss_scale=None, **options):
    """Returns the loss of each step."""
    with tf.Graph().as_default():
        tf.set_random_seed(1)
        images, labels = tf.placeholder(tf.float32, [BATCH, SIDE, SIDE]), tf.placeholder(tf.int32, [BATCH])
        loss, optimizer = model(images, labels), tf.train.AdamOptimizer(0.01, epsilon=1e-12)
        step = (tf_ascend.LossScaleOptimizer(optimizer, loss_scale) if loss_scale else optimizer).minimize(loss)
        with tf_ascend.Session(**options) as session:
            session.run(tf.global_variables_initializer())
            return [session.run([step, loss], {images: x, labels: y})[1] for x, y in batches(steps)]
