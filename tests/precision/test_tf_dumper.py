import threading

import numpy as np
import pytest

import tf_ascend
from tests import support
from tests.precision.dumps import answer, compare, culprit
from tf_ascend.base.errors import UserError
from tf_ascend.precision.reader import open_dump

tf = pytest.importorskip("tensorflow.compat.v1")
pytestmark = pytest.mark.usefixtures("graph", "fresh_report")


def dumping(path, load=None, **settings):
    return tf_ascend.dumper(use_dump=not load, use_load=bool(load), dump_path=path, load_file_path=load, **settings)


def contents(path):
    """Each step's tensors, and the reasons for those that it skipped."""
    with open_dump(path) as dump:
        return [({name: tensor().read() for name, tensor in step.tensors.items()}, step.skipped)
                for step in dump.steps.values()]


def train(block, seed=0, resource=False, session=tf.Session, dumped=(0, 1, 2)):
    """Four steps on an iterator, with dropout. Returns the batches' numbers, the losses and the last weights."""
    with tf.Graph().as_default() as graph:
        tf.set_random_seed(seed)
        rows = np.random.RandomState(seed).randn(4, 8, 4).astype(np.float32)
        number, x = tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensor_slices((np.arange(4), rows))).get_next()
        start = tf.random_normal([16])
        w, twin = (tf.Variable(start, name=name, use_resource=resource) for name in ("w", "twin"))
        y = tf.matmul(tf.nn.dropout(x, rate=0.5), tf.reshape(w, [4, 4]) + tf.reshape(twin, [4, 4]), name="product")
        loss = tf.reduce_mean(tf.square(y), name="loss")
        step = tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss, tf.train.create_global_step(), [w])
        initialiser = tf.global_variables_initializer()
        graph.finalize()
        with session() as sess:
            sess.run(initialiser)
            seen = []
            for place in range(4):
                with block() if place in dumped else tf_ascend.dumper(enabled=False):
                    seen.append(sess.run([number, loss, step])[:2])
            return (*zip(*seen), sess.run(w).tolist())


@pytest.mark.parametrize("session", [tf.Session, tf_ascend.Session], ids=["stock", "ours"])
@pytest.mark.parametrize("resource", [False, True], ids=["reference", "resource"])
def test_a_dump_changes_nothing_and_a_replay_repeats_it(tmp_path, resource, session):
    a, b = tmp_path / "a.h5", tmp_path / "b.h5"
    plain = train(None, 0, resource, session, dumped=())
    assert train(lambda: dumping(a), 0, resource, session) == plain
    numbers, losses, _ = train(lambda: dumping(b, a), 1, resource, session)
    assert numbers == (0, 1, 2, 3)
    assert losses[:3] == plain[1][:3] and losses[3] != plain[1][3]
    result = compare(a, b)
    assert (result["status"], result["b"]["steps"]) == (0, [0, 1, 2])
    assert result["b"]["backend"] == ("plain" if session is tf.Session else "rehearsal")

    (first, _), (second, _), _ = contents(a)
    update = next(name for name in first if "ApplyMomentum" in name)
    assert np.array_equal(first[update], second["w:0"]) and not np.array_equal(first["w:0"], second["w:0"])
    assert np.array_equal(first["w:0"], first.get("Reshape:0", first["w:0"]).ravel())
    assert "gradients/product_grad/MatMul_1:0" in first


def test_limits_and_filters(tmp_path):
    train(lambda: dumping(tmp_path / "a.h5", include="^product$", exclude="dropout", max_steps=2))
    assert [sorted(tensors) for tensors, _ in contents(tmp_path / "a.h5")] == [["add:0", "product:0"]] * 2
    assert "dump-limit" in [found["code"] for found in tf_ascend.report()["findings"]]


def flow(x):
    def inner():
        return tf.cond(x[0] > 5, lambda: x * 2, lambda: tf.while_loop(lambda y: y[0] < 9, lambda y: y * 3, [x]))

    y = tf.cond(x[0] > 0, inner, lambda: x - 1)
    return tf.add(tf.gradients(y, x)[0], y, name="after")


@pytest.mark.parametrize("imported", [False, True])
def test_the_branch_that_ran_is_recorded_and_a_loop_is_listed(tmp_path, graph, imported):
    flow(tf.placeholder(tf.float32, [2], name="x"))
    with tf.Session(graph=tf.Graph() if imported else graph) as sess, dumping(tmp_path / "a.h5"):
        if imported:
            tf.import_graph_def(graph.as_graph_def(), name="")
        assert sess.run("after:0", {"x:0": [1, 2]}).tolist() == [18, 27]
    ((tensors, skipped),) = contents(tmp_path / "a.h5")
    assert tensors["cond/Merge:0"].tolist() == [9, 18] and "after:0" in tensors
    assert tensors["cond/cond/while/Exit:0"].tolist() == [9, 18] and not tensors["cond/Greater:0"]
    assert skipped["cond/cond/while/mul:0"] == "inside cond or while_loop"
    assert "cond/sub:0" not in {*tensors, *skipped}


