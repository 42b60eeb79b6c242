"""Placement itself: the machine's op list, and graphs too deep for recursion."""
import json

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import tf_ascend
from tests.rehearsal.helpers import LAZY, by_hand, found
from tests.rehearsal.scripts import ROWS, on_host
from tf_ascend import Session


def use_op_list(monkeypatch, folder, ops):
    path = folder / "framework/built-in/tensorflow/npu_supported_ops.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(ops))
    monkeypatch.setenv("ASCEND_OPP_PATH", str(folder))


@pytest.mark.parametrize("mixed, on_host", [(False, ["Tanh"]), (True, ["Exp", "Tanh"])])
def test_the_machines_own_list_decides_and_gray_ops_stay_in_mixed_mode(monkeypatch, tmp_path, mixed, on_host):
    use_op_list(monkeypatch, tmp_path, {"Square": {"isGray": False}, "Exp": {"isGray": True}})
    x = tf.placeholder(tf.float32, [2])
    y = tf.tanh(tf.exp(tf.square(x)))  # here
    with Session(mix_compile_mode=mixed) as sess:
        sess.run(y, {x: [1, 2]})
    assert tf_ascend.report()["graphs"][0]["host_ops"] == on_host
    assert "built-in" not in found("host-work")[0]["message"]


def test_an_op_list_that_is_damaged_is_named(monkeypatch, tmp_path):
    use_op_list(monkeypatch, tmp_path, ["Square"])
    with pytest.raises(Exception, match="npu_supported_ops.json is not a JSON object"), Session() as sess:
        sess.run(tf.constant(1))


def test_a_deep_graph_with_many_host_ops_has_one_device_graph_between_each_pair():
    x = y = tf.placeholder(tf.float32, [])
    for _ in range(600):
        y = tf.negative(tf.py_func(lambda value: value, [y], tf.float32))
    with tf.Session(config=by_hand(**LAZY)) as sess:
        assert sess.run(y, {x: 2}) == 2
    assert tf_ascend.report()["builds"] == 600


def test_the_gradient_of_a_branch_that_is_not_taken_is_not_fetched_to_see_its_shape():
    x, flag = tf.placeholder(tf.float32, [10, 4]), tf.placeholder(tf.bool, [])
    (gradient,) = tf.gradients(tf.cond(flag, lambda: tf.digamma(on_host(x * x)), lambda: x * 3), x)
    with Session() as sess:
        np.testing.assert_array_equal(sess.run(gradient, {x: ROWS, flag: False}), np.full([10, 4], 3))


def test_a_default_that_is_not_fed_is_a_device_graph(backend):
    y = tf.py_func(lambda value: value, [tf.placeholder_with_default(ROWS, [None, 4])], tf.float32)
    with Session() as sess:
        sess.run(y)
    assert tf_ascend.report()["device_runs"] == 1


@pytest.mark.npu
@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_fall_to_the_host_as_predicted(monkeypatch, seed):
    """A chain of device ops with one host op in it, and a branch round a part of it."""
    rng = np.random.RandomState(seed)
    cut, (start, end) = rng.choice([1, 2, 3, 8, 9, 10]), sorted(rng.choice(12, 2, replace=False))
    x = tf.placeholder(tf.float32, [2])
    values = [x]
    for index in range(12):
        y = tf.py_func(lambda value: value, [values[-1]], tf.float32) if index == cut else tf.atan2(values[-1], x)
        values.append(tf.maximum(y, values[start]) if index == end else y)
    for backend in ("rehearsal", "npu"):
        monkeypatch.setenv("TF_ASCEND_BACKEND", backend)
        with tf.Session(config=by_hand()) as sess:
            sess.run(values[-1], {x: [1, 2]})
    predicted, observed = (sorted(graph["host_ops"]) for graph in tf_ascend.report()["graphs"])
    assert predicted == observed
