"""What a dump holds, whichever framework or layout it came from."""
import contextlib
import re
from typing import Any, Dict, Iterator, List, NamedTuple, Tuple

import numpy as np

from tf_ascend.base.errors import UserError

FORMAT, FORMAT_VERSION = "tf_ascend.dump", 1

# An op's kind. The last three are what a step starts from, and what `use_load` takes from the reference.
COMPUTED, CONSTANT, VARIABLE, INPUT, RANDOM = "computed", "constant", "variable", "input", "random"
SOURCES = (VARIABLE, INPUT, RANDOM)

# Why a tensor was skipped.
FILTERED = "left out by the name filters"
IN_CONTROL_FLOW = "inside cond or while_loop"
FIXED_DRAWS = "drawn inside a loop or a function, where every dump takes the same numbers"
OTHER_INPUTS = "computed from other inputs than the reference's, and not replayed"
NOT_NUMBERS = "strings, handles or other values that are not plain real numbers"
SCRATCH = "a kernel's scratch space"
OVER_LIMIT = "over the size limit"

UPDATES = re.compile(r".*(Apply|Assign|Scatter).*")  # The TensorFlow ops that change a variable that they take first.

HEX = b"hex"  # How strings are stored, since those of HDF5 end at a zero byte.

_BLOCK = 2**21  # Elements read at a time.


class Op(NamedTuple):
    """One op of a step. `inputs` and `outputs` name tensors, stored or not."""

    name: str
    type: str
    kind: str
    inputs: List[str]
    outputs: List[str]
    backward: bool = False
    replayed: bool = False  # It ran on the reference's inputs, so they agree by construction.
    scalars: Dict[str, float] = {}  # Arguments that are plain numbers, such as an epsilon.
    signature: str = ""  # PyTorch: the shapes and plain arguments by which a replay finds this op.


@contextlib.contextmanager
def reading(path: object) -> Iterator[None]:
    """Turns the many ways in which h5py and json fail on a damaged file into one error."""
    try:
        yield
    except (OSError, LookupError, RuntimeError, TypeError, ValueError, AttributeError) as error:
        detail = " ".join(str(error).split())
        raise UserError(f"cannot read {path}: it is truncated or damaged ({detail}). Copy or dump it again.") from None


class Tensor:
    """A stored tensor, read on demand."""

    def __init__(self, file: Any, location: str) -> None:
        self._path = file.filename
        with reading(self._path):
            self._dataset = file[location]
            self.shape: Tuple[int, ...] = self._dataset.shape
            self.dtype: np.dtype = self._dataset.dtype

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biuf" and self.shape is not None

    def read(self, index: Any = ()) -> np.ndarray:
        with reading(self._path):
            values = np.asarray(self._dataset[index])
            if self._dataset.attrs.get("encoding") == HEX:
                return np.array([bytes.fromhex(text.decode()) for text in values.flat], object).reshape(values.shape)
            return values

    def blocks(self) -> Iterator[np.ndarray]:
        """The elements in order, as flat arrays of bounded size. Tensors of one shape are cut alike."""
        for index in _cuts(self.shape):
            yield self.read(index).reshape(-1)


def _cuts(shape: Tuple[int, ...]) -> Iterator[Tuple[Any, ...]]:
    size = int(np.prod(shape, dtype=np.int64))
    if size > _BLOCK:
        rows = _BLOCK // (size // shape[0])
        if rows:
            yield from ((slice(start, start + rows),) for start in range(0, shape[0], rows))
        else:
            yield from ((row, *rest) for row in range(shape[0]) for rest in _cuts(shape[1:]))
    elif size:
        yield ()


class Step(NamedTuple):
    """One session run, or one `with` block in PyTorch. `ops` is in an order in which they can run."""

    number: int
    backend: str
    ops: List[Op]
    tensors: Dict[str, Any]  # Name to a function that opens the Tensor.
    skipped: Dict[str, str]  # Name to the reason.
    stands_for: Dict[str, str]  # The output of an op with no match, to the reference's tensor whose place it took.


class Dump(NamedTuple):
    path: str
    framework: str
    steps: Dict[int, Step]

    def describe(self) -> Dict[str, Any]:
        backend = ", ".join(sorted({step.backend for step in self.steps.values()}))
        return {"path": self.path, "framework": self.framework, "backend": backend, "steps": sorted(self.steps)}

    def __str__(self) -> str:
        return "{path} ({framework}, back end {backend}, steps {steps})".format(**self.describe())


def last_updates(step: Step) -> Dict[str, Op]:
    """Returns, by a variable's tensor, the op under whose name the step holds the variable's new value."""
    variables = {name for op in step.ops if op.kind == VARIABLE for name in op.outputs}
    return {op.inputs[0]: op for op in step.ops if UPDATES.fullmatch(op.type)
            and variables.intersection(op.inputs[:1]) and any(name in step.tensors for name in op.outputs[:1])}


def some(names: List[str], shown: int = 3) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if len(names) > shown else "")
