"""Builds the kernels of GRUBlockCell, which the device lacks, from ops that it has.

    GRUBlockCell(x, h_prev, w_ru, w_c, b_ru, b_c)    ->    two MatMuls, with Sigmoid, Tanh and Mul

The names are the kernels': r is the reset gate, u the update gate and c the candidate.
"""
from typing import Any, List

import tensorflow.compat.v1 as tf

from tf_ascend.passes.editor import Pass


def _cell(x: Any, h_prev: Any, w_ru: Any, w_c: Any, b_ru: Any, b_c: Any) -> List[tf.Tensor]:
    r, u = tf.split(tf.sigmoid(tf.nn.bias_add(tf.matmul(tf.concat([x, h_prev], 1), w_ru), b_ru)), 2, axis=1)
    c = tf.tanh(tf.nn.bias_add(tf.matmul(tf.concat([x, h_prev * r], 1), w_c), b_c))
    return [r, u, c, u * (h_prev - c) + c]


def _cell_gradient(x: Any, h_prev: Any, w_ru: Any, w_c: Any, b_ru: Any, b_c: Any, r: Any, u: Any, c: Any,
                   d_h: Any) -> List[tf.Tensor]:
    """Returns the gradients of x, of the state before, and of the candidate and the gates before their activations."""
    sizes = [tf.shape(x)[1], tf.shape(h_prev)[1]]
    d_c = d_h * (1 - u) * (1 - c * c)
    d_x_c, d_reset = tf.split(tf.matmul(d_c, w_c, transpose_b=True), sizes, axis=1)
    d_ru = tf.concat([d_reset * h_prev * r * (1 - r), d_h * (h_prev - c) * u * (1 - u)], 1)
    d_x_ru, d_h_ru = tf.split(tf.matmul(d_ru, w_ru, transpose_b=True), sizes, axis=1)
    return [d_x_ru + d_x_c, d_h_ru + d_reset * r + d_h * u, d_c, d_ru]


_BUILDERS: Any = {"GRUBlockCell": _cell, "GRUBlockCellGrad": _cell_gradient}

PASS = Pass("fused-gru", lambda op_type, op, ops: op_type in _BUILDERS and not ops.has(op_type),
            lambda op, editor: editor.replace(op, _BUILDERS[op.type]))
