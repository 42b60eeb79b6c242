"""`run --loss-scale`: every gradient of a variable is scaled, and every optimizer skips a step that overflows."""
import sys
from typing import Any, Iterable, List, Optional, Set

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.base.errors import RunError
from tf_ascend.base.imports import after_import
from tf_ascend.base.patching import wrap
from tf_ascend.graph.origin import line_of
from tf_ascend.graph.state import writers, written_weights
from tf_ascend.options.loss_scaling import NAME, STATUS, LossScale
from tf_ascend.runtime.executor import Call
from tf_ascend.runtime.observers import Observer, TrainingRun, Values
from tf_ascend.runtime.process import PROCESS
from tf_ascend.training.scaler import Scaled, Scaler, guarded, scale_everywhere, scaling, variables_in

_SCRIPTS_SCALERS: Set[str] = set()  # The names of their classes.


def scale_losses(scale: LossScale) -> None:
    """Turns loss scaling on for this process. Call it once TensorFlow is imported."""
    def choose(variables: List[tf.Operation]) -> Optional[Scaler]:
        """The towers of one network share a scale, and the two networks of a GAN do not."""
        if not variables:  # A gradient penalty, say, which is part of the loss.
            return None
        return next(iter(Scaled.of(variables[0].graph).scalers_of(variables)), None) or Scaler(scale)

    scale_everywhere(choose)
    PROCESS.observers.append(_Supervision)
    _adopt_optimizers()
    for module in tfcompat.KERAS_MODULES:
        after_import(module, _adopt_optimizers)


def _adopt_optimizers() -> None:
    for base in (tf.train.Optimizer, *tfcompat.keras_optimizer_bases()):
        base.__init_subclass__ = classmethod(_adopt)
        _adopt(base)


def _adopt(kind: type, **class_arguments: Any) -> None:
    wrappers = {"apply_gradients": _apply_gradients, "compute_gradients": _gradients, "get_gradients": _gradients,
                tfcompat.KERAS_GRADIENTS: _gradients, "get_updates": _get_updates}
    for name, wrapper in wrappers.items():
        if callable(vars(kind).get(name)):
            wrap(kind, name, wrapper)  # type: ignore
    for subclass in kind.__subclasses__():
        _adopt(subclass)


def _gradients(stock: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    """A scaler that the script has stays in charge, since two would multiply their scales."""
    name = type(optimizer).__name__
    has_manager = vars(optimizer).get("_is_loss_scale", vars(optimizer).get("_loss_scale_manager"))  # NPUOptimizer.
    if not (NAME.search(name) or has_manager):
        return stock(optimizer, *args, **kwargs)
    if name not in _SCRIPTS_SCALERS:
        _SCRIPTS_SCALERS.add(name)
        print(f"tf_ascend: the script's {name} scales its loss, so --loss-scale leaves that alone.", file=sys.stderr)
    with scaling(None):
        return stock(optimizer, *args, **kwargs)


def _apply_gradients(stock: Any, optimizer: Any, grads_and_vars: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
    pairs = list(grads_and_vars)
    variables = variables_in([variable for _, variable in pairs])
    scalers = Scaled.of(variables[0].graph).scalers_of(variables) if variables else []
    global_step = kwargs.get("global_step", args[0] if args else None)
    return guarded(lambda: stock(optimizer, pairs, *args, **kwargs), pairs, scalers, global_step)


def _get_updates(stock: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    if hasattr(optimizer, "apply_gradients") or isinstance(vars(optimizer).get("optimizer"), tf.train.Optimizer):
        return stock(optimizer, *args, **kwargs)  # It ends in an `apply_gradients`.
    return guarded(lambda: stock(optimizer, *args, **kwargs), None)


def _refuse_unguarded(run: TrainingRun, ops: Set[tf.Operation], scaled: Scaled) -> None:
    weights = written_weights(run.nodes, run.executor.graph)
    unskippable = [] if ops.isdisjoint(scaled.gradients) else [one for one in weights if one.op in scaled.variables]
    if unskippable:
        raise RunError(
            f"--loss-scale cannot skip a step that overflows: {line_of(writers(unskippable[0])[0].op)} changes "
            f"{unskippable[0].name} without an optimizer. Move the update into the apply_gradients of a subclass of "
            "tf.train.Optimizer, or run without --loss-scale.")
    if weights and not (scaled.gradients or _SCRIPTS_SCALERS) and any("gradients" in op.name for op in ops):
        raise RunError(
            f"--loss-scale cannot reach the gradient of {weights[0].name}, since this script did not build it. If it "
            "comes from import_meta_graph, call the optimizer after the import. Or run without --loss-scale.")


class _Supervision(Observer):
    """Refuses an update that cannot be skipped, and initializes a scale that the script knows nothing of."""

    def __init__(self, executor: Any, variables: List[tf.Variable]) -> None:
        self._executor, self._unknown = executor, variables

    @classmethod
    def of(cls, run: TrainingRun) -> Optional[Observer]:
        graph, ops = run.executor.graph, {node.op for node in run.nodes}
        scaled = Scaled.of(graph)
        if not any(STATUS.search(op.name) for op in ops):
            _refuse_unguarded(run, ops, scaled)
        scalers = {*scaled.variables.values()}
        return cls(run.executor, [variable for one in scalers for variable in one.variables if variable.op in ops])

    def before(self, feeds: Values) -> None:
        variables, self._unknown = self._unknown, []
        unset = [variable for variable in variables if not self._is_set(variable)]
        if unset:  # The script made its init op before its optimizer.
            self._executor.run(Call({}, [], [variable.initializer for variable in unset]), None, None)

    def _is_set(self, variable: tf.Variable) -> bool:
        if self._executor.monitor.offloads:
            return variable.op in self._executor.monitor.state.initialized
        try:
            self._executor.run(Call({}, [variable.value()], []), None, None)
        except tf.errors.FailedPreconditionError:
            return False
        return True
