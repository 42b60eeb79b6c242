"""`tf_ascend.dumper`, and what `tf-ascend run --dump` wraps round a script."""
import contextlib
import functools
import itertools
import threading
from typing import TYPE_CHECKING, Any, Container, Dict, Iterator, List, Optional, Set, Tuple

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.base.errors import RunError, UserError
from tf_ascend.base.files import PathLike
from tf_ascend.findings import finding
from tf_ascend.findings.report import record
from tf_ascend.graph.nodes import nodes_of
from tf_ascend.graph.signature import Signature
from tf_ascend.graph.state import is_training
from tf_ascend.options.entry import read_entries
from tf_ascend.options.settings import Settings
from tf_ascend.precision.dumper import Dumper
from tf_ascend.precision.model import FILTERED, IN_CONTROL_FLOW, INPUT, RANDOM, SOURCES, Step, some
from tf_ascend.precision.tf_plan import Plan, computes, setter_of
from tf_ascend.precision.tf_reference import Reference
from tf_ascend.precision.tf_replay import Replay, Values
from tf_ascend.precision.tf_run import DRAWS, READERS, Branches, Run, needed_ops
from tf_ascend.runtime.executor import Call, Proceed
from tf_ascend.runtime.patch import intercepting
from tf_ascend.runtime.process import PROCESS
from tf_ascend.target import find_target
from tf_ascend.target.installation import backend_name
from tf_ascend.target.ops import LOOP_OP, READS, SWITCHES, VARIABLES
from tf_ascend.target.release import target_release

if TYPE_CHECKING:
    from tf_ascend.precision.writer import StepWriter


class dumper(Dumper):
    """Records each session run in the block as a step: its variables, its inputs and every op's outputs.

    Runs that only initialize, save, restore or read variables are left out, and so are those of other threads. With
    `use_load`, the variables, inputs and random numbers come from the reference, and each op is recorded on the
    reference's inputs. `Dumper` explains the arguments.

    >>> loss = tf.reduce_mean(tf.layers.dense(tf.random.normal([8, 4]), 2) ** 2)
    >>> with tf_ascend.Session() as sess:
    ...     sess.run(tf.global_variables_initializer())
    ...     with tf_ascend.dumper(use_dump=True, dump_path="first.h5"):
    ...         first = sess.run(loss)
    ...     with tf_ascend.dumper(use_load=True, dump_path="second.h5", load_file_path="first.h5"):
    ...         print(sess.run(loss) == first)
    True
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
        plan = Plan(Run(_signature(call)), self._includes, self._excludes)
        steps = Settings(tfcompat.config_of(session) or tf.ConfigProto(), find_target()).loop_steps
        if steps > 1 and any(op.name == LOOP_OP for op in plan.run.ops):
            raise UserError(f"a dump takes one step a run, and this device loop trains {steps}. Set "
                            "iterations_per_loop=1, as `tf-ascend run --dump` does by itself without --as-is.")
        with self._step(number) as (writer, reference):
            if reference:
                _load_variables(reference, plan, proceed)
            own = _fetch(plan.before, Call({}, [], []), proceed)[0]
            fed = {**call.feeds, **(_recorded_feeds(reference, plan, call.feeds) if reference else {})}
            hidden = plan.run.inner - _draws_that_will_run(plan, fed, proceed)
            shown = {name: tensor for name, tensor in plan.during.items() if tensor.op not in hidden or tensor in fed}
            if reference:
                call = _with_feeds(call, _recorded_feeds(reference, plan, set(shown.values())), proceed)
            during, results = _fetch(shown, call, proceed)
            own.update(during)
            after = _fetch(plan.after, Call({}, [], []), proceed)[0]
            _write(writer, plan, own, after, _replay(session, plan, own, after, reference))
            writer.backend = _backend_of(session)
        return results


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

    PROCESS.single_steps = True
    try:
        with intercepting(on_run):
            yield
    except SystemExit as end:  # How tf.app.run ends a script that went well, too.
        if not end.code:
            check_reached()
        raise
    finally:
        PROCESS.single_steps = False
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


def _fetch(tensors: Dict[str, tf.Tensor], call: Call, proceed: Proceed) -> Tuple[Values, List[Any]]:
    """Makes `call`. Returns the values of `tensors` in it, and what the call itself asked for."""
    fetches = [tensor for tensor in dict.fromkeys([*call.fetches, *tensors.values()]) if tensor not in call.feeds]
    values = {tensor: np.asarray(value)[()] for tensor, value in call.feeds.items()}
    values.update(zip(fetches, proceed(call._replace(fetches=fetches)) if fetches or call.targets else []))
    copies = {name: np.array(values[tensor], _stored_type(tensor), copy=tensor in call.fetches)
              for name, tensor in tensors.items()}
    return copies, [values[tensor] for tensor in call.fetches]


def _draws_that_will_run(plan: Plan, feeds: Dict[tf.Tensor, Any], proceed: Proceed) -> Set[tf.Operation]:
    """Returns the random ops in conds that the step is known to run, so that it can be asked for their draws."""
    run = plan.run
    draws = {op for op in run.inner - run.in_loop if DRAWS.fullmatch(op.type)}
    if not draws:
        return set()
    unknown = run.downstream(op for op in run.ops if op.type in SWITCHES or op in run.updates or op in run.late_reads
                             or op.op_def.is_stateful and op.type not in VARIABLES | READS)
    predicates = list({run.origin(op.inputs[1]): None for op in run.ops if run.is_branching(op)})
    predicates = [tensor for tensor in predicates if unknown.isdisjoint(needed_ops(Signature.of(feeds, [tensor])))]
    known = _fetch({tensor.name: tensor for tensor in predicates}, Call(feeds, [], []), proceed)[0]
    branches = Branches(run, lambda tensor: known.get(tensor.name))
    return draws - branches.dead - branches.undecided


def _load_variables(reference: Step, plan: Plan, proceed: Proceed) -> None:
    sources = [name for op in plan.ops() if op.kind in SOURCES for name in op.outputs]
    if sources and not any(name in reference.tensors or name in reference.skipped for name in sources):
        raise UserError(f"step {reference.number} of the reference has none of this run's variables and inputs "
                        f"({some(sources)}). Dump the same run of the same model on both sides.")
    setters = {op.outputs[0].name: setter_of(op) for op in plan.run.ops if op.type in VARIABLES}
    settings = {setter: _fitted(reference, name, setter.inputs[1])
                for name, setter in setters.items() if setter and name in reference.tensors}
    while settings:  # Variables may share one initial value, which can be fed only once a run.
        batch = {setter.inputs[1]: setter for setter in settings}
        proceed(Call({value: settings.pop(setter) for value, setter in batch.items()}, [], list(batch.values())))


def _recorded_feeds(reference: Step, plan: Plan, among: Container[tf.Tensor]) -> Dict[tf.Tensor, Any]:
    """Returns the reference's values for the inputs and draws that are `among` these tensors."""
    names = [name for op in plan.ops() if op.kind in (INPUT, RANDOM) for name in op.outputs
             if name in plan.during and plan.during[name] in among and name in reference.tensors]
    return {plan.during[name]: _fitted(reference, name, plan.during[name]) for name in names}


