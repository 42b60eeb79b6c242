"""The two ways to drive training on an NPU: a Session, or an Estimator."""
import tempfile
from typing import Any

import tensorflow.compat.v1 as tf
from absl import logging

import tf_ascend
from models.common.progress import Progress
from models.common.step import Plan, Step, build_step


def train_with_session(plan: Plan, progress: Progress) -> None:
    options = {**plan.options, "iterations_per_loop": _even_loop(plan)}
    with tf.Graph().as_default() as graph:
        tf.set_random_seed(plan.graph_seed)
        batches = tf.data.make_initializable_iterator(plan.model.training_batches(plan.shard))
        step = build_step(plan, *batches.get_next())

        with tf_ascend.Session(**options) as session:
            loop = tf_ascend.device_loop(session, step.train_op)
            if plan.resume_from:
                step.saver.restore(session, str(plan.resume_from))
            else:
                session.run(tf.global_variables_initializer())
            if tf_ascend.size() > 1:
                session.run(tf_ascend.broadcast_variables())
            session.run(batches.initializer)  # Apart from the variables', or those would be set on the host.
            graph.finalize()

            while progress.step < plan.last_step:
                _, readings = session.run([loop, step.readings])
                progress.after_call(session, step.saver, **readings)


def train_with_estimator(plan: Plan, progress: Progress) -> None:
    hook = _ProgressHook(progress)

    def model_fn(features: tf.Tensor, labels: tf.Tensor, mode: str) -> Any:
        step = hook.step = build_step(plan, features, labels)
        return tf.estimator.EstimatorSpec(mode, loss=step.readings["loss"], train_op=step.train_op,
                                          scaffold=tf.train.Scaffold(saver=step.saver))

    # Progress saves, logs and looks for NaN. Estimator's own summaries would compile a second training graph.
    # So its folder only tells it which checkpoint to restore.
    with tempfile.TemporaryDirectory() as folder:
        if plan.resume_from:
            tf.train.update_checkpoint_state(folder, str(plan.resume_from))
        config = tf_ascend.RunConfig(
            folder, tf_random_seed=plan.graph_seed, save_summary_steps=0, save_checkpoints_steps=None,
            save_checkpoints_secs=None, log_step_count_steps=None, **plan.options)
        estimator = tf_ascend.Estimator(model_fn, config=config)
        estimator.train(lambda: plan.model.training_batches(plan.shard), hooks=[hook], max_steps=plan.last_step)


def _even_loop(plan: Plan) -> int:
    """A session's loop has one length. Only a divisor of the steps that are left ends on the last one."""
    asked, left = plan.options["iterations_per_loop"], plan.last_step - plan.first_step
    length = next(steps for steps in range(min(asked, left), 0, -1) if left % steps == 0)
    if length != asked:
        logging.info("Running %d steps per call, since %d does not divide the %d that are left.", length, asked, left)
    return length


class _ProgressHook(tf.train.SessionRunHook):
    step: Step

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def before_run(self, context: Any) -> tf.train.SessionRunArgs:
        return tf.train.SessionRunArgs(self.step.readings)

    def after_run(self, context: Any, values: Any) -> None:
        self._progress.after_call(context.session, self.step.saver, **values.results)
