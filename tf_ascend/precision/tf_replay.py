"""Computing the ops of a step a second time, in copies that leave the caller's graph and variables alone.

With a reference, each op runs on the reference's inputs, so no error builds on another. Without one, only what the
run itself could not show is computed: what lies inside conds, and what depends on unseen draws or on a race.
"""
import functools
import re
from typing import Any, Dict, List, Optional, Set, Tuple

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.graph.functions import called_by, op_types_in
from tf_ascend.precision.metrics import FP16_MAX
from tf_ascend.precision.model import COMPUTED, FILTERED, FIXED_DRAWS, INPUT, OTHER_INPUTS, RANDOM, UPDATES
from tf_ascend.precision.tf_copy import Copy
from tf_ascend.precision.tf_plan import Plan
from tf_ascend.precision.tf_reference import Reference
from tf_ascend.precision.tf_run import ASSIGNS, DRAWS, Branches, is_handle, variable_of
from tf_ascend.target.ops import ENTERS, EXITS, MERGES, MESSAGES, READS, VARIABLES

Values = Dict[str, np.ndarray]

_HARMLESS = re.compile(r"TensorArray\w*|Stack(Push|Pop|Close)?V2|If|Case|While|StatefulPartitionedCall")
_OUTSIDE_WORK = re.compile(r"\w*PyFunc\w*|Hcom\w*|Horovod\w*")
_FLOAT32_NOISE = 1e-5


