"""A session of ours runs a copy of the graph, and nobody can tell."""
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.python.profiler.profile_context import ProfileContext

from tests.rehearsal.scripts import ROWS, dense, on_host, step_for
from tests.support import python
from tf_ascend import Session
from tf_ascend.runtime import private_graph


@pytest.mark.parametrize("options", [{}, {"mix_compile_mode": True}])
def test_the_graph_and_what_is_saved_of_it_are_those_of_stock_tensorflow(backend, options, tmp_path):
    def saved(folder, session):
        with tf.Graph().as_default() as graph:
            x, flag = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.bool, [])
            weight = tf.Variable(2.0, use_resource=True)
            y = tf.cond(flag, lambda: x * weight, lambda: x)
            _, step = step_for(dense(y + tf.strings.to_number(tf.as_string(tf.stop_gradient(y))), "w"))
            with session() as sess:
                sess.run(tf.global_variables_initializer())
                sess.run(step, {x: ROWS, flag: True})
                tf.train.Saver().save(sess, str(folder / "model"))
                tf.saved_model.simple_save(sess, str(folder / "export"), {"x": x}, {"y": y})
            meta = tf.MetaGraphDef.FromString((folder / "model.meta").read_bytes())
            del meta.collection_def["cond_context"]  # TensorFlow writes it in any order.
            return (graph.version, meta.SerializeToString(deterministic=True),
                    (folder / "export/saved_model.pb").stat().st_size)

    assert saved(tmp_path / "ours", lambda: Session(**options)) == saved(tmp_path / "stock", tf.Session)


def test_ops_functions_and_changes_that_come_after_the_first_run(backend):
    with Session() as sess:
        x = tf.placeholder(tf.float32, [2, 2])
        with tf.name_scope("outer") as scope:
            inner = tf.add(x, 1, name="inner")
        product, other = tf.matmul(x, x), x * 3
        assert sess.run(inner, {x: np.eye(2)}).sum() == 6
        product.op._set_attr("transpose_a", tf.AttrValue(b=True))
        product.op._update_input(1, other)
        named_as_a_scope = tf.identity(tf.function(tf.negative)(product), name=scope)
        np.testing.assert_array_equal(sess.run(named_as_a_scope, {x: [[0, 1], [0, 0]]}), [[0, 0], [0, -3]])
        assert sess.run(named_as_a_scope + inner, {x: np.zeros([2, 2])}).sum() == 4


def test_constants_are_copied_in_as_many_pieces_as_it_takes(monkeypatch):
    monkeypatch.setattr(private_graph, "_MOST_BYTES", 20000)
    tables = [tf.Variable(np.arange(2000.0) * index) for index in range(5)]
    with Session() as sess:
        sess.run(tf.global_variables_initializer())
        assert sess.run(tf.add_n(tables))[-1] == 19990


def test_an_error_names_the_callers_op(backend):
    x = tf.placeholder(tf.float32, [None], name="x")

    @tf.function(autograph=False)
    def checked(value):
        return tf.numpy_function(lambda _: 1 / 0, [value], tf.float32)

    y = checked(x * tf.Variable(1.0))
    with Session() as sess:
        with pytest.raises(tf.errors.InvalidArgumentError, match="value for placeholder tensor 'x'") as unfed:
            sess.run(x + 1)
        with pytest.raises(tf.errors.FailedPreconditionError, match="Variable"):
            sess.run(y, {x: [1.0]})
        sess.run(tf.global_variables_initializer())
        with pytest.raises(tf.errors.UnknownError, match="ZeroDivisionError") as failed:
            sess.run(y, {x: [1.0]})
    assert (unfed.value.op, failed.value.op) == (x.op, y.op) and "tf_ascend_/" not in failed.value.message


def test_a_failure_inside_a_device_graph_has_one_type_on_both_back_ends(backend):
    x = tf.placeholder(tf.float32, [])
    with Session() as sess, pytest.raises(tf.errors.InternalError, match="(?s)DoRunAsync Failed.*not a number"):
        sess.run(tf.check_numerics(x, "not a number"), {x: np.nan})


def test_metadata_covers_every_stage_under_the_callers_names(graph):
    x = tf.placeholder(tf.float32, [10, 4])
    y, metadata = dense(on_host(tf.function(tf.tanh)(dense(x, "v"))), "w"), tf.RunMetadata()
    with Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(y, {x: ROWS}, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), metadata)
    (device,) = [device for device in metadata.step_stats.dev_stats if device.device.startswith("/job")]
    names = {node.node_name for node in device.node_stats if not node.node_name.startswith(("_", "tf_ascend"))}
    assert {"MatMul", "PartitionedCall", "PyFunc", "MatMul_1"} <= names <= {op.name for op in graph.get_operations()}


def test_a_subclass_and_the_profiler_see_every_run(tmp_path):
    class Counting(Session):
        calls = 0

        def _run(self, *arguments):
            self.calls += 1
            return super()._run(*arguments)

    x = tf.placeholder(tf.float32, [10, 4])
    y = dense(on_host(dense(x, "v")), "w")
    with ProfileContext(str(tmp_path), trace_steps=[2], dump_steps=[2]) as context, Counting() as sess:
        sess.run(tf.global_variables_initializer())
        for _ in range(3):
            sess.run(y, {x: ROWS})
        timed = context.profiler.profile_operations(tf.profiler.ProfileOptionBuilder(
            tf.profiler.ProfileOptionBuilder.time_and_memory(0, 0)).with_empty_output().build())
    assert sess.calls == 4 and "MatMul" in str(timed) and (tmp_path / "profile_2").exists()


def test_a_session_without_a_config_keeps_the_global_settings():
    done = python("-c", """
import tensorflow.compat.v1 as tf, tf_ascend
tf.config.threading.set_intra_op_parallelism_threads(1)
print(tf_ascend.Session()._config.intra_op_parallelism_threads)""")
    assert done.stdout == "1\n", done.stderr
