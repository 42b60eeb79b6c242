"""The ops of one TensorFlow run: their order, their conds and loops, and what they do to variables."""
import functools
import operator
import re
from collections import defaultdict
from typing import Callable, Dict, Iterable, List, Optional, Set

import tensorflow.compat.v1 as tf

from tf_ascend.graph.signature import Signature
from tf_ascend.precision.model import UPDATES
from tf_ascend.precision.order import inputs_first
from tf_ascend.target.ops import BACK_EDGES, ENTERS, EXITS, FORWARDING, MERGES, PLACEHOLDERS, SWITCHES, VARIABLES

ASSIGNS = {"Assign", "AssignVariableOp"}
READERS = re.compile(r"IteratorGetNext(Sync)?|QueueDequeue\w*|\w*Unstage\w*")
DRAWS = re.compile(r"(?!Stateless).*(Random|TruncatedNormal|Multinomial|Sampler|SampleDistorted|DropOutGenMask).*")


def needed_ops(signature: Signature) -> List[tf.Operation]:
    """Returns the ops that a run executes, each after its inputs, and otherwise oldest first."""
    replaced = {tensor.op for tensor in signature.feeds if tensor.op.type in PLACEHOLDERS}

    def inputs_of(op: tf.Operation) -> List[tf.Operation]:
        sources = [tensor.op for tensor in op.inputs if tensor not in signature.feeds] + op.control_inputs
        return [source for source in sources if source not in replaced]

    def forward_inputs_of(op: tf.Operation) -> List[tf.Operation]:
        return [source for source in inputs_of(op) if source.type not in BACK_EDGES]

    ops = set(inputs_first(signature.ends(), inputs_of))
    by_age = [op for op in next(iter(ops)).graph.get_operations() if op in ops] if ops else []
    return inputs_first(by_age, forward_inputs_of)


def sources_of(op: tf.Operation) -> List[tf.Operation]:
    return [tensor.op for tensor in op.inputs] + op.control_inputs


def is_handle(tensor: tf.Tensor) -> bool:
    return tensor.dtype == tf.resource or tensor.dtype != tensor.dtype.base_dtype


def is_plain_read(op: tf.Operation) -> bool:
    return op.type == "Identity" and op.inputs[0].op.type in VARIABLES and not op.control_inputs


def variable_of(tensor: tf.Tensor) -> Optional[tf.Operation]:
    """Returns the variable of which `tensor` is the handle or the reference, however it was passed on."""
    while is_handle(tensor) and (tensor.op.type in FORWARDING or UPDATES.fullmatch(tensor.op.type)):
        tensor = tensor.op.inputs[0]
    return tensor.op if tensor.op.type in VARIABLES else None


