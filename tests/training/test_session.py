import collections
import concurrent.futures
import json
import random
import re

import numpy as np
import pytest

import tf_ascend
from tests.support import python
from tests.training.helpers import ADAPTER, ROWS, fed_training, findings, tf
from tf_ascend import Session
from tf_ascend.runtime import patch as wrap

Pair = collections.namedtuple("Pair", "first second")


def unwrapped(patch):
    """Gives BaseSession its own methods back, so that the reference owes nothing to us."""
    for name, original in wrap.originals.items():
        patch.setattr(wrap.BaseSession, name, original)


def outcome(session, fetches, feeds):
    def described(value):
        if isinstance(value, dict):
            return type(value), {key: described(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return type(value), [described(item) for item in value]
        return type(value), getattr(value, "dtype", None), np.shape(value), repr(value)

    try:
        return described(session.run(fetches, feeds))
    except Exception as error:
        return type(error)


@pytest.mark.parametrize("name", ["rehearsal", "plain"])
def test_random_calls_end_as_with_tf_session(name, monkeypatch):
    monkeypatch.setenv("TF_ASCEND_BACKEND", name)
    x, n = tf.placeholder(tf.float32, [None, 2], name="x"), tf.placeholder(tf.int8, [], name="n")
    text, sparse = tf.placeholder(tf.string), tf.sparse_placeholder(tf.float32)
    plain, resource = tf.Variable([1.0, 2.0]), tf.Variable(3.0, use_resource=True)
    y, inner = tf.multiply(x, plain, name="y"), []
    tf.cond(n > 0, lambda: inner.append(y + 1) or inner[0], lambda: y)
    with tf.Graph().as_default():
        foreign = tf.constant(1)
    good = [y, "y:0", "y", y.op, x, n + n, plain, resource, tf.strings.length(text), sparse, tf.no_op(), [], {},
            tf.IndexedSlices(y, tf.constant([0]))]
    bad = [None, 3, "nothing:0", "y:7", foreign, inner[0], {y}]
    values = {
        x: [np.ones([2, 2]), [[1, 2]], np.ones([3, 2], "float32")], n: [1, np.int64(2), True, 2.5],
        text: ["é", b"ab", ["a", "bc"]], sparse: [tf.SparseTensorValue([[0]], [1.0], [2])]}
    odd_feeds = [(x, np.ones(2)), (x, "words"), (x, y), (x, None), (x, [[1], [1, 2]]), (n, 300), (n, 2**70), (n, [1]),
                 ("x:0", [[5, 6]]), ("nothing:0", 1), (y, [[7, 8]]), (plain, [3, 4]), (y.op, 1), (foreign, 1),
                 ((x, n), ([[1, 1]], 1))]
    rng = random.Random(0)

    def fetches(depth):
        if depth == 0 or rng.random() < 0.4:
            return rng.choice(bad if rng.random() < 0.05 else good)
        a, b = fetches(depth - 1), fetches(depth - 1)
        return rng.choice([[a, b], (a,), {"a": a, 1: b}, Pair(a, b), collections.OrderedDict(b=b, a=a)])

    def feeds():
        chosen = {key: rng.choice(options) for key, options in values.items()
                  if rng.random() < (0.3 if key is sparse else 0.9)}
        return {**chosen, **dict(rng.sample(odd_feeds, rng.random() < 0.3))} if rng.random() < 0.95 else None

    nests = [fetches(2) for _ in range(60)]
    calls = [(rng.choice(nests), feeds()) for _ in range(400)]
    init = tf.global_variables_initializer()
    with Session() as ours:
        ours.run(init)
        got = [outcome(ours, *call) for call in calls]
    with monkeypatch.context() as patch:
        unwrapped(patch)
        with tf.Session() as stock:
            stock.run(init)
            expected = [outcome(stock, *call) for call in calls]
    assert got == expected
    assert {TypeError, ValueError, tf.errors.InvalidArgumentError} <= {one for one in expected if type(one) is type}
    assert sum(type(one) is tuple for one in expected) > 150


def test_a_closed_session_and_a_tensor_that_became_unfeedable_are_refused(graph):
    x = tf.constant(1.0)
    y = x + 1
    sess = Session()
    assert sess.run(y, {x: 2}) == 3
    graph.prevent_feeding(x)
    with pytest.raises(ValueError, match="may not be fed"):
        sess.run(y, {x: 2})
    assert sess.run(y) == 2
    sess.close()
    with pytest.raises(RuntimeError, match="closed Session"):
        sess.run(y)


def test_a_callable_of_keras_is_refused_once_its_session_is_closed():
    sess = Session()
    function = tf.keras.backend.function([], [tf.constant(1.0) + 1])
    function._make_callable([], [], [], sess)
    sess.close()
    with pytest.raises(RuntimeError, match="closed Session"):
        function._callable_fn()


def test_options_metadata_callables_and_partial_runs(backend):
    x, loss, train = fed_training()
    a = tf.placeholder(tf.float32, [])
    double, triple = a * 2, a * 3
    weights = tf.trainable_variables()[0]
    with Session() as sess:
        handle = sess.partial_run_setup([double, triple], [a])  # Before any run: the session has not started yet.
        assert (sess.partial_run(handle, double, {a: 2}), sess.partial_run(handle, triple)) == (4, 6)
        assert sess.make_callable(tf.global_variables_initializer())() is None
        metadata = tf.RunMetadata()
        sess.run(train, {x: ROWS}, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), metadata)
        assert metadata.step_stats.dev_stats and not metadata.partition_graphs
        sess.make_callable([weights], accept_options=True)(tf.RunOptions(output_partition_graphs=True), metadata)
        assert metadata.partition_graphs
        assert sess.make_callable(loss, [x])(ROWS) == loss.eval({x: ROWS})


def test_threads_race_to_the_first_run(backend):
    x = tf.placeholder(tf.float32, [None])
    total = tf.reduce_sum(x)
    with Session() as sess, concurrent.futures.ThreadPoolExecutor(8) as pool:
        sums = list(pool.map(lambda n: sess.run(total, {x: [n, n]}), range(200)))
    assert sums == [2 * n for n in range(200)]
    assert len(tf_ascend.report()["graphs"]) == 1


def test_a_checkpoint_moves_to_a_stock_session(backend, tmp_path):
    x, loss, train = fed_training()
    saver = tf.train.Saver()
    with Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(train, {x: ROWS})
        trained, path = sess.run(loss, {x: ROWS}), saver.save(sess, str(tmp_path / "model"))
    with tf.Session() as stock:
        saver.restore(stock, path)
        assert stock.run(loss, {x: ROWS}) == pytest.approx(trained, rel=1e-2)


def test_keras_fits_arrays_with_a_short_batch_and_datasets(backend):
    with Session() as sess:
        tf.keras.backend.set_session(sess)
        model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[4], kernel_initializer="ones")])
        model.compile("sgd", "mse")
        first, second = model.fit(ROWS, ROWS[:, 0], epochs=2, verbose=0).history["loss"]
        (third,) = model.fit(tf.data.Dataset.from_tensor_slices((ROWS, ROWS[:, 0])).batch(8), verbose=0).history["loss"]
    assert first > second > third
    trainers = [graph for graph in tf_ascend.report()["graphs"] if "training" in graph["fetches"][-1]]
    assert [graph["offloaded"] for graph in trainers] == ([] if backend == "plain" else [True])


