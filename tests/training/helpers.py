import numpy as np
import tensorflow.compat.v1 as tf

import tf_ascend

ADAPTER = "npu_bridge" if tf.__version__.startswith("1.") else "npu_device"
ROWS = np.random.RandomState(0).rand(50, 4).astype("float32")


def entry_of(config):
    """The one NpuOptimizer entry, as {key: (field, value)}."""
    (entry,) = [one for one in config.graph_options.rewrite_options.custom_optimizers if one.name == "NpuOptimizer"]
    fields = {key: value.WhichOneof("value") for key, value in entry.parameter_map.items()}
    return {key: (field, getattr(entry.parameter_map[key], field)) for key, field in fields.items()}


def pasted_config(**typed):
    """A config as the vendor's guide has it written."""
    config = tf.ConfigProto()
    entry = config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
    for key, (field, value) in typed.items():
        setattr(entry.parameter_map[key], field, value)
    return config


def findings(severity=None):
    return [found["code"] for found in tf_ascend.report()["findings"] if severity in (None, found["severity"])]


def regression(x):
    """Returns the loss and the weights of a linear model."""
    weights = tf.get_variable("weights", initializer=np.full([4, 1], 0.5, "float32"))
    return tf.reduce_mean(tf.square(tf.matmul(x, weights) - 3 * x[:, :1])), weights


def fed_training():
    x = tf.placeholder(tf.float32, [None, 4], name="x")
    loss, _ = regression(x)
    return x, loss, tf.train.GradientDescentOptimizer(0.1).minimize(loss)


def endless_batches():
    return tf.data.Dataset.from_tensor_slices(ROWS).repeat().batch(8, drop_remainder=True)


def model_fn(features, mode):
    loss, weights = regression(features)
    train_op = tf.train.AdamOptimizer(0.1).minimize(loss, tf.train.get_global_step()) if mode == "train" else None
    rows = tf.metrics.true_positives(*[tf.ones_like(features[:, 0])] * 2)
    return tf.estimator.EstimatorSpec(mode, tf.matmul(features, weights), loss, train_op, {"rows": rows})
