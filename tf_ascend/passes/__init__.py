"""Rewrites of the private graph, one a file, and their order."""
from typing import Dict, Iterable, Set

import tensorflow.compat.v1 as tf

from tf_ascend.graph.view import View
from tf_ascend.passes import fused_gru, fused_lstm, inline_functions, sparse_momentum, uninitialized
from tf_ascend.passes.editor import Editor
from tf_ascend.target.op_list import OpList

PIPELINE = (
    inline_functions.PASS,  # First, since a function may hold any of the ops below.
    sparse_momentum.PASS,
    fused_lstm.PASS,
    fused_gru.PASS,
    uninitialized.PASS,
)


def apply_passes(ops: Iterable[tf.Operation], view: View, device_ops: OpList) -> Set[str]:
    """Rewrites `ops` in `view`, and the ops that replace them in turn. Returns the names of the passes that did."""
    editor, applied = Editor(view), set()
    pending: Dict[tf.Operation, str] = {op: op.type for op in ops}
    while pending:
        op, op_type = pending.popitem()
        for one in PIPELINE:
            if op not in view.ops and one.applies(op_type, op, device_ops):
                new_ops = one.rewrite(op, editor)
                if new_ops is not None:
                    applied.add(one.name)
                    pending.update((new, new.type) for new in new_ops)
    return applied
