"""Session hooks."""
import os
from typing import Any, Callable, Dict, List, Optional

import tensorflow.compat.v1 as tf

from tf_ascend.training import distributed

from . import util

__all__ = ["NPUBroadcastGlobalVariablesHook", "NPUCheckpointSaverHook", "NPUOutputTensorHook", "SetIterationsVarHook",
           "TellMeStepOrLossHook", "broadcast_global_variables"]


def broadcast_global_variables(root_rank: int, index: Any) -> tf.Operation:
    """Despite its name, it sends only the trainable ones."""
    return distributed.broadcast_from(root_rank, tf.trainable_variables())


class NPUBroadcastGlobalVariablesHook(distributed.BroadcastHook):
    def __init__(self, root_rank: Optional[int] = None, index: Any = None) -> None:
        super().__init__(root_rank or 0)

    def begin(self) -> None:
        self._broadcast = broadcast_global_variables(self._root_rank, None)


class NPUCheckpointSaverHook(tf.train.CheckpointSaverHook):
    def after_run(self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues) -> None:
        """Costs one more device call a step."""
        tf.logging.info("global_step is %d", run_context.session.run(self._global_step_tensor))
        super().after_run(run_context, run_values)


class SetIterationsVarHook(tf.train.SessionRunHook):
    def __init__(self, iterations_per_loop: Any = None) -> None:
        self._steps = iterations_per_loop

    def begin(self) -> None:
        self._variables = util.loop_variables()

    def after_create_session(self, session: tf.Session, coord: Any) -> None:
        util.load_loop_variables(self._variables, session, self._steps)
        tf.logging.info("A device loop runs %d steps.", session.run(self._variables[0]) + 1)


class NPUOutputTensorHook(tf.train.SessionRunHook):
    """Collects the values of `tensors` at each call, and hands them to `output_fn` in lists."""

    def __init__(self, tensors: Any, dependencies: Any = None, output_fn: Optional[Callable[..., Any]] = None,
                 output_every_n_steps: int = 0) -> None:
        self._tensors = tensors if isinstance(tensors, dict) else {tensor: tensor for tensor in tensors}
        if dependencies is not None:
            with tf.control_dependencies(tf.nest.flatten(dependencies)):
                self._tensors = {tag: tf.identity(tensor) for tag, tensor in self._tensors.items()}
        self._output_fn: Any = output_fn
        self._period = output_every_n_steps
        self._collected: List[Dict[Any, Any]] = []

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        find = run_context.session.graph.as_graph_element
        found = {tag: find(item) for tag, item in self._tensors.items()}
        return tf.train.SessionRunArgs({tag: getattr(item, "outputs", [item])[0] for tag, item in found.items()})

    def after_run(self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues) -> None:
        self._collected.append(run_values.results)
        if len(self._collected) % self._period == 0:
            self.end(run_context.session)

    def end(self, session: tf.Session) -> None:
        if self._collected:
            self._output_fn(self._collected)
        self._collected = []


class TellMeStepOrLossHook(tf.train.SessionRunHook):
    """Publishes the progress in environment variables, for experimental_accelerate_train_mode."""

    def __init__(self, step: Any = None, total_step: Any = None, loss: Any = None, final_loss: Any = None) -> None:
        self._watched = {name: item for name, item in (("STEP_NOW", step), ("LOSS_NOW", loss)) if item is not None}
        if not self._watched:
            raise ValueError("TellMeStepOrLossHook needs step or loss")
        _publish({**dict.fromkeys(self._watched, 0), "TOTAL_STEP": total_step, "TARGET_LOSS": final_loss})

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        return tf.train.SessionRunArgs(self._watched)

    def after_run(self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues) -> None:
        _publish(run_values.results)


def _publish(values: Dict[str, Any]) -> None:
    os.environ.update({name: str(value) for name, value in values.items() if value is not None})
