"""Trains AlexNet on labelled images: `tf-ascend train alexnet`, or `python -m models.alexnet.train`."""
from pathlib import Path
from typing import Iterable, Tuple

import numpy as np
import tensorflow.compat.v1 as tf
from absl import flags, logging

from datasets import crops, labelled, mnist, splits
from datasets.files import BadInput
from datasets.images import in_order
from datasets.order import Shard
from models.alexnet.network import alexnet
from models.common.classifier import Classifier
from models.common.flags import FLAGS
from models.common.main import main
from models.common.model import Preset, TrainingData

flags.DEFINE_integer("image_size", None, "The side of the crops that the network sees.", 16, 1024)
flags.DEFINE_integer("dense_units", None, "The size of the two hidden dense layers.", 1, 8192)
flags.DEFINE_float("width", None, "A factor on the number of filters in every convolution.", 0.01, 4)

_WEIGHT_DECAY = 1e-4


class AlexNet(Classifier):
    name = "AlexNet"
    presets = {
        "full": Preset(
            {"api": "estimator", "image_size": 224, "dense_units": 4096, "width": 1.0, "dropout": 0.35,
             "batch_size": 128, "learning_rate": 0.0075, "train_epochs": 150, "checkpoint_steps": 5000},
            steps_on_sample=100, timed_steps_on_cpu=3, least_warm_up_steps=100),
        "small": Preset(
            {"api": "estimator", "image_size": 64, "dense_units": 512, "width": 0.5, "dropout": 0.35,
             "batch_size": 32, "learning_rate": 0.015, "train_steps": 1500, "checkpoint_steps": 200},
            steps_on_sample=300, timed_steps_on_cpu=50),
    }
    shape_flags = ("image_size", "dense_units", "width")
    rate_exponent = 1.0

    def load_training_data(self) -> TrainingData:
        split = _load(splits.TRAINING)
        if len(split.classes) < 2:
            raise BadInput(f"{split.where} has only the class {split.classes[0]!r}. Give it at least two.")
        if not split.has_just(self.classes):  # If it does, the checkpoint's order stands.
            self.classes = split.classes
        self._training = self.checked(split.numbered(self.classes))
        logging.info("Found %d training images of %d classes: %s%s", self._training.size, len(self.classes),
                     ", ".join(self.classes[:10]), ", ..." * (len(self.classes) > 10))
        return TrainingData(self._training.size, self._training.fingerprint())

    def load_test_data(self) -> None:
        if not FLAGS.data_path:
            logging.info("No --data_path: using the embedded sample, %s.", mnist.SAMPLE_CREDIT)
        self._test = self.checked(_load(splits.VALIDATION).numbered(self.classes))

    def training_batches(self, shard: Shard) -> tf.data.Dataset:
        are_digits = not FLAGS.data_path
        return crops.training_batches(self._training, shard, FLAGS.image_size, mirror=not are_digits)

    def test_batches(self) -> Iterable[Tuple[np.ndarray, np.ndarray]]:
        batches = in_order(self._test, lambda sample: (self.prepare(sample.image), sample.label), FLAGS.batch_size)
        return (batch for _, batch in batches)

    def logits(self, images: tf.Tensor, dropout: float) -> tf.Tensor:
        return alexnet(images, len(self.classes), FLAGS.dense_units, FLAGS.width, dropout)

    def loss(self, inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        loss = super().loss(inputs, targets)
        return loss + _WEIGHT_DECAY * tf.add_n(list(map(tf.nn.l2_loss, tf.trainable_variables(".*kernel"))))

    def optimizer(self, learning_rate: tf.Tensor) -> tf.train.Optimizer:
        return tf.train.MomentumOptimizer(learning_rate, 0.9, use_nesterov=True)

    def input_shape(self) -> Tuple[int, int, int, int]:
        return FLAGS.batch_size, FLAGS.image_size, FLAGS.image_size, 3

    def prepare(self, encoded: tf.Tensor) -> tf.Tensor:
        return crops.centre(encoded, FLAGS.image_size)


def _load(split: str) -> labelled.Split:
    if FLAGS.data_path:
        return labelled.load(Path(FLAGS.data_path), split)
    return labelled.from_digits(mnist.load(mnist.SAMPLE, "train" if split == splits.TRAINING else "test"))


if __name__ == "__main__":
    main(AlexNet)
