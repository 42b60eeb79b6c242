"""What a precision mode would put in fp16 and fp16 cannot hold, estimated from a dump in float32."""
import math
import re
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

import numpy as np

from tf_ascend.findings import ERROR, Finding, finding
from tf_ascend.precision.model import (
    COMPUTED,
    CONSTANT,
    FILTERED,
    IN_CONTROL_FLOW,
    OVER_LIMIT,
    UPDATES,
    VARIABLE,
    Dump,
    Op,
    Step,
    Tensor,
    some,
)
from tf_ascend.target.float16 import FOLLOWERS, LARGEST, MATRIX_OPS, TO_ZERO, Precision, leading_input, rounds_input

# The table has TensorFlow's types. A PyTorch op, by its name without case and underscores, counts as one of these.
_STAND_INS = {
    "Conv2D": r"conv(olution|[123]d|depthwise|transpose)",
    "MatMul": r"matmul|einsum|lstm|gru|rnn|attention"
              r"|^(mm|bmm|mv|addmm|addmv|baddbmm|addbmm|linear|npulinear)(backward)?$",
    "MaxPool": r"^maxpool",
    "AvgPool": r"^avgpool",
    "Mean": r"apply|loss|logsoftmax|segmentsum|^(log|log1p|expm1|pow|mean|prod)(backward)?$",
    "Relu": r"",
}

_HEADROOM = 8  # For gradients larger than any in the dump.
_LARGEST_SCALE_POWER = 24
_NOTABLE_SHARE, _FATAL_SHARE = 0.01, 0.5


class Range(NamedTuple):
    """The magnitudes of a tensor that would be in fp16."""

    step: int
    tensor: str
    gradient: bool
    size: int
    nonzero: int
    peak: float
    saturated: int
    flushed: int
    not_finite: int


class Epsilon(NamedTuple):
    step: int
    op: str
    name: str
    value: float


class Estimate:
    def __init__(self, dump: Dump, precision: Precision) -> None:
        self.dump, self.precision = dump, precision
        self.ranges: List[Range] = []
        self.epsilons: List[Epsilon] = []
        self.unseen: Dict[str, str] = {}  # Tensors that would be in fp16 and that the dump skipped, and why.
        for step in dump.steps.values():
            self._scan(step)
        self.saturated = [found for found in self.ranges if found.saturated]
        self.flushed = [found for found in self.ranges
                        if found.gradient and found.flushed > _NOTABLE_SHARE * found.nonzero]

    @property
    def loss_scale(self) -> Optional[float]:
        """The largest power of two that leaves the fp16 gradients room to grow, on top of the dump's own scale."""
        peak = max((found.peak for found in self.ranges if found.gradient), default=0.0)
        if not peak:
            return None
        return 2**min(_LARGEST_SCALE_POWER, math.floor(math.log2(LARGEST / _HEADROOM) - math.log2(peak)))

    def findings(self) -> Iterator[Finding]:
        if self.saturated:
            yield finding("fp16-saturation", f"{_names(self.saturated)} would saturate; the first reaches "
                          f"{self.saturated[0].peak:.3g}.")
        if self.flushed:
            share = max(found.flushed / found.nonzero for found in self.flushed)
            yield finding("fp16-underflow", f"{_names(self.flushed)} would lose up to {share:.0%} of their values.",
                          severity=ERROR if share >= _FATAL_SHARE else None)
        if self.epsilons:
            names = list(dict.fromkeys(f"{found.name} = {found.value:.3g} in {found.op}" for found in self.epsilons))
            yield finding("fp16-epsilon", f"{some(names)} would round to 0.")
        odd = [found for found in self.ranges if found.not_finite]
        if odd:
            yield finding("not-finite", f"the dump already has NaN or inf in {_names(odd)}.")
        if any(OVER_LIMIT in step.skipped.values() for step in self.dump.steps.values()):
            yield finding("dump-incomplete", f"{self.dump.path} was cut short by its size limit.")
        elif self.unseen:
            yield finding("dump-incomplete", f"{some([*self.unseen])} would be in fp16 too, and were not recorded "
                          f"({next(iter(self.unseen.values()))}).",
                          mend="Dump without filters, and unroll loops for the dump (tf.nn.static_rnn, unroll=True).")

    def as_json(self) -> Dict[str, Any]:
        return {
            "dump": self.dump.describe(), "precision_mode": self.precision.mode, "chip": self.precision.chip.name,
            "estimate": True, "loss_scale": self.loss_scale,
            "fp16_tensors": len(self.ranges), "saturated": [found._asdict() for found in self.saturated],
            "flushed": [found._asdict() for found in self.flushed],
            "epsilons": [found._asdict() for found in self.epsilons],
        }

    def _scan(self, step: Step) -> None:
        makers = {name: op for op in step.ops for name in op.outputs}
        stored = {name: step.tensors[name]() for name in makers if name in step.tensors}
        floats = {name: tensor for name, tensor in stored.items() if tensor.is_numeric and tensor.dtype.kind == "f"}
        ops, in_fp16 = _fp16_part(step, self.precision, self.dump.framework != "tensorflow",
                                  not_floats=stored.keys() - floats.keys())
        self.ranges += [_range(step.number, name, makers[name], tensor)
                        for name, tensor in floats.items() if name in in_fp16 or tensor.dtype == np.float16]
        self.unseen.update((name, reason) for name, reason in step.skipped.items()
                           if name in in_fp16 and reason in (FILTERED, IN_CONTROL_FLOW))
        for op in ops:
            constants = [name for name in op.inputs
                         if name in floats and floats[name].shape == () and makers[name].kind == CONSTANT]
            scalars = {**op.scalars, **{name: float(floats[name].read()) for name in constants}}
            self.epsilons += [Epsilon(step.number, op.name, name, value)
                              for name, value in scalars.items() if 0 < abs(value) <= TO_ZERO]