class Run:
    def __init__(self, signature: Signature) -> None:
        self.feeds = signature.feeds
        self.ops = needed_ops(signature)
        self.in_loop: Set[tf.Operation] = set()
        self.inner: Set[tf.Operation] = set()  # In a cond or a loop, so a run cannot simply be asked for its outputs.
        self.users: Dict[tf.Operation, List[tf.Operation]] = defaultdict(list)
        self._find_nesting()
        self.updates = {op: variable for op in self.ops if UPDATES.fullmatch(op.type) and op not in self.in_loop
                        for variable in map(variable_of, list(op.inputs)[:1]) if variable is not None}
        self.late_reads: Dict[tf.Operation, List[tf.Operation]] = defaultdict(list)  # To the updates that they await.
        self.racing_reads: Set[tf.Operation] = set()  # They may come before an update or after it.
        self._order_reads()

    def is_branching(self, op: tf.Operation) -> bool:
        """Returns whether `op` is the Switch of a cond outside all loops."""
        return op.type in SWITCHES and op not in self.in_loop

    def origin(self, tensor: tf.Tensor) -> tf.Tensor:
        """Returns the tensor that conds and plain reads hand on as `tensor`."""
        while tensor not in self.feeds and (self.is_branching(tensor.op) or is_plain_read(tensor.op)):
            tensor = tensor.op.inputs[0]
        return tensor

    def downstream(self, ops: Iterable[tf.Operation],
                   passes: Callable[[tf.Operation, tf.Tensor], bool] = lambda user, tensor: True) -> Set[tf.Operation]:
        """Returns `ops` and what they reach by the inputs that `passes` accepts, or by any wait inside a loop."""
        def reached(op: tf.Operation) -> List[tf.Operation]:
            return [user for user in self.users[op] if (op in self.in_loop and op in user.control_inputs) or any(
                tensor.op is op and tensor not in self.feeds and passes(user, tensor) for tensor in user.inputs)]

        return set(inputs_first(ops, reached))

    def _find_nesting(self) -> None:
        """Counts the conds and loops round each op. An imported graph does not know which ops it may fetch."""
        depths: Dict[tf.Operation, int] = {}
        loops: Dict[tf.Operation, int] = {}
        for op in self.ops:
            sources = dict.fromkeys(sources_of(op))
            for source in sources:
                self.users[source].append(op)
            of_a_loop = any(source.type == "LoopCond" or source.type in BACK_EDGES for source in sources)
            entered = (op.type in ENTERS) - (op.type in EXITS)
            branched = 0 if of_a_loop else (op.type in SWITCHES) - (op.type in MERGES)
            depths[op] = max(0, max((depths.get(source, 0) for source in sources), default=0) + entered + branched)
            loops[op] = max((loops.get(source, 0) for source in sources), default=0) + entered
            if loops[op] > 0:
                self.in_loop.add(op)
            if depths[op] > 0 or not op.graph.is_fetchable(op):
                self.inner.add(op)

    def _order_reads(self) -> None:
        updates = defaultdict(list)
        for update in self.updates:  # An optimizer's op writes to its slots too.
            for tensor, argument in zip(update.inputs, update.op_def.input_arg):
                if argument.is_ref or tensor.dtype == tf.resource:
                    updates[variable_of(tensor)].append(update)
        updates.pop(None, None)
        reads = [(op, variable) for op in self.ops if not (self.is_branching(op) or is_plain_read(op))
                 for variable in {variable_of(self.origin(tensor)) for tensor in op.inputs} if variable in updates]
        bits = {op: 1 << place for place, (op, _) in enumerate(reads)}
        done: Dict[tf.Operation, int] = {}  # The bits of the reads and updates that have run when an op has.
        for op in self.ops:
            done[op] = functools.reduce(operator.or_, (done.get(s, 0) for s in sources_of(op)), bits.get(op, 0))
        for op, variable in reads:
            for update in updates[variable]:
                if update is not op and done[op] & bits[update]:
                    self.late_reads[op].append(update)
                elif not done[update] & bits[op] and op not in self.updates and op not in self.in_loop:
                    self.racing_reads.add(op)


class Branches:
    """Which ops of a run lie in a branch that is not taken, as far as `value_of` knows the predicates."""

    def __init__(self, run: Run, value_of: Callable[[tf.Tensor], object]) -> None:
        self._run = run
        self.dead: Set[tf.Operation] = set()
        self.undecided: Set[tf.Operation] = set()
        self.taken: Dict[tf.Operation, int] = {}  # A Switch to its live output, and a Merge to its live input.
        for op in run.ops:
            if op.type in MERGES and op not in run.in_loop:
                self._merge(op)
            elif op in run.inner or op.type in EXITS:
                sources = sources_of(op)
                if any(map(self._is_dead, op.inputs)) or not self.dead.isdisjoint(op.control_inputs):
                    self.dead.add(op)
                elif any(source in self.undecided and source in run.inner for source in sources):
                    self.undecided.add(op)
                elif run.is_branching(op):
                    self._switch(op, value_of)

    def _is_dead(self, tensor: tf.Tensor) -> bool:
        not_taken = tensor.op.type in SWITCHES and self.taken.get(tensor.op, tensor.value_index) != tensor.value_index
        return (not_taken or tensor.op in self.dead) and tensor not in self._run.feeds

    def _switch(self, op: tf.Operation, value_of: Callable[[tf.Tensor], object]) -> None:
        predicate = self._run.origin(op.inputs[1])
        while value_of(predicate) is None and predicate.op.type == "Identity":
            predicate = self._run.origin(predicate.op.inputs[0])
        value = value_of(predicate)
        if value is None:
            self.undecided.add(op)
        else:
            self.taken[op] = int(bool(value))

    def _merge(self, op: tf.Operation) -> None:
        left = [place for place, tensor in enumerate(op.inputs) if not self._is_dead(tensor)]
        if not left:
            self.dead.add(op)
        elif op.inputs[left[0]].op in self.undecided and op.inputs[left[0]].op in self._run.inner:
            self.undecided.add(op)
        else:
            self.taken[op] = left[0]
