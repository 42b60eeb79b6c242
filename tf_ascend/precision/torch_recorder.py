"""Recording and replaying the ops that reach PyTorch's dispatcher."""
import hashlib
import math
import os
import re
from collections import Counter, defaultdict, deque
from typing import Any, Callable, Deque, Dict, List, NamedTuple, Optional, Sequence, Set, Tuple

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_flatten

from tf_ascend.precision.model import (
    COMPUTED,
    FILTERED,
    INPUT,
    NOT_NUMBERS,
    OTHER_INPUTS,
    RANDOM,
    SCRATCH,
    VARIABLE,
    Op,
    Step,
)
from tf_ascend.precision.torch_scopes import Scopes
from tf_ascend.precision.writer import StepWriter

_UNMATCHED = " (unmatched)"
_NO_WORK = {"alias", "detach", "lift_fresh", "record_stream", "resize_", "set_"}
_ALLOCATORS = {"empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"}
_OVERWRITERS = {"copy_", "fill_", "zero_"}
# Outputs that only the same device's backward op can read. An NPU saves a batch norm's variance, not 1 / deviation.
_PRIVATE_OUTPUTS = (
    (re.compile(r"_?(native|cudnn|miopen)?_?batch_norm(_legit.*|_with_update|_no_update)?"), (1, 2, 3)),
    (re.compile(r".*max_pool\dd(_with_indices)?"), (1,)),
    (re.compile(r"_npu_dropout|_ctc_loss"), (1,)),
    (re.compile(r"_cudnn_rnn|mkldnn_rnn_layer"), (3, 4)),
)
_PLACEMENT = {"device", "dtype", "generator", "layout", "memory_format", "non_blocking", "pin_memory"}


class _Call(NamedTuple):
    """An op's arguments, sorted by what it does with them."""

    reads: List[torch.Tensor]
    writes: List[torch.Tensor]
    plain: Dict[str, Any]
    random: bool


class _Known(NamedTuple):
    name: str
    digest: bytes