def _fp16_part(step: Step, precision: Precision, is_torch: bool, not_floats: Set[str]) -> Tuple[List[Op], Set[str]]:
    """Returns the ops that would compute in fp16, and the tensors that they would read or write in it."""
    ops: List[Op] = []
    half: Set[str] = set()
    read: Set[str] = set()
    stored: Set[str] = set()  # Constants and variables.
    products: Set[str] = set()
    for op in step.ops:
        op_type = _stand_in(op.type) if is_torch else op.type
        if op.kind in (CONSTANT, VARIABLE) or (op.kind == COMPUTED and op.inputs and stored.issuperset(op.inputs) and (
                op_type in FOLLOWERS or op_type == "ReadVariableOp")):
            stored.update(op.outputs)
        elif op.kind == COMPUTED and not UPDATES.fullmatch(op_type):
            leading = leading_input(
                op_type, [name for name in op.inputs if name not in stored and name not in not_floats])
            if op_type in FOLLOWERS:
                half.update(set(op.outputs) - not_floats if leading in half else ())
            elif precision.lowers(op_type, leading in half) or (op_type == "BiasAdd" and leading in products):
                ops.append(op)
                read.update(name for index, name in enumerate(op.inputs) if rounds_input(op_type, index))
                half.update(name for index, name in enumerate(op.outputs)
                            if name not in not_floats and precision.rounds_output(op_type, index))
                products.update(half.intersection(op.outputs) if op_type in MATRIX_OPS else ())
    return ops, half | read


def _stand_in(op_type: str) -> str:
    name = op_type.lower().replace("_", "")
    return next(stand_in for stand_in, pattern in _STAND_INS.items() if re.search(pattern, name))


def _range(step: int, name: str, maker: Op, tensor: Tensor) -> Range:
    size = nonzero = saturated = flushed = not_finite = 0
    peak = 0.0
    for block in tensor.blocks():
        values = np.abs(block[np.isfinite(block)], dtype=np.float64)
        size += block.size
        not_finite += block.size - values.size
        values = values[values > 0]
        nonzero += values.size
        saturated += int(np.count_nonzero(values > LARGEST))
        flushed += int(np.count_nonzero(values <= TO_ZERO))
        peak = float(values.max(initial=peak))
    return Range(step, name, maker.backward, size, nonzero, peak, saturated, flushed,
                 0 if maker.kind == CONSTANT else not_finite)  # A constant NaN or inf is there on purpose.


def _names(ranges: List[Range]) -> str:
    return some(list(dict.fromkeys(found.tensor for found in ranges)))
