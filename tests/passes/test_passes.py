"""One harness for every pass. A case builds a graph, and returns what a run asks for."""
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import function

import tf_ascend
from tf_ascend.graph.nodes import in_order
from tf_ascend.graph.signature import Request
from tf_ascend.graph.view import View
from tf_ascend.passes import PIPELINE, apply_passes
from tf_ascend.target.op_list import BUILTIN

raw = tf.raw_ops


def numbers(*shape):
    """Each call gives others, which TensorFlow cannot fold into constants."""
    values = np.random.RandomState(tf.get_default_graph().version).uniform(-1, 1, shape).astype("float32")
    return tf.placeholder_with_default(values, shape)


def with_gradients(y, xs):
    return [y, *tf.gradients(y * numbers(*y.shape), xs)]


def tf_function():
    x, calls = numbers(3), tf.Variable(0.0, use_resource=True)

    @tf.function(autograph=False)
    def outer(value):
        calls.assign_add(1.0)  # Nothing but the call waits for this.
        return tf.function(tf.tanh)(value) * tf.random.uniform([3], seed=1), value

    y, same = outer(x)
    return [same, *with_gradients(y, [x])]


def defun_in_a_loop():
    swish = function.Defun(func_name="swish", noinline=True, shape_func=lambda op: [[3]])(lambda v: v * tf.sigmoid(v))
    x = numbers(3)
    return with_gradients(tf.while_loop(lambda turn, _: turn < 3, lambda turn, y: (turn + 1, swish(y)), [0, x])[1], [x])


def defun_with_its_own_gradient_in_a_cond():
    gradient = function.Defun(tf.float32, tf.float32, func_name="gradient")(lambda x, dy: dy * 7)
    square, x = function.Defun(tf.float32, func_name="square", grad_func=gradient)(lambda v: v * v), numbers(3)
    return [tensor for flag in (True, False) for tensor in with_gradients(
        tf.reshape(tf.cond(tf.placeholder_with_default(flag, []), lambda: square(x), lambda: -x), [3]), [x])]


def defun_whose_calls_share_their_draws():
    noisy = function.Defun(tf.float32, func_name="noisy", noinline=True)(lambda v: v + tf.random.uniform([3], seed=1))
    return [noisy(noisy(numbers(3)))]


def momentum(optimizer, resource):
    def case():
        table = tf.Variable(np.arange(10, dtype="float32").reshape(5, 2), use_resource=resource)
        return [optimizer().apply_gradients(
            zip(tf.gradients(tf.reduce_sum(tf.sin(tf.gather(table, [3, 1, 3]))), [table]), [table]))]
    return case


def momentum_on_a_repeated_row():
    table, accum = (tf.Variable(np.ones([3, 2], "float32"), use_resource=True) for _ in range(2))
    return [raw.ResourceSparseApplyMomentum(
        var=table.handle, accum=accum.handle, lr=0.1, grad=numbers(2, 2), indices=[1, 1], momentum=0.9)]


def lstm_weights():
    return {"w": numbers(5, 12), "wci": numbers(3), "wcf": numbers(3), "wco": numbers(3), "b": numbers(12)}


def lstm_cell(peephole, clip):
    def case():
        given = {"x": numbers(4, 2), "cs_prev": numbers(4, 3), "h_prev": numbers(4, 3), **lstm_weights()}
        made = raw.LSTMBlockCell(**given, forget_bias=0.7, cell_clip=clip, use_peephole=peephole)
        saved = {name: value for name, value in made._asdict().items() if name != "h"}
        return [*made, *raw.LSTMBlockCellGrad(
            **given, **saved, cs_grad=numbers(4, 3), h_grad=numbers(4, 3), use_peephole=peephole)]
    return case


def lstm_sequence(peephole, length):
    def case():
        given = {"seq_len_max": tf.constant(length, tf.int64), "x": numbers(3, 4, 2), "cs_prev": numbers(4, 3),
                 "h_prev": numbers(4, 3), **lstm_weights()}
        made = raw.BlockLSTM(**given, use_peephole=peephole)
        return [*raw.BlockLSTMGrad(
            **given, **made._asdict(), cs_grad=numbers(3, 4, 3), h_grad=numbers(3, 4, 3), use_peephole=peephole)]
    return case