class Recorder(TorchDispatchMode):
    """Writes each op to `writer`. With a `reference`, an op that has a match there runs on the recorded inputs."""

    def __init__(self, writer: StepWriter, reference: Optional[Step], includes: Callable[[str], bool]) -> None:
        super().__init__()
        self.scopes = Scopes()
        self.unmatched: List[str] = []
        self._writer, self._reference, self._includes = writer, reference, includes
        self._process = os.getpid()
        self._counts: Dict[str, int] = Counter()
        self._sources: Set[str] = set()
        self._stand_ins: Set[str] = set()
        self._private: Dict[str, torch.Size] = {}  # Neither compared nor replayed. With the shape on a CPU.
        self._foreign: Set[str] = set()  # Made from draws that the reference does not have.
        self._known: Dict[StorageWeakRef, Dict[Any, _Known]] = defaultdict(dict)
        self._records: Dict[str, Deque[Op]] = defaultdict(deque)
        self._recorded_sources: Dict[str, Op] = {}
        for op in reference.ops if reference else ():
            if op.signature:
                self._records[op.signature].append(op)
            else:
                self._recorded_sources[op.name] = op
        writer.backend = "cpu"

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        op_type = func.overloadpacket.__name__
        # A data loader's worker that is forked inside the block inherits this mode, but must not share the file.
        if op_type in _NO_WORK or func.namespace == "profiler" or os.getpid() != self._process or self._writer.full:
            return func(*args, **kwargs)
        if op_type in _ALLOCATORS:
            result = func(*args, **kwargs)
            with _disable_current_modes():
                return result.zero_() if _is_plain(result) else result  # Leftover bytes would differ between runs.
        prefix, backward = self.scopes.current()
        name = self._numbered(prefix + op_type)
        if not self._includes(name):
            self._writer.skipped[name] = FILTERED
            return func(*args, **kwargs)

        with _disable_current_modes():
            call = _sort_arguments(func, args, kwargs)
            signature = f"{prefix}{op_type} {[*map(self._shape, call.reads)]} {call.plain}"
            scalars = {key: v for key, v in call.plain.items() if isinstance(v, float) and math.isfinite(v)}
            op = Op(name, op_type, RANDOM if call.random else COMPUTED, [], [], backward, False, scalars, signature)
            op = self._before(op, call.reads)
        result = func(*args, **kwargs)
        with _disable_current_modes():
            returned = tree_flatten(result)[0]
            written = [tensor for tensor in call.writes if not any(tensor is value for value in returned)]
            self._after(op, returned + written, len(returned))
        return result

    def pair_leftovers(self) -> None:
        """Sets an unmatched op against the unused record that differs from it only in plain arguments."""
        unused = {(op.name + _UNMATCHED, _without_plain(op)): op for queue in self._records.values() for op in queue}
        for op in self._writer.ops:
            twin = unused.get((op.name, _without_plain(op)))
            self._writer.stands_for.update(zip(op.outputs, twin.outputs if twin else ()))

    def _shape(self, tensor: torch.Tensor) -> Any:
        return "nested" if tensor.is_nested else list(self._private.get(self._private_name(tensor), tensor.shape))

    def _private_name(self, tensor: torch.Tensor) -> str:
        known = self._views(tensor).get(_layout(tensor)) if _is_plain(tensor) else None
        return known.name if known and known.name in self._private and self._find(tensor) else ""

    def _numbered(self, name: str) -> str:
        self._counts[name] += 1
        return name if self._counts[name] == 1 else f"{name}#{self._counts[name]}"

    def _before(self, op: Op, tensors: List[torch.Tensor]) -> Op:
        """Names the op and its inputs, and overwrites those if the reference has a match."""
        if self._records.get(op.signature):
            match = self._records[op.signature].popleft()
            replayed = [self._replay(tensor, name) for tensor, name in zip(tensors, match.inputs)]
            return op._replace(name=match.name, inputs=match.inputs, replayed=all(replayed))
        if self._reference:
            self.unmatched.append(op.name)
            op = op._replace(name=op.name + _UNMATCHED)
        return op._replace(inputs=[self._input(t, f"{op.name}:in{i}", op.backward) for i, t in enumerate(tensors)])

    def _after(self, op: Op, results: List[Any], returned: int) -> None:
        outputs = []
        private = next((places for types, places in _PRIVATE_OUTPUTS if types.fullmatch(op.type)), ())
        is_foreign = self._reference and op.name.endswith(_UNMATCHED) and (
            op.kind == RANDOM or not self._foreign.isdisjoint(op.inputs))
        for position, result in enumerate(results):
            if not isinstance(result, (torch.Tensor, int, float)):
                continue
            name, tensor = f"{op.name}:{position}", torch.as_tensor(result, device=getattr(result, "device", "cpu"))
            outputs.append(name)
            # The running statistics come after what a batch norm returns.
            is_private = position in private and position < returned
            if is_private:
                self._private[name] = results[0].shape if "pool" in op.type else tensor.shape
            elif op.kind == RANDOM:
                self._load(tensor, name)
            if is_foreign:
                self._foreign.add(name)
            self._store(tensor, name, SCRATCH if is_private else OTHER_INPUTS if is_foreign else "")
            if self._reference and not op.replayed:
                self._stand_ins.add(name)
        self._writer.ops.append(op._replace(outputs=outputs))

    def _input(self, tensor: torch.Tensor, new_name: str, backward: bool) -> str:
        """The name under which the tensor's present values are stored. Stores them if no recorded op made them."""
        known = self._find(tensor)
        if known:
            return known
        weight = self.scopes.weight_name(tensor)
        if weight and weight not in self._sources:
            self._load(tensor, weight)
            op = Op(weight, "weight", VARIABLE, [], [weight])
        elif _is_plain(tensor) and self._views(tensor):  # Its memory was written through another view.
            op = Op(new_name, "view", COMPUTED, [v.name for v in self._views(tensor).values()], [new_name], backward)
        else:
            op = Op(new_name, "input", INPUT, [], [new_name])
        self._add_source(op, tensor)
        return op.name

    def _replay(self, tensor: torch.Tensor, name: str) -> bool:
        if self._private_name(tensor):
            return True
        # What an op without a match has just made is about to be overwritten, so this is the one chance to check it.
        arrived = self._find(tensor) if self._stand_ins else None
        if arrived in self._stand_ins and arrived != name:
            self._writer.stands_for.setdefault(arrived, name)
        loaded = self._load(tensor, name)
        if name in self._recorded_sources and name not in self._sources:
            self._add_source(self._recorded_sources[name], tensor)
        elif loaded:
            self._views(tensor)[_layout(tensor)] = _Known(name, _digest(_values(tensor)))
        return loaded

    def _load(self, tensor: torch.Tensor, name: str) -> bool:
        """Overwrites `tensor` with the reference's tensor of that name, if there is one that fits."""
        if not (self._reference and name in self._reference.tensors and _is_plain(tensor)):
            return False
        values = self._reference.tensors[name]().read()
        if values.shape != tensor.shape:
            return False
        if not np.array_equal(values, _values(tensor)):
            once = tuple(slice(None) if stride else slice(1) for stride in tensor.stride())  # It may be a broadcast.
            tensor.data[once].copy_(torch.from_numpy(values)[once])
        return True

    def _add_source(self, op: Op, tensor: torch.Tensor) -> None:
        self._sources.add(op.name)
        self._writer.ops.append(op)
        self._store(tensor, op.name)

    def _store(self, tensor: torch.Tensor, name: str, obstacle: str = "") -> None:
        if not _is_plain(tensor):
            self._writer.skipped[name] = NOT_NUMBERS
            return
        if tensor.device.type != "cpu":
            self._writer.backend = tensor.device.type
        values = _values(tensor)
        self._views(tensor)[_layout(tensor)] = _Known(name, _digest(values))
        if obstacle:
            self._writer.skipped[name] = obstacle
        else:
            self._writer.add(name, values)

    def _views(self, tensor: torch.Tensor) -> Dict[Any, _Known]:
        return self._known[StorageWeakRef(tensor.untyped_storage())]

    def _find(self, tensor: torch.Tensor) -> Optional[str]:
        """Goes by memory and content: autograd hands out new objects, and writes through views leave no other trace."""
        known = self._views(tensor).get(_layout(tensor)) if _is_plain(tensor) else None
        return known.name if known and known.digest == _digest(_values(tensor)) else None


