"""A stock script with one changed import. Its batches differ in size, which needs no option.

    python examples/drop_in_session.py
"""
import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend import Session, report

tf.disable_v2_behavior()
points = np.linspace(-1, 1, 100)
x, y = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.float32, [None])
slope, offset = tf.Variable(0.0), tf.Variable(0.0)
train_op = tf.train.GradientDescentOptimizer(0.3).minimize(tf.reduce_mean(tf.square(slope * x + offset - y)))

with Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(30):
        for batch in np.split(points, [40, 80]):  # 40, 40 and 20 points.
            sess.run(train_op, {x: batch, y: 3 * batch + 1})
    print("y = {:.2f} x + {:.2f}".format(*sess.run([slope, offset])))
print("back end:", report()["backend"])
