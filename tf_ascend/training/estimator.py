"""The Estimator that loops on the device and starts all ranks from the same weights."""
import copy
from typing import Any, Callable, List, Optional

import tensorflow.compat.v1 as tf

from tf_ascend.runtime.config import build_config
from tf_ascend.runtime.process import PROCESS
from tf_ascend.training.distributed import BroadcastHook
from tf_ascend.training.loop_hook import LoopHook
from tf_ascend.training.loops import Loop, add_loop, loop_options


class Estimator(tf.estimator.Estimator):
    """A `tf.estimator.Estimator` whose `train` acts on `RunConfig(iterations_per_loop=n)`.

        estimator = Estimator(model_fn, config=RunConfig("model", iterations_per_loop=100))

    `input_fn` must then return a Dataset. `evaluate` and `predict` never loop. With several ranks, `train` first
    broadcasts the variables of rank 0.
    """

    def __init__(self, model_fn: Callable[..., Any], model_dir: Optional[str] = None,
                 config: Optional[tf.estimator.RunConfig] = None, params: Any = None, warm_start_from: Any = None):
        if config is None or isinstance(config, tf.estimator.RunConfig):
            config = config or tf.estimator.RunConfig()
            config = config.replace(session_config=build_config(config.session_config, {}, may_loop=True))
        super().__init__(model_fn, model_dir, config, params, warm_start_from)

    def _assert_members_are_not_overridden(self) -> None:
        """Estimator forbids subclasses to override anything, but offers no other way to the train op and hooks."""

    def _train_with_estimator_spec(self, estimator_spec: tf.estimator.EstimatorSpec, worker_hooks: List[Any],
                                   hooks: List[Any], global_step_tensor: Any, saving_listeners: Any) -> Any:
        estimator, spec = self, estimator_spec
        ours: List[tf.train.SessionRunHook] = [BroadcastHook()]
        options = loop_options(self._session_config)
        steps = options.get("iterations_per_loop", 1)
        if steps > 1 and options.get("use_off_line", True) and not PROCESS.this_thread.host_only:
            loop = add_loop(spec.train_op, options)
            spec = spec._replace(train_op=loop.op, scaffold=_initializing(loop, spec.scaffold))
            others = [*worker_hooks, *hooks, *spec.training_hooks, *spec.training_chief_hooks]
            ours.append(LoopHook(loop, steps, spec.loss, spec.scaffold, self._config, others))
            estimator = copy.copy(self)
            estimator._config = self._config.replace(log_step_count_steps=None, save_summary_steps=0)
        return tf.estimator.Estimator._train_with_estimator_spec(
            estimator, spec, [*ours, *worker_hooks], hooks, global_step_tensor, saving_listeners)


def _initializing(loop: Loop, scaffold: tf.train.Scaffold) -> tf.train.Scaffold:
    """A `local_init_op` of the model's own was made before the loop's variables, and would miss them."""
    if scaffold.local_init_op is None:
        return scaffold
    both = tf.group(scaffold.local_init_op, tf.variables_initializer(loop.variables))
    return tf.train.Scaffold(local_init_op=both, copy_from_scaffold=scaffold)
