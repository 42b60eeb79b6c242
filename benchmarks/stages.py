"""The CPU time of a session's first run on a large graph, and of a step that is cut into stages."""
import time

import numpy as np
import tensorflow.compat.v1 as tf

import tf_ascend
from models.lenet.network import lenet
from tf_ascend.graph.signature import Request
from tf_ascend.runtime.executor import executor_of

OPS = 50000


def chain(x):
    return tf.tanh(x)


def variables(x):
    return x * tf.assign_add(tf.Variable(1.0), 1.0)


def conds(x):
    return tf.cond(x[0] > 0, lambda: x + x, lambda: x * x)


def host_op_in_the_middle(x):
    is_middle = tf.get_default_graph().version // 8 % 500 == 250
    return tf.py_func(lambda value: value, [x], tf.float32) if is_middle else tf.tanh(x * tf.Variable(1.0)) + 1


def cpu_seconds(work, *args):
    start = time.process_time()
    result = work(*args)
    return time.process_time() - start, result


def stacked(layer, size):
    """Builds `size` ops or a few more, as deep as they are many, behind a dataset. Returns the last tensor."""
    y = tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensors([1.0]).repeat()).get_next()
    while y.graph.version < size:
        y = layer(y)
    return y


def time_first_run(layer, size):
    """Times the copy, the passes and the analysis. What TensorFlow does at a first run is left out."""
    with tf.Graph().as_default(), tf_ascend.Session() as sess:
        building, y = cpu_seconds(stacked, layer, size)
        executor, request = executor_of(sess), Request((), [y], ())
        executor.start()
        ours, _ = cpu_seconds(lambda: executor.monitor.analyse(request.signature, executor.plan(request)))
    print(f"{layer.__name__:22} {size:6} ops: {ours:.2f} s, {ours / building:.2f} of building the graph", flush=True)


def time_staged_step():
    """LeNet with labels from a vocabulary, against one run under a mixed config made by hand."""
    with tf.Graph().as_default():
        images, words = tf.placeholder(tf.uint8, [64, 28, 28, 1]), tf.placeholder(tf.string, [64])
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(list("0123456789"), list(range(10))), 0)
        loss = tf.losses.sparse_softmax_cross_entropy(table.lookup(words), lenet(images))
        fetches = [loss, tf.train.GradientDescentOptimizer(0.01).minimize(loss)]
        feeds = {images: np.random.RandomState(0).randint(256, size=images.shape, dtype="uint8"), words: ["7"] * 64}
        mixed = tf.ConfigProto(graph_options={"rewrite_options": {"remapping": "OFF"}})
        mixed.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer").parameter_map[
            "mix_compile_mode"].b = True
        sessions = [tf.Session(config=tf_ascend.config_proto()), tf.Session(config=mixed)]
        for sess in sessions:
            sess.run(tf.global_variables_initializer())
            sess.run(tf.tables_initializer())
        turns = [[cpu_seconds(sess.run, fetches, feeds)[0] for sess in sessions] for _ in range(300)]
    print(f"a staged step costs {np.median([staged / whole for staged, whole in turns]):.2f} of one under mixed "
          "compilation")


def main():
    tf.logging.set_verbosity(tf.logging.ERROR)
    for layer in (chain, variables, conds, host_op_in_the_middle):
        for size in (OPS // 10, OPS):
            time_first_run(layer, size)
    time_staged_step()


if __name__ == "__main__":
    main()
