"""Making an optimizer's update change nothing when a flag is set.

A `tf.cond` would do that, but the graph engine refuses v1 control flow in a graph whose shapes change. So each write
gets inputs that make it idle. Where no such inputs exist, its variables are copied before it and put back after it.
"""
import re
from typing import Any, Container, Dict, List, Optional, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.graph.functions import called_by, op_types_in
from tf_ascend.graph.traversal import ops_behind
from tf_ascend.target.ops import FORWARDING, VARIABLES, traits

_IDLE_INPUTS: Dict[str, Dict[str, Optional[int]]] = {  # None stands for the variable's own value.
    "Assign": {"value": None},
    "Assign(Add|Sub)": {"value": 0},
    "Scatter(Nd)?(Add|Sub)": {"updates": 0},
    "ApplyGradientDescent": {"delta": 0},
    "(Sparse)?ApplyMomentum": {"grad": 0, "lr": 0, "momentum": 1},
    "ApplyAdam": {"grad": 0, "lr": 0, "beta1": 1, "beta2": 1, "epsilon": 1},
}


def skip_if(skip: tf.Tensor, update: tf.Operation, since: int, counters: Container[tf.Operation]) -> tf.Operation:
    """Changes the writes that `update` needs, and returns the op to run in its place: itself, wherever possible.

    Args:
        since: The graph's version before the optimizer made its ops. Older ones stay as they are.
        counters: Variables that change in a skipped step too.
    """
    def is_new(op: tf.Operation) -> bool:
        return tfcompat.op_id(op) > since

    writes = [op for op in ops_behind([update], is_new) if is_new(op) and _writes(op)]
    writes = [op for op in writes if not (op.inputs and _variable_of(op.inputs[0]) in counters)]
    undone = [op for op in writes if not _make_idle(op, skip)]
    if not undone:
        return update
    copies = [_copy(op, handle, skip) for op in undone for handle in _handles(op)]
    copied = tf.group([copy for _, _, copy in copies])
    for op in undone:
        tfcompat.add_control_input(op, copied)
    can_wait = update.control_inputs and update not in writes and (update.type == "NoOp" or _writes(update))
    with tf.control_dependencies(update.control_inputs if can_wait else [update]):
        restored = tf.group([_put_back(*copy, skip) for copy in copies])
    if not can_wait:
        return restored
    tfcompat.add_control_input(update, restored)
    return update


def _writes(op: tf.Operation) -> bool:
    inner = [op_type for name in called_by(op) for op_type in op_types_in(name, op.graph)]
    return any(traits(op_type).writes for op_type in (op.type, *inner))


def _make_idle(op: tf.Operation, skip: tf.Tensor) -> bool:
    kind = re.sub("^Resource|VariableOp$", "", op.type)
    idle = next((inputs for pattern, inputs in _IDLE_INPUTS.items() if re.fullmatch(pattern, kind)), None)
    if idle is None:
        return False
    for index, argument in enumerate(op.op_def.input_arg):
        if argument.name in idle:
            given, value = op.inputs[index], idle[argument.name]
            with tfcompat.beside(op):
                instead = _read(op.inputs[0], given.dtype) if value is None else value
                tfcompat.replace_input(op, index, _select(skip, instead, given))
    return True


def _select(skip: tf.Tensor, if_skipped: Any, otherwise: tf.Tensor) -> tf.Tensor:
    if not isinstance(if_skipped, tf.Tensor):
        if_skipped = tf.constant(if_skipped, otherwise.dtype.base_dtype)
    return tf.raw_ops.SelectV2(condition=skip, t=if_skipped, e=otherwise)


def _variable_of(handle: tf.Tensor) -> tf.Operation:
    op = handle.op
    while op.type in FORWARDING or traits(op.type).writes:  # A write hands its reference on.
        op = op.inputs[0].op
    return op


def _handles(op: tf.Operation) -> List[tf.Tensor]:
    taken = [tensor for index, tensor in enumerate(op.inputs) if tensor.dtype == tf.resource
             or any(argument.is_ref for argument in op.op_def.input_arg[index:index + 1])]
    return [variable.outputs[0] for variable in map(_variable_of, taken) if variable.type in VARIABLES]


def _read(handle: tf.Tensor, dtype: tf.DType, rows: Optional[tf.Tensor] = None) -> tf.Tensor:
    if handle.dtype != tf.resource:
        return handle if rows is None else tf.raw_ops.GatherV2(params=handle, indices=rows, axis=0)
    if rows is None:
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype.base_dtype)
    return tf.raw_ops.ResourceGather(resource=handle, indices=rows, dtype=dtype.base_dtype)


def _copy(op: tf.Operation, handle: tf.Tensor, skip: tf.Tensor) -> Tuple[tf.Tensor, Optional[tf.Tensor], tf.Tensor]:
    """Returns the handle, the rows that `op` changes (None for all), and their values before it."""
    names = [argument.name for argument in op.op_def.input_arg]
    has_rows = "indices" in names and "Nd" not in op.type and tfcompat.is_in_scope(op)
    rows = op.inputs[names.index("indices")] if has_rows else None
    value = _read(handle, handle.op.get_attr("dtype"), rows)
    return handle, rows, _select(~skip, 0, value)  # A plain read would share the variable's memory.


def _put_back(handle: tf.Tensor, rows: Optional[tf.Tensor], copy: tf.Tensor, skip: tf.Tensor) -> Any:
    raw, value = tf.raw_ops, _select(skip, copy, _read(handle, copy.dtype, rows))
    if handle.dtype == tf.resource:
        return (raw.AssignVariableOp(resource=handle, value=value) if rows is None
                else raw.ResourceScatterUpdate(resource=handle, indices=rows, updates=value))
    return (raw.Assign(ref=handle, value=value) if rows is None
            else raw.ScatterUpdate(ref=handle, indices=rows, updates=value))