def gru_cell():
    given = {"x": numbers(4, 2), "h_prev": numbers(4, 3), "w_ru": numbers(5, 6), "w_c": numbers(5, 3),
             "b_ru": numbers(6), "b_c": numbers(3)}
    r, u, c, h = raw.GRUBlockCell(**given)
    return [r, u, c, h, *raw.GRUBlockCellGrad(**given, r=r, u=u, c=c, d_h=numbers(4, 3))]


def uninitialized():
    variables = [tf.Variable(1.0), tf.Variable(2.0, collections=[]), tf.Variable(3, collections=[], use_resource=True)]
    return [tf.report_uninitialized_variables(variables)]


def other_where():
    return [tf.where(~tf.stack([numbers() > 0, numbers() > 0]))]


REWRITTEN = {
    "inline-functions": [tf_function, defun_in_a_loop, defun_with_its_own_gradient_in_a_cond],
    "sparse-momentum": [
        momentum(lambda nesterov=nesterov: tf.train.MomentumOptimizer(0.1, 0.9, use_nesterov=nesterov), resource)
        for nesterov in (False, True) for resource in (False, True)] + [
        momentum(lambda nesterov=nesterov: tf.keras.optimizers.SGD(0.1, 0.9, nesterov), True)
        for nesterov in (False, True)],
    "fused-lstm": [lstm_cell(False, -1), lstm_cell(True, 0.3), lstm_sequence(False, 3), lstm_sequence(True, 2)],
    "fused-gru": [gru_cell],
    "list-uninitialized": [uninitialized],
}
LEFT_ALONE = [defun_whose_calls_share_their_draws, momentum_on_a_repeated_row, other_where]
CASES = [pytest.param(name, case, id=f"{name}-{index}") for name, cases in {**REWRITTEN, "": LEFT_ALONE}.items()
         for index, case in enumerate(cases)]


def test_every_pass_has_a_case():
    assert sorted(REWRITTEN) == sorted(one.name for one in PIPELINE)


@pytest.mark.parametrize("name, case", CASES)
def test_a_pass_keeps_values_and_names_and_leaves_the_callers_graph(backend, graph, name, case):
    ends = [end.name for end in case()]
    init, before = tf.global_variables_initializer(), graph.as_graph_def()
    outcomes = []
    for session in (tf.Session, tf_ascend.Session):
        with session() as sess:
            sess.run(init)
            values = [sess.run(ends) for _ in range(2)] + [sess.run(tf.global_variables())]
            outcomes.append([value for value in tf.nest.flatten(values) if value is not None])
    for expected, value in zip(*outcomes):
        assert (value.dtype, value.shape) == (expected.dtype, expected.shape)
        assert (value == expected).all() or np.allclose(value, expected, rtol=1e-5, atol=1e-6)
    assert graph.as_graph_def() == before and tf_ascend.report()["passes"] == [name] * bool(name)
    assert not name or [found for found in tf_ascend.report()["findings"] if found["severity"] != "note"] == []


@pytest.mark.parametrize("name, case", CASES[:-len(LEFT_ALONE)])
def test_a_pass_keeps_shapes_uses_only_the_devices_ops_and_finds_nothing_the_second_time(graph, name, case):
    ends, view = case(), View()
    request = Request((), [end for end in ends if not isinstance(end, tf.Operation)],
                      [end for end in ends if isinstance(end, tf.Operation)])
    assert apply_passes(in_order(request.signature, view), view, BUILTIN) == {name}
    for tensor in (tensor for op in graph.get_operations() for tensor in op.outputs):
        new = view.tensor(tensor)
        assert new.dtype == tensor.dtype
        assert str(tensor.shape.merge_with(new.shape)) == str(new.shape)  # All that was known still is.
    after = in_order(view.request(request).signature, view)
    assert [op.type for op in after if not BUILTIN.has(op.type) and op.type != "Const"] == []
    assert apply_passes(after, view, BUILTIN) == set()