def test_a_draw_inside_cond_is_recorded_and_loaded(tmp_path):
    x = tf.placeholder(tf.float32, [100])
    y = tf.cond(x[0] > 0, lambda: tf.nn.dropout(x, rate=0.5, seed=1), lambda: x)
    results = []
    with tf.Session() as sess:
        for path, load in (("a.h5", None), ("b.h5", tmp_path / "a.h5")):
            with dumping(tmp_path / path, load):
                results.append(sess.run(y, {x: np.ones(100)}).tolist())
    assert results[0] == results[1] == contents(tmp_path / "a.h5")[0][0][y.op.inputs[1].name].tolist()
    assert compare(tmp_path / "a.h5", tmp_path / "b.h5")["status"] == 0


def test_a_cond_that_is_one_op_is_not_blamed_for_its_draws(tmp_path, request):
    tf.enable_control_flow_v2()
    request.addfinalizer(tf.disable_control_flow_v2)
    x = tf.placeholder(tf.float32, [100])
    y = tf.cond(x[0] > 0, lambda: tf.nn.dropout(x, rate=0.5), lambda: x)
    with tf.Session() as sess:
        for path, load in (("a.h5", None), ("b.h5", tmp_path / "a.h5")):
            with dumping(tmp_path / path, load):
                sess.run(y, {x: np.ones(100)})
    assert culprit(compare(tmp_path / "a.h5", tmp_path / "b.h5")) is None


def differing_runs(tmp_path, fetches, x):
    """The comparison of two sound runs on different inputs."""
    with tf.Session() as sess:
        for seed, path in enumerate(("a.h5", "b.h5")):
            sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
            with dumping(tmp_path / path):
                sess.run(fetches, {x: np.random.RandomState(seed).rand(*x.shape)})
    return compare(tmp_path / "a.h5", tmp_path / "b.h5")


def test_a_loop_is_not_blamed_for_what_went_into_it(tmp_path):
    x, w = tf.placeholder(tf.float32, [5, 3]), tf.Variable([1.0, 2.0, 3.0])
    total = tf.while_loop(lambda i, _: i < 5, lambda i, total: (i + 1, total + x[i]), [0, tf.zeros(3)])[1]
    states = tf.scan(lambda state, row: tf.tanh(state * w + row), x, tf.zeros(3))
    result = differing_runs(tmp_path, [total, tf.gradients(tf.reduce_sum(tf.square(states)), [x, w])], x)
    assert (culprit(result), result["codes"][0]) == (None, "inputs-differ")


@pytest.mark.parametrize("resource", [False, True], ids=["reference", "resource"])
def test_a_read_is_not_blamed_for_the_update_before_it(tmp_path, resource):
    x, total = tf.placeholder(tf.float32, [3]), tf.Variable(1.0, use_resource=resource)
    with tf.control_dependencies([total.assign_add(tf.reduce_sum(x))]):
        doubled = total * 2
    result = differing_runs(tmp_path, doubled, x)
    assert (culprit(result), result["codes"][0]) == (None, "inputs-differ")


def test_the_nan_that_gradient_clipping_keeps_in_reserve_is_no_finding(tmp_path):
    x = tf.placeholder(tf.float32, [3])
    assert "not-finite" not in differing_runs(tmp_path, tf.clip_by_global_norm([x], 1.0), x)["codes"]
    assert answer("overflow", tmp_path / "a.h5", "--precision_mode=force_fp16")["codes"] == []


def test_only_runs_that_compute_in_this_thread_are_steps(tmp_path):
    w, words = tf.Variable(2.0), tf.placeholder(tf.string, name="words")
    y = tf.strings.to_number(words) * w
    with tf.Session() as sess, dumping(tmp_path / "a.h5"):
        sess.run(w.initializer)
        tf.train.Saver().save(sess, str(tmp_path / "ckpt"))
        w.load(sess.run(w) + 1)
        other = threading.Thread(target=sess.run, args=(y, {words: "1"}))
        other.start()
        other.join()
        assert sess.run({"y": y, "words": words}, {words: "5"})["y"] == 15
    ((tensors, _),) = contents(tmp_path / "a.h5")
    assert (tensors["mul:0"], tensors["words:0"]) == (15, b"5")


