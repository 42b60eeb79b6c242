"""Finding the loss that a run trains on, in the caller's graph."""
import math
import re
from typing import Container, List, Optional, Set

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.graph.signature import Request
from tf_ascend.target.ops import PLACEHOLDERS, READS, VARIABLES

_SEED = re.compile(r"(.*/)grad_ys_\d+")  # The first op that tf.gradients makes for each tensor.
_COPIES = frozenset({"Identity", "CheckNumerics", "Cast"})
_SUMS = frozenset({"Identity", "Add", "AddV2", "AddN", "Sub"})  # They may hand a gradient on without any op.
_SMALLEST_SCALE = 128


def loss_of(request: Request, ops: Set[tf.Operation]) -> Optional[tf.Tensor]:
    """Returns the scalar whose gradient the run computes, before any loss scale; None unless there is just one.

    Args:
        ops: The caller's ops that the run executes. The result can be fetched beside them with no other effect.
    """
    graph, fetched = next(iter(ops)).graph, set(request.fetches)
    names = [op.name for op in ops]
    losses = set()
    for op in graph.get_operations():
        seed = _SEED.fullmatch(op.name)
        if seed and any(name.startswith(seed[1]) for name in names):
            loss = _sum_of(_first_differentiated(op, seed[1]), tfcompat.op_id(op))
            if loss is not None:
                losses.add(_unscaled(loss, fetched))
    if len(losses) != 1:
        return None
    loss = losses.pop()
    return loss if graph.is_fetchable(loss) and _is_free(loss, ops, set(request.feeds)) else None


def _first_differentiated(seed: tf.Operation, scope: str) -> Set[tf.Operation]:
    """Returns the forward ops whose gradients take the seed. Names tell, so this works in an imported graph too."""
    pattern = re.compile(rf"{re.escape(scope)}(.+?)_grad(_\d+)?/")
    found, pending, seen = set(), [seed], {seed}
    while pending:
        op = pending.pop()
        match = pattern.match(op.name)
        if match:
            try:
                found.add(op.graph.get_operation_by_name(match[1]))
            except KeyError:
                return set()
        elif op.name.startswith(scope):
            users = {user for tensor in op.outputs for user in tensor.consumers()} - seen
            seen |= users
            pending += users
    return found


def _sum_of(terms: Set[tf.Operation], before: int) -> Optional[tf.Tensor]:
    """Returns the oldest scalar that holds all the terms, among the ops with an id below `before`."""
    common: Optional[Set[tf.Operation]] = None
    for term in terms:
        holders, pending = {term}, [term]
        while pending and len(terms) > 1:
            users = {user for user in pending.pop().outputs[0].consumers()
                     if user.type in _SUMS and tfcompat.op_id(user) < before} - holders
            holders |= users
            pending += users
        common = holders if common is None else common & holders
    if not common:
        return None
    loss = min(common, key=tfcompat.op_id).outputs[0]
    return loss if loss.dtype.is_floating and (loss.shape.rank is None or loss.shape.num_elements() == 1) else None


def _unscaled(loss: tf.Tensor, fetched: Container[tf.Tensor]) -> tf.Tensor:
    """Goes back past a loss scale. Where the caller fetches the loss before or after some factor, that is the one."""
    tensor = loss
    while tensor not in fetched:
        inputs = list(tensor.op.inputs)
        factors = [one for one in inputs if _is_factor(one)] if tensor.op.type == "Mul" else []
        if tensor.op.type in _COPIES and inputs[0].dtype.is_floating:
            tensor = inputs[0]
        elif len(factors) == 1:
            other = inputs[inputs[0] is factors[0]]
            loss = other if _is_scale(factors[0], tensor.op) else loss
            tensor = other
        else:
            return loss
    return tensor


def _origin(tensor: tf.Tensor) -> tf.Operation:
    while tensor.op.type in _COPIES or tensor.op.type == "ReadVariableOp":
        tensor = tensor.op.inputs[0]
    return tensor.op


def _is_factor(tensor: tf.Tensor) -> bool:
    return _origin(tensor).type in VARIABLES | PLACEHOLDERS | {"Const"} and not tensor.shape.rank


def _is_scale(factor: tf.Tensor, product: tf.Operation) -> bool:
    if "loss_scal" in product.name + _origin(factor).name:
        return True
    value = tf.get_static_value(factor)
    return value is not None and value >= _SMALLEST_SCALE and math.log2(value).is_integer()


def _is_free(loss: tf.Tensor, ops: Set[tf.Operation], fed: Set[tf.Tensor]) -> bool:
    """Returns whether what the loss needs beyond `ops` is arithmetic alone: no input, no draw and no message."""
    pending: List[tf.Operation] = [loss.op]
    seen = set()
    while pending:
        op = pending.pop()
        if op not in ops and op not in seen:
            seen.add(op)
            is_read = op.type in READS or op.type in VARIABLES
            if op.type in ("Placeholder", "PyFuncStateless") or (op.op_def.is_stateful and not is_read):
                return False
            pending += [tensor.op for tensor in op.inputs if tensor not in fed] + op.control_inputs
    return True
