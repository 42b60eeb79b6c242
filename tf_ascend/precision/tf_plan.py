"""Which tensors of a TensorFlow run can be recorded, and how. Adds no op, so it suits a finalized graph."""
import functools
import itertools
import math
import operator
import re
from typing import Callable, Dict, Iterable, List, Optional, Set

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.graph.signature import Signature
from tf_ascend.precision.model import (
    COMPUTED,
    CONSTANT,
    FILTERED,
    IN_CONTROL_FLOW,
    INPUT,
    NOT_NUMBERS,
    RANDOM,
    SCRATCH,
    VARIABLE,
    Op,
)
from tf_ascend.precision.order import inputs_first
from tf_ascend.target.ops import BACK_EDGES, PLACEHOLDERS, VARIABLES

_READERS = re.compile(r"IteratorGetNext(Sync)?|QueueDequeue\w*|\w*Unstage\w*")
_DRAWS = re.compile(r"(?!Stateless).*(Random|TruncatedNormal|Multinomial|Sampler|SampleDistorted|DropOutGenMask).*")
_UPDATES = re.compile(r".*(Apply|Assign|Scatter).*")
_SET_UP = re.compile(r"(Save|Restore)(V2|Slices?)?|MakeIterator|InitializeTable\w*")
_ASSIGNS = {"Assign", "AssignVariableOp"}
_BOOKKEEPING = VARIABLES | _ASSIGNS | {"Const", "NoOp", "ReadVariableOp"}
_FUNCTIONAL_FLOW = {"If", "StatelessIf", "Case", "While", "StatelessWhile"}
_MAY_SHARE_MEMORY = {
    "ExpandDims", "Identity", "PreventGradient", "RefIdentity", "Reshape", "Slice", "Snapshot", "Split", "SplitV",
    "Squeeze", "StopGradient", "StridedSlice", "Unpack",
}


def needed_ops(signature: Signature) -> List[tf.Operation]:
    """The ops that a run executes, each after its inputs, and otherwise oldest first."""
    replaced = {tensor.op for tensor in signature.feeds if tensor.op.type in PLACEHOLDERS}

    def inputs_of(op: tf.Operation) -> List[tf.Operation]:
        sources = [tensor.op for tensor in op.inputs if tensor not in signature.feeds] + op.control_inputs
        return [source for source in sources if source not in replaced]

    def forward_inputs_of(op: tf.Operation) -> List[tf.Operation]:
        return [source for source in inputs_of(op) if source.type not in BACK_EDGES]

    ops = set(inputs_first(signature.ends(), inputs_of))
    by_age = [op for op in next(iter(ops)).graph.get_operations() if op in ops] if ops else []
    return inputs_first(by_age, forward_inputs_of)


def computes(ops: List[tf.Operation], graph: tf.Graph, has_feeds: bool) -> bool:
    """Whether a run is more than setting up, saving, or looking at variables and counters."""
    keys = tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES
    initialisers = {variable.initializer for key in keys for variable in graph.get_collection(key)}
    if any(op in initialisers or _SET_UP.fullmatch(op.type) for op in ops):
        return False
    work = [op for op in ops if op.type not in _BOOKKEEPING and not _is_plain_read(op)]
    return any(has_feeds or any(tensor.dtype.is_floating for tensor in op.outputs) for op in work)


def is_reader(op: tf.Operation) -> bool:
    return bool(_READERS.fullmatch(op.type))


def setter_of(variable: tf.Operation) -> Optional[tf.Operation]:
    """The variable's initialiser, whose value can be fed."""
    return _first_user(variable, _ASSIGNS)


