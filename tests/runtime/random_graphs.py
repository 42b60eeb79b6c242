"""Random programs whose values do not depend on the order in which TensorFlow runs their ops."""
import itertools
import random

import numpy as np
import tensorflow.compat.v1 as tf

SHAPE = [2, 2]


class Program:
    """Grows a graph in rounds, and makes a few calls after each. One seed always gives one program."""

    def __init__(self, seed, draws=True):
        self.rng, self.calls = random.Random(seed), []
        self.x = tf.placeholder(tf.float32, self.rng.choice([SHAPE, [None, 2]]))
        self.pool, self.set_up = [self.x], []
        self.kinds = [self.arithmetic, self.arithmetic, self.layer, self.layer, self.python, self.table, self.text,
                      self.queue, self.batch, self.counter, self.cond, self.loop, self.waiting, self.function,
                      self.check] + [self.draw] * 2 * draws

    def run(self, sess):
        """Returns every value that was fetched, and how often each Python op was called."""
        values = []
        for _ in range(3):
            for _ in range(self.rng.randint(2, 6)):
                self.pool.append(self.any(self.pool, depth=0))
            signatures = [self.signature() for _ in range(3)]
            while self.set_up:
                sess.run(self.set_up.pop())
            for fetches, fed in signatures * 2:
                feeds = {tensor: np.full(SHAPE, self.rng.uniform(-1, 1), "float32") for tensor in [self.x, *fed]}
                values += [value for value in sess.run(fetches, feeds) if value is not None]
        return values + sess.run(tf.global_variables()), [next(calls) for calls in self.calls]

    def signature(self):
        fetches = self.rng.sample(self.pool[1:], self.rng.randint(1, 2))
        weights = tf.trainable_variables()
        if weights and self.rng.random() < 0.5:
            pairs = [pair for pair in zip(tf.gradients(tf.add_n(fetches), weights), weights) if pair[0] is not None]
            with tf.control_dependencies(fetches + [gradient for gradient, _ in pairs]):
                return fetches + [tf.group([weight.assign_sub(0.1 * tf.tanh(g)) for g, weight in pairs])], []
        hidden = [tensor for tensor in self.pool if tensor.op.type == "Tanh" and tensor.graph.is_feedable(tensor)]
        return fetches, self.rng.sample(hidden, bool(hidden) and self.rng.random() < 0.2)

    def any(self, pool, depth):
        kind = self.rng.choice([kind for kind in self.kinds if depth < 2 or kind not in (self.cond, self.loop)])
        x, y = (self.rng.choice(pool[-3:] if self.rng.random() < 0.7 else pool) for _ in range(2))
        return kind(x, y, depth)

    def body(self, pool, depth):
        pool = list(pool)
        for _ in range(self.rng.randint(1, 2)):
            pool.append(self.any(pool, depth + 1))
        return tf.reshape(tf.sin(pool[-1]), SHAPE)

    def variable(self, value, trainable):
        with tf.init_scope():
            variable = tf.Variable(value, trainable, dtype=tf.float32, use_resource=self.rng.random() < 0.5)
        self.set_up.append(variable.initializer)
        return variable

    def arithmetic(self, x, y, depth):
        return self.rng.choice([lambda: tf.tanh(x), lambda: x * y, lambda: x - y, lambda: tf.reshape(x, SHAPE),
                                lambda: -x, lambda: tf.zeros_like(x) + y, lambda: tf.transpose(x)])()

    def layer(self, x, y, depth):
        return tf.tanh(tf.matmul(x, self.variable([[self.rng.random(), 0.5], [-0.5, 0.2]], trainable=True)))

    def python(self, x, y, depth):
        calls = itertools.count()
        self.calls.append(calls)
        with tf.get_default_graph().gradient_override_map({"PyFunc": "Identity"}):
            return tf.reshape(tf.py_func(lambda value: value + np.float32(next(calls) / 8), [x], tf.float32), SHAPE)

    def table(self, x, y, depth):
        with tf.init_scope():
            table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(np.int64([0, 1]), [0.5, -1.5]), 0.0)
        self.set_up.append(table.initializer)
        return y + table.lookup(tf.cast(x > 0.123, tf.int64))

    def text(self, x, y, depth):
        return y + tf.strings.to_number(tf.as_string(tf.cast(x > 0.123, tf.int32)))

    def queue(self, x, y, depth):
        with tf.init_scope():
            queue = tf.queue.FIFOQueue(400, tf.float32, [[]])
            self.set_up.append(queue.enqueue_many(np.linspace(-1, 1, 400, dtype="float32")))
        return x + queue.dequeue()

    def batch(self, x, y, depth):
        if depth:
            return self.arithmetic(x, y, depth)
        rows = np.linspace(-1, 1, 400, dtype="float32").reshape(-1, *SHAPE)
        iterator = tf.data.make_initializable_iterator(tf.data.Dataset.from_tensor_slices(rows))
        self.set_up.append(iterator.initializer)
        return iterator.get_next()

    def draw(self, x, y, depth):
        return x + tf.random.uniform(tf.shape(y), seed=self.rng.randint(1, 99))

    def counter(self, x, y, depth):
        counter = self.variable(0.0, trainable=False)
        return x + tf.stop_gradient(tf.sin(counter.assign_add(1 + tf.reduce_sum(tf.cast(y > 0.123, tf.float32)))))

    def cond(self, x, y, depth):
        return tf.cond(tf.reduce_sum(y) > 0.123, lambda: self.body([x, y], depth), lambda: self.body([y, x], depth))

    def loop(self, x, y, depth):
        def turn(count, value):
            value = self.body([y, value], depth)
            with tf.control_dependencies([value]):  # Or the next turn could begin before this one has ended.
                return count + 1, value

        return tf.while_loop(lambda count, _: count < 2, turn, [0, tf.reshape(x, SHAPE)], parallel_iterations=1)[1]

    def waiting(self, x, y, depth):
        with tf.control_dependencies([y]):
            return x * 0.5

    def function(self, x, y, depth):
        if depth:
            return x
        inputs = [tf.identity(x), tf.identity(y)]
        result = tf.function(lambda a, b: tf.sigmoid(a) * b, autograph=False)(*inputs)
        tf.gradients(result, inputs)  # This changes the call, which a stock session allows only before it has run.
        return tf.identity(result)  # TensorFlow's optimizer lets no op wait for a call without side effects.

    def check(self, x, y, depth):
        with tf.control_dependencies([tf.assert_less(tf.reduce_max(y), 1e30)]):
            return tf.identity(x)