class Replay:
    """Once it has run, `values` and `updated` hold what the dump should, and `skipped` why it should not."""

    def __init__(self, plan: Plan, own: Values, after: Values, reference: Optional[Reference]) -> None:
        """`own` holds the values of the run itself, and `after` its variables once it has ended."""
        self.values: Values = {}
        self.updated: Values = {}  # By the variable's name.
        self.skipped: Dict[str, str] = {}
        self.replayed: Set[tf.Operation] = set()
        self._plan, self._run, self._own, self._reference = plan, plan.run, own, reference
        self.branches = Branches(self._run, lambda tensor: self._predicate(tensor, own))
        live = [op for op in self._run.ops if op not in self.branches.dead]
        self._opaque = self._find_opaque(live)
        unseen = [op for op in live if op not in self._opaque and _draws(op)]
        self.skipped.update((tensor.name, FIXED_DRAWS) for op in unseen if op in self._run.in_loop
                            for tensor in op.outputs)
        self.skipped.update((f"{op.name}/*", FIXED_DRAWS) for op in unseen if called_by(op))
        racing = [op for op in live if op in self._run.racing_reads and any(one.name in own for one in op.outputs)]
        self._stale = set(self._run.ops) if reference else self._run.downstream(
            unseen + racing + self._overwritten(after))
        self._stale -= self._opaque
        self._foreign = self._find_foreign(reference, live) if reference else set()

    def run(self, session: tf.Session) -> None:
        """Takes a round for each cond whose predicate an earlier round gives, and a last one for the updates."""
        while self._round(session, updates=False):
            pass
        self._round(session, updates=True)
        if self._reference:
            self._finish(self._reference)

    # Where each input comes from

    def _overwritten(self, after: Values) -> List[tf.Operation]:
        """Returns the ops whose output shows a variable's new value. A kernel may hand on its input's memory."""
        def start(values: np.ndarray) -> Tuple[int, bytes]:
            return values.size, values.flat[:64].tobytes()

        changed = {start(values) for name, values in after.items() if values.dtype.kind == "f"
                   and name in self._own and not np.array_equal(values, self._own[name])}
        return [tensor.op for name, tensor in self._plan.during.items()
                if name in self._own and start(self._own[name]) in changed]

    def _find_opaque(self, live: List[tf.Operation]) -> Set[tf.Operation]:
        """Returns the ops that no copy can compute. The values that they had in the run itself stand."""
        ops = [op for op in live if not self._can_copy(op)]
        ops += filter(None, [variable_of(tensor) for op in ops for tensor in op.inputs])  # It may write to them.
        return self._run.downstream(ops, lambda user, tensor: is_handle(tensor) or not (
            self._run.origin(tensor).name in self._own or self._is_recorded(user, self._run.origin(tensor))))

    def _can_copy(self, op: tf.Operation) -> bool:
        if op.type in VARIABLES:
            return op.get_attr("dtype") != tf.string
        if op in self._run.updates or op.type in READS or (op.type in MESSAGES and op in self._run.inner):
            return True
        if DRAWS.fullmatch(op.type) and not any(map(is_handle, [*op.inputs, *op.outputs])):
            return not any(tensor.name in self._own for tensor in op.outputs)
        if UPDATES.fullmatch(op.type) and any(map(variable_of, op.inputs)):
            return False
        called = {op_type for name in called_by(op) for op_type in op_types_in(name, op.graph)}
        has_text = op not in self._run.inner and any(tensor.dtype == tf.string for tensor in op.inputs)
        return not has_text and all(map(_is_harmless, called | {op.type}.difference(called_by(op))))

    def _find_foreign(self, reference: Reference, live: List[tf.Operation]) -> Set[tf.Operation]:
        """Returns the ops that depend on inputs, draws or other ranks of which the reference knows nothing."""
        def is_unknown(op: tf.Operation) -> bool:
            record = self._plan.records.get(op)
            if called_by(op) and op not in self._opaque and _draws(op):
                return reference.step.skipped.get(f"{op.name}/*") != FIXED_DRAWS
            if not record or any(reference.has(name) or reference.step.skipped.get(name) == FIXED_DRAWS
                                 for name in record.outputs):
                return False
            return record.kind in (INPUT, RANDOM) or bool(
                _OUTSIDE_WORK.fullmatch(op.type) and any(tensor.dtype.is_floating for tensor in op.outputs))

        fed = [tensor.op for tensor in self._run.feeds if not reference.has(tensor.name)]
        foreign = {*filter(is_unknown, live), *fed}
        users = [user for op in fed for user in self._run.users[op]]

        def passes(user: tf.Operation, tensor: tf.Tensor) -> bool:
            twin = reference.input_of_twin(user, _place_of(tensor, user))
            return not (twin or reference.has(self._run.origin(tensor).name))

        foreign.update(user for user in users if any(t.op in fed and passes(user, t) for t in user.inputs))
        return self._run.downstream(foreign, passes)

    def _is_recorded(self, user: tf.Operation, tensor: tf.Tensor) -> bool:
        """Returns whether `user` gets the reference's value for `tensor`."""
        op = tensor.op
        if not (self._reference and self._reference.has(tensor.name)) or is_handle(tensor) or op.type == "Const":
            return False
        if op.type in EXITS and user.type in ENTERS and tensor.dtype.is_integer:
            return False  # A loop's gradient takes its count so as to wait for it.
        if self._plan.skipped.get(tensor.name, FILTERED) != FILTERED:
            return False
        return bool(tensor.shape.is_compatible_with(self._reference.step.tensors[tensor.name]().shape))

    def _given(self, user: tf.Operation, place: int) -> Optional[str]:
        """Returns where the value of an input is: "reference", "twin", "copy" or "run". None means not yet known."""
        tensor = self._run.origin(user.inputs[place])
        op, name = tensor.op, tensor.name
        is_fed = tensor in self._run.feeds
        if is_handle(tensor) and not is_fed:
            return None
        # The new value of a weight is close to the old one even if its change is wrong, so the update must see it.
        is_new_value = user.type in ASSIGNS and not is_fed and op not in self._opaque and op not in self._foreign
        if self._is_recorded(user, tensor) and not is_new_value:
            return "reference"
        if op in self._foreign and self._reference and self._reference.input_of_twin(user, place):
            return "twin"
        if op.type == "Const" or (op.type in EXITS and user.type in ENTERS and tensor.dtype.is_integer):
            return "run" if is_fed else None
        if name in self.values:
            return "copy"
        return "run" if name in self._own and (is_fed or op not in self._stale) else None

    def _predicate(self, tensor: tf.Tensor, known: Values) -> Any:
        if self._reference and self._reference.has(tensor.name) and not is_handle(tensor):
            return self._reference.read(tensor.name)
        return known.get(tensor.name)

    # Rounds

    def _round(self, session: tf.Session, updates: bool) -> bool:
        """Computes all that can be computed now, and returns whether that may have decided a cond."""
        run = self._run
        fresh = {name: value for name, value in self._own.items() if name not in self._plan.during
                 or self._plan.during[name].op not in self._stale or self._plan.during[name] in run.feeds}
        branches = self.branches = Branches(run, lambda tensor: self._predicate(tensor, {**fresh, **self.values}))
        late = [] if updates else [*run.updates, *run.late_reads]

        def is_awaited(user: tf.Operation, tensor: tf.Tensor) -> bool:
            return user not in branches.dead and self._given(user, _place_of(tensor, user)) is None

        waiting = run.downstream([op for op in (*late, *branches.undecided) if op not in branches.dead], is_awaited)
        unfit = waiting | branches.dead | self._opaque
        fetches = [tensor for name, tensor in self._plan.during.items()
                   if name not in self.values and tensor not in run.feeds and tensor.op not in unfit
                   and (name not in self._own or (tensor.op in self._stale and tensor.op.type != "Const"))]
        variables = self._variables_to_update(unfit) if updates else []
        targets = [op for op, variable in run.updates.items() if updates and op not in unfit
                   and (fetches or variables)]
        if not (fetches or variables):
            return False
        copy = self._copy([tensor.op for tensor in fetches] + targets, unfit)
        readers = {variable.outputs[0].name: copy.reader(variable) for variable in variables}
        values = copy.run(session, [one.name for one in fetches], [op.name for op in targets], [*readers.values()])
        self.values.update((tensor.name, values[tensor.name]) for tensor in fetches)
        self.updated.update((name, values[reader]) for name, reader in readers.items())
        if self._reference:
            self.replayed.update(tensor.op for tensor in fetches)
            self.replayed.update(op for op in targets if run.updates[op] in variables)
        return bool(branches.undecided)

    def _variables_to_update(self, unfit: Set[tf.Operation]) -> List[tf.Operation]:
        live = {op: variable for op, variable in self._run.updates.items() if op not in self.branches.dead}
        spoilt = {variable for op, variable in live.items() if op in unfit}
        return list({variable: None for op, variable in live.items()
                     if op in self._stale and variable not in spoilt and f"{op.name}:0" in self._plan.wanted})

    def _copy(self, ends: List[tf.Operation], unfit: Set[tf.Operation]) -> Copy:
        """Returns `ends` with all that they need and are not given. A cond becomes the branch that it takes."""
        run, copy = self._run, Copy(ends[0].graph)
        inputs: Dict[tf.Operation, List[str]] = {}
        pending = list(ends)

        def source(user: tf.Operation, place: int) -> str:
            tensor, where = run.origin(user.inputs[place]), self._given(user, place)
            if where:
                return self._give(copy, user, place, where)
            if tensor.op.type in MERGES and tensor.op not in run.in_loop and tensor.value_index:
                return copy.given(tensor.name, np.array(self.branches.taken[tensor.op]), tf.int32)
            read = user.inputs[place]
            while run.is_branching(read.op):
                read = read.op.inputs[0]
            pending.append(read.op)
            return read.name

        while pending:
            op = pending.pop()
            if op in inputs:
                continue
            if op.type in MERGES and op not in run.in_loop:
                inputs[op] = [source(op, self.branches.taken[op])]
                continue
            waits = [wait for wait in op.control_inputs if wait not in unfit and not run.is_branching(wait) and (
                wait in run.in_loop or wait.type.startswith("TensorArray"))]
            pending += waits
            inputs[op] = [source(op, place) for place in range(len(op.inputs))] + [f"^{wait.name}" for wait in waits]
        earlier: List[str] = []  # Inputs that are given no longer put the updates in order.
        for op in filter(inputs.__contains__, run.ops):
            if (op in run.updates or op in run.late_reads) and op not in run.in_loop:
                inputs[op] += earlier
                earlier = [f"^{op.name}"]
            if op.type in MERGES and op not in run.in_loop:
                copy.add_identity(op.outputs[0], inputs[op][0])
            else:
                copy.add(op, inputs[op])
            if op.type in VARIABLES and op.outputs[0].name in self._own:
                copy.initialize(op, self._own[op.outputs[0].name])
        return copy

    def _give(self, copy: Copy, user: tf.Operation, place: int, where: str) -> str:
        tensor, reference = self._run.origin(user.inputs[place]), self._reference
        if reference and where in ("reference", "twin"):
            name = tensor.name if where == "reference" else str(reference.input_of_twin(user, place))
            value, scale = reference.read(name), reference.scale(tensor)
            return copy.given(f"{name} times {scale}", value if scale == 1 else value * scale, tensor.dtype)
        return copy.given(f"{where} {tensor.name}", (self.values if where == "copy" else self._own)[tensor.name],
                          tensor.dtype)

    # What the dump gets

    def _finish(self, reference: Reference) -> None:
        run, during = self._run, self._plan.during
        shared = {name: tensor for name, tensor in during.items() if reference.has(name)}
        off = [tensor.op for name, tensor in shared.items() if name in self._own and any(
            user not in self.replayed for user in run.users[tensor.op]) and not _is_close(
            self._own[name], reference.read(name))]
        behind = run.downstream([user for op in off for user in run.users[op]],
                                lambda user, tensor: run.origin(tensor).name not in shared)
        for op, record in self._plan.records.items():
            if record.kind == RANDOM:  # The ops behind it got the reference's draws.
                self.values.update((name, reference.read(name)) for name in record.outputs if name in shared)
            if record.kind == COMPUTED and (op in self._foreign or (op in behind and op not in self.replayed)):
                self.skipped.update((name, OTHER_INPUTS) for name in record.outputs if name in reference.step.tensors)
        self.skipped.update(dict.fromkeys(reference.namesakes, "used by other ops than in the reference"))
        # A reference of the first release holds either value. Reading computes nothing, so no fault is lost.
        for name in [op.outputs[0].name for op in run.racing_reads if op.type == "ReadVariableOp"]:
            if name in shared and name in self.values and not _is_close(self.values[name], reference.read(name)):
                self.skipped[name] = "a read that races with the update"
        # Alone, an op that takes its type from its inputs stays in float32. So the first overflow of the run counts.
        spoilt: Set[tf.Operation] = set()
        for name, tensor in shared.items():
            if name in self.values and name in self._own and tensor.op not in spoilt and _overflows(
                    self._own[name]) and not _overflows(reference.read(name)):
                self.values[name] = self._own[name]
                spoilt |= run.downstream([tensor.op])
            if name in self.values and reference.scale(tensor) != 1 and not _overflows(self.values[name]):
                self.values[name] = self.values[name].astype(np.result_type(self.values[name], np.float32))
                self.values[name] /= reference.scale(tensor)