class Plan:
    """The records of a run's ops, and where the value of each of their tensors comes from."""

    def __init__(self, signature: Signature, includes: Callable[[str], bool], excludes: Callable[[str], bool]) -> None:
        self.ops: List[Op] = []
        self.skipped: Dict[str, str] = {}
        self.before: Dict[str, tf.Tensor] = {}  # Variables, read ahead: beside the step they may be updated already.
        self.during: Dict[str, tf.Tensor] = {}
        self.after: Dict[str, tf.Tensor] = {}  # What the updates made of the variables.
        self._feeds = signature.feeds
        self._depths: Dict[tf.Operation, int] = {}
        self._live_views: Set[tf.Tensor] = set()
        self._aliases: Dict[str, str] = {}
        self._updates: Dict[str, Dict[str, int]] = {}  # A variable, to the results of its updates, each with a bit.
        self._bits = itertools.count()
        self._awaited: Dict[tf.Operation, int] = {}  # The bits of the updates that have run when an op has.

        ops = needed_ops(signature)
        self._read = {tensor.op for op in ops for tensor in list(op.inputs)[op.type in _ASSIGNS:]}
        self._last_updates = {op.inputs[0].op: op for op in ops if _updates_a_variable(op)}
        self._racing = _racing_counter_reads(ops)
        self._flows = _flows(ops)
        for tensor in sorted(signature.feeds, key=lambda tensor: tensor.name):
            self.ops.append(Op(tensor.op.name if len(tensor.op.outputs) == 1 else tensor.name, tensor.op.type, INPUT,
                               [], [tensor.name]))
            self._place(tensor.name, tensor, self.during)
        for op in ops:
            self._add(op)
        self._filter(includes, excludes)

    def _add(self, op: tf.Operation) -> None:
        self._depths[op] = self._depth(op)
        self._awaited[op] = functools.reduce(operator.or_, (self._awaited.get(s, 0) for s in _sources(op)), 0)
        hidden = self._depths[op] > 0 or not op.graph.is_fetchable(op)
        outputs = [tensor for tensor in op.outputs if tensor not in self._feeds]
        names = [tensor.name for tensor in outputs]
        if op.type in VARIABLES or (op.type in _MAY_SHARE_MEMORY and op.inputs[0] in self._live_views):
            self._live_views.update(outputs if op.type != "VarHandleOp" else ())
        if op.type in VARIABLES:
            if op in self._read and outputs:
                self._place(names[0], _value_of(op), self.before)
        elif _is_plain_read(op) and outputs:
            self._aliases[names[0]] = op.inputs[0].name
            return
        elif _updates_a_variable(op) and not hidden:
            names = [f"{op.name}:0"]
            self._live_views.update(tensor for tensor in outputs if op.inputs[0] in self._live_views)
            bit = self._updates.setdefault(op.inputs[0].name, {})[names[0]] = 1 << next(self._bits)
            self._awaited[op] |= bit
            if self._last_updates[op.inputs[0].op] is op:
                self._place(names[0], _value_of(op.inputs[0].op), self.after)
        else:
            for tensor in outputs:
                self._place(tensor.name, tensor, self.during, IN_CONTROL_FLOW if hidden else self._obstacle(tensor))
        if op.type in _FUNCTIONAL_FLOW:
            self.skipped[f"{op.name}/*"] = IN_CONTROL_FLOW
        inputs = [self._aliases.get(tensor.name, tensor.name) for tensor in op.inputs]
        # An op that waits for the update of a variable reads what the update made of it.
        inputs += [result for name in inputs for result, bit in self._updates.get(name, {}).items()
                   if self._awaited[op] & bit and result not in inputs + names]
        backward = bool(re.search(r"(^|/)gradients(_\d+)?/|_grad/", op.name))
        self.ops.append(Op(op.name, op.type, _kind(op), inputs, names, backward, scalars=_scalars(op)))

    def _depth(self, op: tf.Operation) -> int:
        """How many conds and loops hold the op's outputs. An imported graph does not know which it may fetch."""
        depth = max((self._depths.get(source, 0) for source in _sources(op)), default=0)
        kind = op.type[3:] if op.type.startswith("Ref") else op.type
        of_a_loop = any(tensor.op.type == "LoopCond" or tensor.op.type in BACK_EDGES for tensor in op.inputs)
        change = 0 if of_a_loop else {"Enter": 1, "Switch": 1, "Exit": -1, "Merge": -1}.get(kind, 0)
        return max(0, depth + change)

    def _obstacle(self, tensor: tf.Tensor) -> str:
        op = tensor.op
        if tensor in self._live_views:
            return "a view of a variable, which the step may overwrite"
        if op in self._racing:
            return "a counter that is read while the step advances it"
        if tensor in self._flows:
            return NOT_NUMBERS
        if op.type.startswith("FusedBatchNorm") and tensor.value_index > 2:
            return SCRATCH
        return ""

    def _place(self, name: str, tensor: Optional[tf.Tensor], run: Dict[str, tf.Tensor], obstacle: str = "") -> None:
        if obstacle:
            self.skipped[name] = obstacle
        elif tensor is None or not (tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool):
            self.skipped[name] = NOT_NUMBERS
        else:
            run[name] = tensor

    def _filter(self, includes: Callable[[str], bool], excludes: Callable[[str], bool]) -> None:
        """Keeps the included ops, and their inputs, without which they could not be judged."""
        chosen = [op for op in self.ops if includes(op.name)]
        wanted = {name for op in chosen for name in op.inputs + op.outputs if not excludes(name.rpartition(":")[0])}
        for run in (self.before, self.during, self.after):
            for name in [name for name in run if name not in wanted]:
                del run[name]
                self.skipped[name] = FILTERED


