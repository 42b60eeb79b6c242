import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import tf_ascend
from tf_ascend.runtime.observers import Observer
from tf_ascend.runtime.process import PROCESS


@pytest.mark.parametrize("backend", ["plain", "rehearsal"])
@pytest.mark.parametrize("through_host", [False, True])
@pytest.mark.parametrize("wanted", ["error", "loss"])  # The step computes the first anyway.
def test_an_observer_sees_each_step_and_adds_no_device_graph(fresh_report, monkeypatch, backend, through_host, wanted):
    monkeypatch.setenv("TF_ASCEND_BACKEND", backend)
    seen, asked = [], []

    class Watcher(Observer):
        @classmethod
        def of(cls, run):
            asked.append(run.request)
            cls.fetches = [tf.get_default_graph().get_tensor_by_name(f"{wanted}:0")]
            return cls()

        def before(self, feeds):
            if len(seen) == 2:
                raise KeyError

        def after(self, feeds, values):
            seen.append((float(*feeds.values()), float(values[self.fetches[0]])))

    def train(observers):
        PROCESS.reset()
        PROCESS.observers += observers
        with tf.Graph().as_default(), tf_ascend.Session() as sess:
            x, weight = tf.placeholder(tf.float32, []), tf.Variable(3.0)
            fed = tf.reshape(tf.py_func(np.float32, [x * 1], tf.float32), []) if through_host else x
            loss = tf.square(tf.subtract(weight, fed, name="error"), name="loss")
            step = tf.train.GradientDescentOptimizer(0.25).minimize(loss)
            sess.run(weight.initializer)
            assert [sess.run([step, x], {x: 1.0}) for _ in range(2)] == [[None, 1.0]] * 2
            if observers:
                with pytest.raises(KeyError):
                    sess.run(step, {x: 1.0})
            assert sess.run(weight) == 1.5
        report = tf_ascend.report()
        return report["builds"], [(graph["fetches"], graph["runs"]) for graph in report["graphs"]]

    assert train([Watcher]) == train([])
    assert seen == {"error": [(1, 2), (1, 1)], "loss": [(1, 4), (1, 1)]}[wanted]
    assert len(asked) == 1
