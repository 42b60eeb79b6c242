"""The graph of one training step, which both styles run."""
import math
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Optional

import tensorflow.compat.v1 as tf

import tf_ascend
from datasets.order import Shard
from models.common.history import Stretch
from models.common.model import Model


class Plan(NamedTuple):
    """A training run, with everything resolved."""

    model: Model
    shard: Shard
    first_step: int
    last_step: int
    learning_rate: float
    warm_up_share: float
    least_warm_up_steps: int
    options: Dict[str, Any]  # The adapter's.
    checkpoint_folder: Path
    resume_from: Optional[Path]
    first_weights: Optional[Path]
    new_classes: bool  # The first weights were trained on other classes.
    history: List[Stretch]  # With this run, if it has anything to train.

    @property
    def global_batch(self) -> int:
        return self.shard.batch_size * self.shard.ranks

    @property
    def graph_seed(self) -> int:
        """Differs by rank, so that the ranks drop different units. Rank 0's first weights go to all."""
        return self.shard.seed + self.shard.rank


class Step(NamedTuple):
    train_op: tf.Operation
    readings: Dict[str, tf.Tensor]  # Fetched with every step, since each other set of fetches is a graph to compile.
    saver: tf.train.Saver


def build_step(plan: Plan, inputs: tf.Tensor, targets: tf.Tensor) -> Step:
    global_step = tf.train.get_or_create_global_step()
    with tf.variable_scope("network"):
        loss = plan.model.loss(inputs, targets)
    if plan.first_weights:
        weights = tf.global_variables("network/(?!logits/)" if plan.new_classes else "network/")
        tf.train.init_from_checkpoint(str(plan.first_weights), {weight.op.name: weight for weight in weights})

    rate = _learning_rate(plan, tf.cast(global_step, tf.float32))
    optimizer = tf_ascend.LossScaleOptimizer(tf_ascend.DistributedOptimizer(plan.model.optimizer(rate)))
    train_op = tf.group(optimizer.minimize(loss, global_step), tf.get_collection(tf.GraphKeys.UPDATE_OPS))
    with tf.control_dependencies([train_op]):
        steps_done = tf.identity(global_step.read_value(), name="steps_done")
    return Step(train_op, {"step": steps_done, "loss": loss, "learning_rate": rate}, tf.train.Saver(max_to_keep=None))


def _learning_rate(plan: Plan, step: tf.Tensor) -> tf.Tensor:
    """Warms up, then decays by a cosine. Both go by samples, so a change of batch size makes no jump."""
    shift = plan.shard.first_sample / plan.global_batch - plan.first_step
    done, length = step + shift, plan.last_step + shift
    warm_up = tf.minimum((done + 1) / max(plan.warm_up_share * length, plan.least_warm_up_steps), 1.0)
    return plan.learning_rate * warm_up * (1 + tf.cos(math.pi * done / length)) / 2
