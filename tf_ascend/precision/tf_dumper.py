"""`tf_ascend.dumper`, and what `tf-ascend run --dump` wraps round a script."""
import contextlib
import functools
import itertools
import threading
from typing import Any, Dict, Iterator, List, Optional

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.base.errors import UserError
from tf_ascend.base.files import PathLike
from tf_ascend.findings import finding
from tf_ascend.findings.report import record
from tf_ascend.graph.nodes import nodes_of
from tf_ascend.graph.signature import Signature
from tf_ascend.graph.state import is_training
from tf_ascend.options.entry import read_entries
from tf_ascend.precision.dumper import Dumper
from tf_ascend.precision.model import SOURCES, VARIABLE, Step, some
from tf_ascend.precision.tf_plan import Plan, computes, is_reader, needed_ops, setter_of
from tf_ascend.runtime.executor import Call, Proceed
from tf_ascend.runtime.patch import intercepting
from tf_ascend.target.installation import backend_name
from tf_ascend.target.release import target_release


class dumper(Dumper):
    """Records each session run in the block as a step: its variables, its inputs and every op's outputs.

        with dumper(use_dump=True, dump_path="cpu.h5"):
            sess.run(train_op, feeds)

    Runs that only initialise, save, restore or read variables are left out, and so are those of other threads. With
    `use_load`, the variables, inputs and random draws come from the reference. `Dumper` explains the arguments.
    """

    framework = "tensorflow"

    @contextlib.contextmanager
    def _recording(self) -> Iterator[None]:
        owner, steps_before = threading.get_ident(), self._progress.steps

        def on_run(session: tf.Session, call: Call, proceed: Proceed) -> List[Any]:
            if threading.get_ident() == owner and self._has_room() and _computes(_signature(call), session.graph):
                return self._record(session, call, proceed)
            return proceed(call)

        with intercepting(on_run):
            yield
        if self._progress.steps == steps_before:
            record(finding("dump-incomplete", f"a block added nothing to {self.path}: no run in it computed anything.",
                           mend="Put the sess.run call of the step inside the block."))

    def _record(self, session: tf.Session, call: Call, proceed: Proceed, number: Optional[int] = None) -> List[Any]:
        with self._step(number) as (writer, reference):
            plan = Plan(_signature(call), self._includes, self._excludes)
            if reference:
                call = _load(session.graph, reference, plan, call, proceed)

            def run(recorded: Dict[str, tf.Tensor], base: Call) -> Dict[tf.Tensor, Any]:
                wanted = dict.fromkeys([*base.fetches, *recorded.values()])
                fetches = [tensor for tensor in wanted if tensor not in base.feeds]
                fetched = proceed(Call(base.feeds, fetches, base.targets)) if fetches or base.targets else []
                values = {tensor: np.asarray(value)[()] for tensor, value in base.feeds.items()}
                values.update(zip(fetches, fetched))
                for name, tensor in recorded.items():
                    writer.add(name, np.asarray(values[tensor], _stored_type(tensor)))
                return values

            run(plan.before, Call({}, [], []))
            values = run(plan.during, call)
            run(plan.after, Call({}, [], []))
            writer.backend, writer.ops = _backend_of(session), plan.ops
            writer.skipped.update(plan.skipped)
        return [values[tensor] for tensor in call.fetches]