def _place_of(tensor: tf.Tensor, user: tf.Operation) -> int:
    return next(place for place, one in enumerate(user.inputs) if one is tensor)


def _draws(op: tf.Operation) -> bool:
    called = [op_type for name in called_by(op) for op_type in op_types_in(name, op.graph)]
    return any(map(DRAWS.fullmatch, [op.type, *called]))


@functools.lru_cache(maxsize=None)
def _is_harmless(op_type: str) -> bool:
    """Returns whether an op of this type can run a second time, in another session, to the same effect."""
    if op_type in READS or op_type == "Assert" or _HARMLESS.fullmatch(op_type):
        return True
    if DRAWS.fullmatch(op_type):
        return "Queue" not in op_type and "Dataset" not in op_type
    return not (_OUTSIDE_WORK.fullmatch(op_type) or op_type.startswith("NPU") or tfcompat.is_stateful(op_type))


def _is_close(ours: np.ndarray, theirs: np.ndarray) -> bool:
    if ours.shape != theirs.shape or ours.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    return np.allclose(ours, theirs, _FLOAT32_NOISE, _FLOAT32_NOISE * np.abs(theirs).max(initial=0), equal_nan=True)


def _overflows(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((~np.isfinite(values) | (np.abs(values) == FP16_MAX)).any())
