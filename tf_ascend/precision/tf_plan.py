"""Which tensors of a TensorFlow run a dump holds, and under which names. Adds no op, so it suits a finalized graph."""
import math
import re
from typing import AbstractSet, Callable, Dict, Iterable, List, Optional, Set

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.precision.model import (
    COMPUTED,
    CONSTANT,
    FILTERED,
    IN_CONTROL_FLOW,
    INPUT,
    NOT_NUMBERS,
    RANDOM,
    SCRATCH,
    UPDATES,
    VARIABLE,
    Op,
)
from tf_ascend.precision.order import inputs_first
from tf_ascend.precision.tf_run import ASSIGNS, DRAWS, READERS, Run, is_plain_read, sources_of
from tf_ascend.target.ops import MERGES, VARIABLES

_SET_UP = re.compile(r"(Save|Restore)(V2|Slices?)?|MakeIterator|InitializeTable\w*")
_BOOKKEEPING = VARIABLES | ASSIGNS | {"Const", "NoOp", "ReadVariableOp"}
_FUNCTIONAL_FLOW = {"If", "StatelessIf", "Case", "While", "StatelessWhile"}
_MAY_SHARE_MEMORY = {
    "ExpandDims", "Identity", "PreventGradient", "RefIdentity", "Reshape", "Slice", "Snapshot", "Split", "SplitV",
    "Squeeze", "StopGradient", "StridedSlice", "Unpack",
}


def computes(ops: List[tf.Operation], graph: tf.Graph, has_feeds: bool) -> bool:
    """Returns whether a run is more than setting up, saving, or looking at variables and counters."""
    keys = tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES
    initializers = {variable.initializer for key in keys for variable in graph.get_collection(key)}
    if any(op in initializers or _SET_UP.fullmatch(op.type) for op in ops):
        return False
    work = [op for op in ops if op.type not in _BOOKKEEPING and not is_plain_read(op)]
    return any(has_feeds or any(tensor.dtype.is_floating for tensor in op.outputs) for op in work)


def setter_of(variable: tf.Operation) -> Optional[tf.Operation]:
    """Returns the variable's initializer, whose value can be fed."""
    return _first_user(variable, ASSIGNS)


class Plan:
    """The records of a run's ops, and when each of their tensors has its value."""

    def __init__(self, run: Run, includes: Callable[[str], bool], excludes: Callable[[str], bool]) -> None:
        self.run = run
        self.records: Dict[tf.Operation, Op] = {}
        self.fed: List[Op] = []
        self.skipped: Dict[str, str] = {}
        self.before: Dict[str, tf.Tensor] = {}  # Variables, read ahead: beside the step they may be updated already.
        self.during: Dict[str, tf.Tensor] = {}
        self.after: Dict[str, tf.Tensor] = {}  # The variables that the step updates.
        self.constants: Dict[str, tf.Tensor] = {}  # Inside loops, where nothing else has just one value.
        self._live_views: Set[tf.Tensor] = set()
        self._predicates: Dict[tf.Operation, str] = {}  # Of the cond round an op.
        self._read = {tensor.op for op in run.ops for tensor in list(op.inputs)[op.type in ASSIGNS:]}
        self._racing = _racing_counter_reads(run.ops)
        self._flows = _flows(run.ops)
        for tensor in sorted(run.feeds, key=lambda tensor: tensor.name):
            name = tensor.op.name if len(tensor.op.outputs) == 1 else tensor.name
            self.fed.append(Op(name, tensor.op.type, INPUT, [], [tensor.name]))
            self._place(tensor.name, tensor, self.during, is_input=True)
        for op in run.ops:
            self._add(op)
        chosen = [op for op in self.ops() if includes(op.name)]
        # An op could not be judged without its inputs.
        self.wanted = {name for op in chosen for name in op.inputs + op.outputs
                       if not excludes(name.rpartition(":")[0])}
        for name in [name for name in self.during if name not in self.wanted]:
            del self.during[name]
            self.skipped[name] = FILTERED

    def ops(self, dead: AbstractSet[tf.Operation] = frozenset()) -> List[Op]:
        return self.fed + [record for op, record in self.records.items() if op not in dead]

    def _add(self, op: tf.Operation) -> None:
        run, kind = self.run, _kind(op)
        outputs = [tensor for tensor in op.outputs if tensor not in run.feeds]
        inputs = [run.origin(tensor).name for tensor in op.inputs]
        predicates = [inputs[1]] if run.is_branching(op) else [
            self._predicates[source] for source in sources_of(op) if source in self._predicates]
        if predicates and op in run.inner:
            self._predicates[op] = predicates[0]
        if run.is_branching(op) or (is_plain_read(op) and outputs):
            return
        if op.type in MERGES and op not in run.in_loop:
            inputs += predicates[:1]
        names = [tensor.name for tensor in outputs]
        if op.type in VARIABLES:
            self._live_views.update(outputs if op.type != "VarHandleOp" else ())
            if op in self._read and outputs:
                self._place(names[0], _value_of(op), self.before)
        elif op in run.updates:
            variable = run.updates[op]
            names, inputs[0] = [f"{op.name}:0"], variable.outputs[0].name
            self._live_views.update(outputs if variable.type != "VarHandleOp" else ())
            self._place(inputs[0], _value_of(variable), self.after)
        elif op.type == "Const" and op in run.in_loop and outputs and outputs[0].dtype.is_floating:
            self.constants[names[0]] = outputs[0]
        else:
            if op.type in _MAY_SHARE_MEMORY and run.origin(op.inputs[0]) in self._live_views:
                self._live_views.update(outputs)
            for tensor in outputs:
                self._place(tensor.name, tensor, self.during, self._obstacle(tensor), is_input=kind == INPUT)
        if op.type in _FUNCTIONAL_FLOW:
            self.skipped[f"{op.name}/*"] = IN_CONTROL_FLOW
        # An op that waits for the update of a variable reads what the update made of it.
        inputs += [f"{update.name}:0" for update in run.late_reads.get(op, ()) if f"{update.name}:0" not in inputs]
        backward = bool(re.search(r"(^|/)gradients(_\d+)?/|_grad/", op.name))
        self.records[op] = Op(op.name, op.type, kind, inputs, names, backward, scalars=_scalars(op))

    def _obstacle(self, tensor: tf.Tensor) -> str:
        op = tensor.op
        if op in self.run.in_loop:
            return IN_CONTROL_FLOW
        if tensor in self._live_views:
            return "a view of a variable, which the step may overwrite"
        if op in self._racing:
            return "a counter that is read while the step advances it"
        if tensor in self._flows:
            return NOT_NUMBERS
        if op.type.startswith("FusedBatchNorm") and tensor.value_index > _last_public_output(op):
            return SCRATCH
        if op.type in MERGES and tensor.value_index:
            return SCRATCH
        return ""

    def _place(self, name: str, tensor: Optional[tf.Tensor], when: Dict[str, tf.Tensor], obstacle: str = "",
               is_input: bool = False) -> None:
        dtype = tf.variant if tensor is None else tensor.dtype
        if obstacle:
            self.skipped[name] = obstacle
        elif dtype.is_floating or dtype.is_integer or dtype.is_bool or (is_input and dtype == tf.string):
            when[name] = tensor
        else:
            self.skipped[name] = NOT_NUMBERS


