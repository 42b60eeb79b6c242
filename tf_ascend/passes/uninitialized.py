"""Sends the end of `report_uninitialized_variables` to the host.

    Where(LogicalNot(Pack(IsVariableInitialized(v), ...)))    ->    the same, with the Where in a host stage

The adapter knows this pattern, skips the device graph that holds it, and answers that every variable is set.
"""
from typing import List

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.graph.nodes import ON_HOST
from tf_ascend.graph.placement import lists_uninitialized
from tf_ascend.passes.editor import Pass


def _on_host(missing: tf.Tensor) -> List[tf.Tensor]:
    indexes = tf.raw_ops.Where(condition=missing)
    tfcompat.set_attr(indexes.op, ON_HOST, tf.AttrValue(b=True))
    return [indexes]


PASS = Pass("list-uninitialized", lambda op_type, op, ops: op_type == "Where" and lists_uninitialized(op),
            lambda op, editor: editor.replace(op, _on_host))
