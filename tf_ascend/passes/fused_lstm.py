"""Builds the kernels of LSTMBlockCell and LSTMBlockFusedCell that the device lacks from ops that it has.

    LSTMBlockCell(x, cs_prev, h_prev, w, ...)    ->    MatMul, BiasAdd, Split, Sigmoid, Tanh and Mul
    BlockLSTMGrad(...)                           ->    a while loop of such ops, from the last time step to the first

The names are the kernels': i, f and o are the gates, ci the cell's input, cs its state and co its output.
"""
import functools
from typing import Any, List

import tensorflow.compat.v1 as tf

from tf_ascend.passes.editor import Editor, Pass


def _cell(op: tf.Operation, x: Any, cs_prev: Any, h_prev: Any, w: Any, wci: Any, wcf: Any, wco: Any,
          b: Any) -> List[tf.Tensor]:
    peephole, clip = op.get_attr("use_peephole"), op.get_attr("cell_clip")
    i, ci, f, o = tf.split(tf.nn.bias_add(tf.matmul(tf.concat([x, h_prev], 1), w), b), 4, axis=1)
    f += op.get_attr("forget_bias")
    if peephole:
        i, f = i + cs_prev * wci, f + cs_prev * wcf
    i, f, ci = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(ci)
    cs = i * ci + f * cs_prev
    if clip > 0:
        cs = tf.clip_by_value(cs, -clip, clip)
    o, co = tf.sigmoid(o + cs * wco if peephole else o), tf.tanh(cs)
    return [i, cs, f, o, ci, co, o * co]


def _cell_gradient(op: tf.Operation, x: Any, cs_prev: Any, h_prev: Any, w: Any, wci: Any, wcf: Any, wco: Any, b: Any,
                   i: Any, cs: Any, f: Any, o: Any, ci: Any, co: Any, cs_grad: Any, h_grad: Any) -> List[tf.Tensor]:
    """Returns the gradients of the state before, of the four gates side by side, and of the three peepholes."""
    peephole = op.get_attr("use_peephole")
    d_o = o * (1 - o) * h_grad * co
    d_cs = (1 - co * co) * h_grad * o + cs_grad
    if peephole:
        d_cs += d_o * wco
    d_i, d_ci, d_f = i * (1 - i) * d_cs * ci, (1 - ci * ci) * d_cs * i, f * (1 - f) * d_cs * cs_prev
    gates = tf.concat([d_i, d_ci, d_f, d_o], 1)
    if not peephole:
        return [d_cs * f, gates, *map(tf.zeros_like, (wci, wcf, wco))]
    peepholes = [tf.reduce_sum(product, 0) for product in (d_i * cs_prev, d_f * cs_prev, d_o * cs)]
    return [d_cs * f + d_i * wci + d_f * wcf, gates, *peepholes]


def _sequence_gradient(op: tf.Operation, length: Any, x: Any, cs_first: Any, h_first: Any, w: Any, wci: Any, wcf: Any,
                       wco: Any, b: Any, i: Any, cs: Any, f: Any, o: Any, ci: Any, co: Any, h: Any, cs_grad: Any,
                       h_grad: Any) -> List[tf.Tensor]:
    """Returns the gradients of x, the first state and output, the weights, the peepholes and the bias."""
    cs_before, h_before = tf.concat([cs_first[None], cs[:-1]], 0), tf.concat([h_first[None], h[:-1]], 0)
    shape = tf.shape(x)
    width, gate_count = shape[2], tf.shape(w)[1]
    w_x, w_h = w[:width], w[width:]
    no_gates = tf.zeros([shape[0], shape[1], gate_count], x.dtype)  # For the steps past `length`.

    def step_back(t: Any, d_cs: Any, d_h: Any, gates: Any, *peepholes: Any) -> List[Any]:
        now = [tf.gather(sequence, t) for sequence in (i, cs, f, o, ci, co)]
        now += [d_cs + tf.gather(cs_grad, t), d_h + tf.gather(h_grad, t)]
        d_cs, d_gates, *shares = _cell_gradient(op, None, tf.gather(cs_before, t), None, w, wci, wcf, wco, b, *now)
        return [t - 1, d_cs, tf.matmul(d_gates, w_h, transpose_b=True), gates.write(t, d_gates),
                *map(tf.add, peepholes, shares)]

    length = tf.cast(length, tf.int32)
    start = [length - 1, tf.zeros_like(cs_first), tf.zeros_like(h_first),
             tf.TensorArray(x.dtype, shape[0]).scatter(tf.range(length, shape[0]), no_gates[length:]),
             *map(tf.zeros_like, (wci, wcf, wco))]
    _, d_cs, d_h, gates, *peepholes = tf.while_loop(
        lambda t, *_: t >= 0, step_back, start, [tf.TensorShape([])] + [tf.TensorShape(None)] * 6)
    gates = tf.reshape(gates.stack(), [-1, gate_count])
    rows = tf.reshape(tf.concat([x, h_before], 2), [-1, tf.shape(w)[0]])
    d_x = tf.reshape(tf.matmul(gates, w_x, transpose_b=True), shape)
    return [d_x, d_cs, d_h, tf.matmul(rows, gates, transpose_a=True), *peepholes, tf.reduce_sum(gates, 0)]


_BUILDERS: Any = {"LSTMBlockCell": _cell, "LSTMBlockCellGrad": _cell_gradient, "BlockLSTMGrad": _sequence_gradient}


def _rewrite(op: tf.Operation, editor: Editor) -> List[tf.Operation]:
    return editor.replace(op, functools.partial(_BUILDERS[op.type], op))


PASS = Pass("fused-lstm", lambda op_type, op, ops: op_type in _BUILDERS and not ops.has(op_type), _rewrite)