def _last_public_output(batch_norm: tf.Operation) -> int:
    """Outside training, a kernel may leave anything in the statistics, or in the gradients that they would get."""
    return 2 if "Grad" in batch_norm.type or batch_norm.get_attr("is_training") else 0


def _racing_counter_reads(ops: List[tf.Operation]) -> Set[tf.Operation]:
    """Returns the ops that depend on integer variables alone and that no update waits for, such as a hook's."""
    updates = [op for op in ops if UPDATES.fullmatch(op.type)]
    from_counters = {op for op in ops if updates and op.type in VARIABLES and op.get_attr("dtype").is_integer}
    for op in ops:
        sources = {tensor.op for tensor in op.inputs if tensor.op.type != "Const"}
        if sources and sources <= from_counters:
            from_counters.add(op)
    return from_counters.difference(inputs_first(updates, sources_of))


def _flows(ops: List[tf.Operation]) -> Set[tf.Tensor]:
    """Returns the float scalars that stand for the content of a TensorArray. They would agree whatever it holds."""
    def floats_of(op: tf.Operation) -> List[tf.Tensor]:
        return [tensor for tensor in op.inputs if tensor.dtype == tf.float32]

    taken = [flow for op in ops if op.type.startswith("TensorArray") for flow in floats_of(op)[-1:]]
    return set(inputs_first(taken, lambda flow: [] if flow.op.type.startswith("TensorArray") else floats_of(flow.op)))


def _kind(op: tf.Operation) -> str:
    if op.type in VARIABLES:
        return VARIABLE
    if READERS.fullmatch(op.type) or (op.type == "PyFunc" and not len(op.inputs)):
        return INPUT
    return CONSTANT if op.type == "Const" else RANDOM if DRAWS.fullmatch(op.type) else COMPUTED


def _scalars(op: tf.Operation) -> Dict[str, float]:
    attrs = {} if op.type == "Const" else op.node_def.attr
    return {name: attr.f for name, attr in attrs.items() if attr.HasField("f") and math.isfinite(attr.f)}


def _value_of(variable: tf.Operation) -> Optional[tf.Tensor]:
    holder = _first_user(variable, {"ReadVariableOp"}) if variable.type == "VarHandleOp" else variable
    return None if holder is None else holder.outputs[0]


def _first_user(variable: tf.Operation, types: Iterable[str]) -> Optional[tf.Operation]:
    handle = variable.outputs[0]
    users = [op for op in handle.consumers() if op.type in types and op.inputs[0] is handle and not op.control_inputs]
    return min(users, key=tfcompat.op_id) if users else None