def _with_feeds(call: Call, feeds: Dict[tf.Tensor, Any], proceed: Proceed) -> Call:
    loaded = call._replace(feeds={**call.feeds, **feeds})
    still_run = set(needed_ops(_signature(loaded)))
    for reader in dict.fromkeys(tensor.op for tensor in feeds if tensor not in call.feeds):
        # A reader that is fed would not advance, and every later step would get the batch before its own.
        if READERS.fullmatch(reader.type) and reader not in still_run:
            proceed(Call(call.feeds, list(reader.outputs), []))
    return loaded


def _replay(session: tf.Session, plan: Plan, own: Values, after: Values, reference: Optional[Step]) -> Replay:
    replay = Replay(plan, own, after, Reference(reference, plan, own) if reference else None)
    try:
        replay.run(session)
    except (tf.errors.OpError, ValueError, RunError) as error:  # An op may refuse the inputs of another model.
        record(finding("not-replayed", f"the ops of this step could not all be run a second time: {error}"[:500]))
    if reference:
        trained = {variable.op.name for variable in session.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)}
        missing = [name for op in plan.ops(replay.branches.dead) if op.kind in (INPUT, RANDOM) or op.name in trained
                   for name in op.outputs if name in own and name in plan.wanted and name not in reference.tensors]
        if missing:
            record(finding("not-replayed", f"the reference has no value for {some(missing)}."))
    return replay


def _write(writer: "StepWriter", plan: Plan, own: Values, after: Values, replay: Replay) -> None:
    dead = replay.branches.dead
    updates = {variable.outputs[0].name: f"{op.name}:0" for op, variable in plan.run.updates.items() if op not in dead}
    values = {name: tf.make_ndarray(tensor.op.get_attr("value")) for name, tensor in plan.constants.items()}
    values.update({**own, **replay.values})
    values.update((updates[name], value) for name, value in {**after, **replay.updated}.items() if name in updates)
    replayed = {op.name for op in replay.replayed}
    writer.ops = [op._replace(replayed=op.name in replayed) for op in plan.ops(dead)]
    skipped = {**plan.skipped, **replay.skipped}
    writer.skipped.update((name, reason) for name, reason in skipped.items() if name.endswith("/*"))
    for name in (name for op in writer.ops for name in op.outputs):
        if name in skipped:
            writer.skipped[name] = skipped[name]
        elif name in values and name not in plan.wanted:
            writer.skipped[name] = FILTERED
        elif name in values:
            writer.add(name, values[name].astype(np.float32) if values[name].dtype.name == "bfloat16" else values[name])
        elif name in plan.during:
            writer.skipped[name] = IN_CONTROL_FLOW


def _fitted(reference: Step, name: str, tensor: tf.Tensor) -> np.ndarray:
    values = reference.tensors[name]().read()
    if not tensor.shape.is_compatible_with(values.shape):
        raise UserError(f"{name} has the shape {list(values.shape)} in the reference and {tensor.shape} here. "
                        "Use the same model and batch size on both sides.")
    return values.astype(tensor.dtype.base_dtype.as_numpy_dtype, copy=False)
