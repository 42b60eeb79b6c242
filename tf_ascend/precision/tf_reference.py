"""What the tensors of a TensorFlow run are in a reference dump, which may be of the script before its port."""
from collections import defaultdict
from typing import Dict, Iterable, Optional, Set

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend.precision.model import COMPUTED, CONSTANT, Op, Step, last_updates
from tf_ascend.precision.tf_plan import Plan


class Reference:
    def __init__(self, step: Step, plan: Plan, own: Dict[str, np.ndarray]) -> None:
        """`own` holds the values of the run itself."""
        self.step, self._plan = step, plan
        self._ops = {op.name: op for op in step.ops}
        self._updates = last_updates(step)
        theirs, ours = _users(step.ops), _users(plan.ops())
        # TensorFlow numbers its names, so an op that a port adds can take the name of another.
        self.namesakes = {
            name for record in plan.ops() if record.kind in (COMPUTED, CONSTANT) and record.name in self._ops
            and record.outputs and ours[record.name] and theirs[record.name]
            and ours[record.name].isdisjoint(theirs[record.name])
            and set(record.inputs).isdisjoint(self._ops[record.name].inputs) for name in record.outputs}
        self._scales: Dict[tf.Operation, float] = {}
        self._find_loss_scales(own)

    def has(self, name: str) -> bool:
        return name in self.step.tensors and name not in self.namesakes

    def read(self, name: str) -> np.ndarray:
        return self.step.tensors[name]().read()

    def scale(self, tensor: tf.Tensor) -> float:
        """Returns how many times larger than in the reference a loss scale makes `tensor`."""
        return self._scales.get(tensor.op, 1.0) if tensor.dtype.is_floating else 1.0

    def input_of_twin(self, op: tf.Operation, place: int) -> Optional[str]:
        """Returns the name of the stored tensor that the same op takes at that place in the reference."""
        record = self._plan.records.get(op)
        twin = record and (self._ops.get(op.name) or (
            self._updates.get(record.inputs[0]) if op in self._plan.run.updates else None))
        is_alike = twin and twin.type == op.type and place < len(twin.inputs)
        return twin.inputs[place] if twin and is_alike and twin.inputs[place] in self.step.tensors else None

    def _find_loss_scales(self, own: Dict[str, np.ndarray]) -> None:
        """Finds each backward pass that starts from another number here, whatever scaled it."""
        records = self._plan.records

        def carries(user: tf.Operation, tensor: tf.Tensor) -> bool:
            is_backward = user not in records or records[user].backward
            unscales = user.type in ("Mul", "RealDiv") and "_grad/" not in user.name and user.name not in self._ops
            return is_backward and not (unscales or tensor.dtype.is_integer or tensor.dtype.is_bool)

        for op, record in records.items():
            if not record.backward or op in self._scales:
                continue
            for place, name in enumerate(record.inputs[:len(op.inputs)]):
                theirs = self.input_of_twin(op, place)
                if theirs and (theirs != name or "/grad_ys_" in name) and name in own and own[name].dtype.kind == "f":
                    ratio = _ratio(own[name], self.read(theirs))
                    if ratio >= 2 or 0 < ratio <= 0.5:
                        self.namesakes.update({name} & {theirs})
                        self._scales.update(dict.fromkeys(self._plan.run.downstream([op], carries), ratio))


def _ratio(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Returns the ratio of two tensors that each hold one number throughout, and otherwise 1."""
    numbers = [np.unique(values) for values in (ours, theirs)]
    are_plain = all(len(one) == 1 and np.isfinite(one[0]) and one[0] for one in numbers)
    return float(numbers[0][0]) / float(numbers[1][0]) if are_plain else 1.0


def _users(ops: Iterable[Op]) -> Dict[str, Set[str]]:
    users = defaultdict(set)
    for op in ops:
        for name in op.inputs:
            users[name.rpartition(":")[0]].add(op.name)
    return users
