"""Builds the sparse momentum updates, which the device lacks, from a gather and two scatters.

    SparseApplyMomentum(var, accum, rate, grad, rows, momentum)
    ->    new = Gather(accum, rows) * momentum + grad
          ScatterUpdate(accum, rows, new);  ScatterAdd(var, rows, -rate * new)
"""
import functools
from typing import Any, List, Optional

import tensorflow.compat.v1 as tf

from tf_ascend.passes.editor import Editor, Pass

_TYPES = ("SparseApplyMomentum", "ResourceSparseApplyMomentum", "ResourceSparseApplyKerasMomentum")
_ONLY_HAND_ON = ("Identity", "Switch", "Enter")


def _rewrite(op: tf.Operation, editor: Editor) -> Optional[List[tf.Operation]]:
    rows = op.inputs[4]
    while rows.op.type in _ONLY_HAND_ON:
        rows = rows.op.inputs[0]
    if rows.op.type != "Unique" or rows.value_index:  # The kernel updates a repeated row twice; optimizers repeat none.
        return None
    return editor.replace(op, functools.partial(_update, op))


def _update(op: tf.Operation, var: Any, accum: Any, rate: Any, grad: Any, rows: Any, momentum: Any) -> List[Any]:
    raw, is_resource = tf.raw_ops, var.dtype == tf.resource
    if is_resource:
        old = raw.ResourceGather(resource=accum, indices=rows, dtype=grad.dtype)
    else:
        old = raw.GatherV2(params=accum, indices=rows, axis=0)
    if "Keras" in op.type:
        new = old * momentum - rate * grad
        change = new * momentum - rate * grad if op.get_attr("use_nesterov") else new
    else:
        new = old * momentum + grad
        change = -(grad * rate + new * momentum * rate) if op.get_attr("use_nesterov") else -(rate * new)
    if is_resource:
        with tf.control_dependencies([raw.ResourceScatterUpdate(resource=accum, indices=rows, updates=new)]):
            return [raw.ResourceScatterAdd(resource=var, indices=rows, updates=change)]
    with tf.control_dependencies([raw.ScatterUpdate(ref=accum, indices=rows, updates=new)]):
        return [raw.ScatterAdd(ref=var, indices=rows, updates=change)]


PASS = Pass("sparse-momentum", lambda op_type, op, ops: op_type in _TYPES and not ops.has(op_type), _rewrite)