@contextlib.contextmanager
def dumping_step(dump_path: PathLike, load_path: Optional[PathLike] = None, step: int = 0) -> Iterator[None]:
    """Records the training step of that number, counted from 0, whichever session runs it."""
    if step < 0:
        raise UserError(f"the step to dump is {step}. Steps count from 0.")
    recorder = dumper(use_dump=load_path is None, use_load=load_path is not None, dump_path=dump_path,
                      load_file_path=load_path)
    with recorder._reference(step):
        pass  # A bad reference is refused now, not after hours of training.
    trains = functools.lru_cache(maxsize=64)(lambda signature: is_training(nodes_of(signature)))
    numbers, seen = itertools.count(), 0

    def on_run(session: tf.Session, call: Call, proceed: Proceed) -> List[Any]:
        nonlocal seen
        if seen <= step and trains(_signature(call)):
            number = next(numbers)  # Atomic, for scripts that train from several threads.
            seen = number + 1
            if number == step:
                return recorder._record(session, call, proceed, step)
        return proceed(call)

    def check_reached() -> None:
        if seen <= step:
            raise UserError(f"nothing was dumped: the script ran {seen} training steps, and step {step} was asked for "
                            "(they count from 0). Choose an earlier one, or use tf_ascend.dumper for other runs.")

    try:
        with intercepting(on_run):
            yield
    except SystemExit as end:  # How tf.app.run ends a script that went well, too.
        if not end.code:
            check_reached()
        raise
    check_reached()


def _backend_of(session: tf.Session) -> str:
    """A session that the adapter does not serve computes on stock TensorFlow, on a machine with an NPU too."""
    config = tfcompat.config_of(session)
    return backend_name() if config and read_entries(config, target_release()) else "plain"


def _stored_type(tensor: tf.Tensor) -> Any:
    return np.float32 if tensor.dtype.base_dtype == tf.bfloat16 else tensor.dtype.base_dtype.as_numpy_dtype


def _signature(call: Call) -> Signature:
    return Signature.of(call.feeds, call.fetches, call.targets)


def _computes(signature: Signature, graph: tf.Graph) -> bool:
    return computes(needed_ops(signature), graph, bool(signature.feeds))


def _load(graph: tf.Graph, reference: Step, plan: Plan, call: Call, proceed: Proceed) -> Call:
    """Sets the variables to the reference's, and returns the call that feeds its inputs and draws."""
    sources = {name: op.kind for op in plan.ops if op.kind in SOURCES for name in op.outputs}
    found = [name for name in sources if name in reference.tensors]
    if sources and not found and not any(name in reference.skipped for name in sources):
        raise UserError(f"step {reference.number} of the reference has none of this run's variables and inputs "
                        f"({some(list(sources))}). Dump the same run of the same model on both sides.")
    missing = [name for name in sources if name not in found and name in {**plan.before, **plan.during}]
    if missing:
        record(finding("not-replayed", f"the reference has no value for {some(missing)}."))

    settings, feeds = {}, {}
    for name in found:
        tensor = graph.get_tensor_by_name(name)
        setter = setter_of(tensor.op) if sources[name] == VARIABLE else None
        if setter:
            settings[setter] = _fitted(reference, name, setter.inputs[1])
        elif sources[name] != VARIABLE:
            feeds[tensor] = _fitted(reference, name, tensor)
    while settings:  # Variables may share one initial value, which can be fed only once a run.
        setters = {setter.inputs[1]: setter for setter in settings}
        proceed(Call({value: settings.pop(setter) for value, setter in setters.items()}, [], list(setters.values())))

    loaded = Call({**call.feeds, **feeds}, call.fetches, call.targets)
    still_run = set(needed_ops(_signature(loaded)))
    for reader in dict.fromkeys(tensor.op for tensor in feeds if tensor not in call.feeds):
        # A reader that is fed would not advance, and every later step would get the batch before its own.
        if is_reader(reader) and reader not in still_run:
            proceed(Call(call.feeds, list(reader.outputs), []))
    return loaded


def _fitted(reference: Step, name: str, tensor: tf.Tensor) -> np.ndarray:
    values = reference.tensors[name]().read()
    if not tensor.shape.is_compatible_with(values.shape):
        raise UserError(f"{name} has the shape {list(values.shape)} in the reference and {tensor.shape} here. "
                        "Use the same model and batch size on both sides.")
    return values.astype(tensor.dtype.base_dtype.as_numpy_dtype, copy=False)