def test_auto_is_resolved_for_a_graph_built_after_the_first_run(backend):
    sess = tf_ascend.InteractiveSession()
    sess.run(tf.constant("hello"))
    x, loss, _ = fed_training()
    tf.global_variables_initializer().run()
    assert loss.eval({x: ROWS[:8]}) != loss.eval({x: ROWS[:3]})
    sess.close()
    assert not findings("warning") + findings("error")


TWO_BATCH_SIZES = """
import numpy as np, tf_ascend
from tests.training.helpers import fed_training, tf
tf.disable_v2_behavior()
x, loss, train = fed_training()
sess = tf_ascend.Session(dynamic_input=False)
sess.run(tf.global_variables_initializer())
sess.run(train, {x: np.ones([32, 4])})
sess.run(loss, {x: np.ones([32, 4])})
sess.run(loss, {x: np.ones([5, 4])})
"""


@pytest.mark.parametrize("name", ["rehearsal", pytest.param("npu", marks=pytest.mark.npu)])
def test_one_fetch_at_two_batch_sizes_gives_the_adapters_error_and_a_report(name, tmp_path):
    (tmp_path / "job.py").write_text(TWO_BATCH_SIZES)
    done = python("job.py", env={"TF_ASCEND_BACKEND": name, "TF_ASCEND_REPORT": "out/report.json"})
    report = json.loads((tmp_path / "out/report.json").read_text())
    if tf_ascend.target.release.release_named(report["cann"]).rebuilds:
        pytest.skip("this release rebuilds instead")
    assert done.returncode == 1 and done.stderr.count(f"tf_ascend: back end {name}") == 1
    assert ("InternalError: The input shape of GeOp5_0 is dynamic, please ensure that npu option[dynamic_input] is set "
            "correctly, for more details please refer to the migration guide.\n") in done.stderr
    (found,) = [one for one in report["findings"] if one["severity"] != "note"]
    assert (report["backend"], found["code"], found["where"].rpartition("/")[2]) == (
        name, "dynamic-shape", "job.py:10")
    assert re.search(r"x:0 \(made at .*helpers.py:\d+\) had the shape \[32, 4] and now has \[5, 4]", found["message"])


def test_host_only_keeps_training_off_the_device_without_complaint(backend):
    x, _, train = fed_training()
    config = tf_ascend.config_proto()
    with tf_ascend.host_only(), tf.Session(config=config) as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(train, {x: ROWS})
    assert [graph["offloaded"] for graph in tf_ascend.report()["graphs"]] == [False, False] and not findings()


@pytest.mark.rehearsal_only
def test_on_npu_training_that_stays_on_the_cpu_raises_every_time(mock_bridge):
    x, _, train = fed_training()
    with Session() as sess:
        assert sess.run(x * 2, {x: ROWS}).shape == ROWS.shape
        for _ in range(2):
            with pytest.raises(RuntimeError, match="wrote weights on the CPU.*likely cause"):
                sess.run(tf.global_variables_initializer())
    assert tf_ascend.report()["builds"] is None and "trained-on-host" in findings("error")


@pytest.mark.rehearsal_only
def test_an_adapter_that_does_not_load_is_an_error_with_a_mend(monkeypatch, tmp_path):
    (tmp_path / f"{ADAPTER}.py").write_text("raise ImportError('libge_runner.so: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(Exception, match="libge_runner.so.*set_env.sh"):
        Session()


def test_an_unknown_back_end_is_named(monkeypatch):
    monkeypatch.setenv("TF_ASCEND_BACKEND", "gpu")
    with pytest.raises(Exception, match="auto, npu, rehearsal or plain"):
        Session()