def test_a_reference_of_another_model_is_refused(tmp_path):
    def run(name, size, path, load=None):
        with tf.Graph().as_default(), tf.Session() as sess, dumping(tmp_path / path, load):
            x = tf.placeholder(tf.float32, [size], name=name)
            sess.run(x * 2, {x: np.ones(size)})

    run("x", 2, "a.h5")
    with pytest.raises(UserError, match=r"x:0 has the shape \[2\] in the reference"):
        run("x", 3, "b.h5", tmp_path / "a.h5")
    with pytest.raises(UserError, match="none of this run's variables and inputs"):
        run("z", 2, "b.h5", tmp_path / "a.h5")
    assert not (tmp_path / "b.h5").exists()


def test_overflow_on_a_real_graph(tmp_path):
    x = tf.placeholder(tf.float32, [2, 2])
    loss = tf.reduce_sum(tf.add(tf.matmul(x, x), 1e-9, name="guard")) * 1e-12
    with tf.Session() as sess, dumping(tmp_path / "a.h5"):
        sess.run([loss, tf.gradients(loss, x)], {x: np.full((2, 2), 300)})
    result = answer("overflow", tmp_path / "a.h5", "--precision_mode=allow_mix_precision")
    assert result["codes"] == ["fp16-saturation", "fp16-underflow", "fp16-epsilon"]
    assert (result["saturated"][0]["tensor"], result["epsilons"][0]["op"]) == ("MatMul:0", "guard")


def test_overflow_says_what_a_loop_hid_from_it(tmp_path):
    x = tf.placeholder(tf.float32, [2, 2])
    square = tf.while_loop(lambda y: y[0, 0] < 1e5, lambda y: tf.matmul(y, y), [x]) / 1e9
    with tf.Session() as sess, dumping(tmp_path / "a.h5"):
        sess.run(square, {x: np.full((2, 2), 300)})
    [found] = answer("overflow", tmp_path / "a.h5")["findings"]
    assert found["code"] == "dump-incomplete" and "while/MatMul:0" in found["message"]


ESTIMATOR = """
import numpy as np
import tensorflow as tf

def model_fn(features, mode):
    loss = tf.reduce_mean(tf.square(tf.layers.dense(tf.nn.dropout(features, rate=0.5), 2)))
    step = tf.train.AdamOptimizer().minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

def main(_):
    rows = np.random.randn(32, 4).astype("float32")
    tf.estimator.Estimator(model_fn).train(lambda: tf.data.Dataset.from_tensor_slices(rows).batch(8, True))

tf.app.run()
"""


def test_run_dumps_and_replays_one_step_of_an_unedited_estimator(tmp_path):
    (tmp_path / "train.py").write_text(ESTIMATOR)
    for flags in (["--dump", "a.h5", "--dump-step", 2], ["--dump", "b.h5", "--load", "a.h5"]):
        done = support.cli("run", *flags, "train.py", cwd=tmp_path, env={"TMPDIR": tmp_path})
        assert done.returncode == 0, done.stderr
    ((tensors, skipped),) = contents(tmp_path / "a.h5")
    assert tensors["global_step:0"] == 2 and "counter" in skipped["global_step/add:0"]
    result = compare(tmp_path / "a.h5", tmp_path / "b.h5")
    assert (result["status"], result["b"]["steps"], result["b"]["backend"]) == (0, [2], "rehearsal")


def test_a_step_that_never_comes_is_an_error(tmp_path):
    from tf_ascend.precision.tf_dumper import dumping_step

    with pytest.raises(UserError, match="ran 4 training steps"), dumping_step(tmp_path / "a.h5", step=4):
        train(None, dumped=())
    (tmp_path / "bad.h5").write_text("")
    with pytest.raises(UserError, match="not an HDF5 file"), dumping_step(tmp_path / "a.h5", tmp_path / "bad.h5"):
        pytest.fail("the script must not start")


@pytest.mark.parametrize("by_itself", [True, False])
def test_a_device_loop_is_turned_off_or_refused(tmp_path, by_itself):
    from tf_ascend.precision.tf_dumper import dumping_step

    def script():
        batches = tf.data.make_initializable_iterator(tf.data.Dataset.from_tensors([1.0, 2.0]).repeat())
        loss = tf.reduce_sum(tf.Variable([1.0, 1.0]) * batches.get_next())
        step = tf.train.GradientDescentOptimizer(0.5).minimize(loss)
        with tf_ascend.Session(iterations_per_loop=4) as sess:
            sess.run([tf.global_variables_initializer(), batches.initializer])
            loop = tf_ascend.device_loop(sess, step)
            with dumping(tmp_path / "a.h5", enabled=not by_itself):
                sess.run(loop)

    if by_itself:
        with dumping_step(tmp_path / "a.h5"):
            script()
        [(tensors, _)] = contents(tmp_path / "a.h5")
        assert tensors["GradientDescent/update_Variable/ApplyGradientDescent:0"].tolist() == [0.5, 0]
    else:
        with pytest.raises(UserError, match="iterations_per_loop=1"):
            script()