def _racing_counter_reads(ops: List[tf.Operation]) -> Set[tf.Operation]:
    """Ops that depend on integer variables alone, and that no update waits for, such as a hook's global step."""
    updates = [op for op in ops if _UPDATES.fullmatch(op.type)]
    from_counters = {op for op in ops if updates and op.type in VARIABLES and op.get_attr("dtype").is_integer}
    for op in ops:
        sources = {tensor.op for tensor in op.inputs if tensor.op.type != "Const"}
        if sources and sources <= from_counters:
            from_counters.add(op)
    awaited = inputs_first(updates, _sources)
    return from_counters.difference(awaited)


def _flows(ops: List[tf.Operation]) -> Set[tf.Tensor]:
    """The float scalars that stand for the content of a TensorArray. They would agree whatever it holds."""
    def floats_of(op: tf.Operation) -> List[tf.Tensor]:
        return [tensor for tensor in op.inputs if tensor.dtype == tf.float32]

    taken = [flow for op in ops if op.type.startswith("TensorArray") for flow in floats_of(op)[-1:]]
    return set(inputs_first(taken, lambda flow: [] if flow.op.type.startswith("TensorArray") else floats_of(flow.op)))


def _sources(op: tf.Operation) -> List[tf.Operation]:
    return [tensor.op for tensor in op.inputs] + op.control_inputs


def _kind(op: tf.Operation) -> str:
    if op.type in VARIABLES:
        return VARIABLE
    if is_reader(op) or (op.type == "PyFunc" and not len(op.inputs)):
        return INPUT
    return CONSTANT if op.type == "Const" else RANDOM if _DRAWS.fullmatch(op.type) else COMPUTED


def _scalars(op: tf.Operation) -> Dict[str, float]:
    attrs = {} if op.type == "Const" else op.node_def.attr
    return {name: attr.f for name, attr in attrs.items() if attr.HasField("f") and math.isfinite(attr.f)}


def _is_plain_read(op: tf.Operation) -> bool:
    return op.type == "Identity" and op.inputs[0].op.type in VARIABLES and not op.control_inputs


def _updates_a_variable(op: tf.Operation) -> bool:
    return len(op.inputs) > 0 and op.inputs[0].op.type in VARIABLES and bool(_UPDATES.fullmatch(op.type))


def _value_of(variable: tf.Operation) -> Optional[tf.Tensor]:
    holder = _first_user(variable, {"ReadVariableOp"}) if variable.type == "VarHandleOp" else variable
    return None if holder is None else holder.outputs[0]


def _first_user(variable: tf.Operation, types: Iterable[str]) -> Optional[tf.Operation]:
    handle = variable.outputs[0]
    users = [op for op in handle.consumers() if op.type in types and op.inputs[0] is handle and not op.control_inputs]
    return min(users, key=tfcompat.op_id) if users else None