def _sort_arguments(func: Any, args: Sequence[Any], kwargs: Dict[str, Any]) -> _Call:
    arguments = func._schema.arguments
    given = {**{argument.name: value for argument, value in zip(arguments, args)}, **kwargs}
    rates = [given.get(a.name, a.default_value) for a in arguments if a.name in ("dropout", "dropout_p", "train")]
    call = _Call([], [], {}, torch.Tag.nondeterministic_seeded in func.tags and 0 not in rates)
    overwrites_self = call.random or func.overloadpacket.__name__ in _OVERWRITERS
    for argument in arguments:
        name, value = argument.name, given.get(argument.name)
        tensors = [leaf for leaf in tree_flatten(value)[0] if isinstance(leaf, torch.Tensor)]
        declared = argument.alias_info is not None and argument.alias_info.is_write
        if declared or (name.startswith("running_") and "backward" not in func.name()):  # Batch norm does not tell.
            call.writes.extend(tensors)
        if not (declared and (argument.kwarg_only or (name == "self" and overwrites_self))):
            call.reads.extend(tensors)
        if not tensors and name not in _PLACEMENT and isinstance(value, (int, float, str, list, tuple)):
            call.plain[name] = value
    return call


def _without_plain(op: Op) -> str:
    return op.signature.partition(" {")[0]


def _is_plain(tensor: torch.Tensor) -> bool:
    special = tensor.is_complex() or tensor.is_quantized or tensor.is_nested or tensor.is_meta
    wraps_others = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return tensor.layout == torch.strided and not (special or wraps_others)


def _layout(tensor: torch.Tensor) -> Tuple[Any, ...]:
    return tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _values(tensor: torch.Tensor) -> np.ndarray:
    if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float64):
        tensor = tensor.detach().float()  # NumPy has no bfloat16.
    return np.asarray(tensor.numpy(force=True), order="C")


def _digest(values: np.ndarray) -> bytes:
    return hashlib.sha256(values.reshape(-1).view(np.uint8).data).digest()
