"""Trains LeNet on MNIST: `tf-ascend train lenet`, or `python -m models.lenet.train`."""
from pathlib import Path
from typing import Iterable, Tuple

import numpy as np
import tensorflow.compat.v1 as tf
from absl import logging

from datasets import mnist
from datasets.images import decode, grey, resize
from datasets.order import Shard
from models.common.classifier import Classifier
from models.common.flags import FLAGS
from models.common.main import main
from models.common.model import Preset, TrainingData
from models.lenet.network import lenet

_DEFAULTS = {"api": "session", "batch_size": 64, "learning_rate": 0.004, "dropout": 0.1, "checkpoint_steps": 200,
             "iterations_per_loop": 10}  # A step is so small that the round trip would take longer.


class LeNet(Classifier):
    name = "LeNet"
    presets = {
        "full": Preset({**_DEFAULTS, "train_epochs": 4}, steps_on_sample=800, timed_steps_on_cpu=200),
        "small": Preset({**_DEFAULTS, "train_epochs": 1}, steps_on_sample=500, timed_steps_on_cpu=200),
    }
    rate_exponent = 0.5

    def load_training_data(self) -> TrainingData:
        self.classes = mnist.CLASSES
        self._training = mnist.load(Path(FLAGS.data_path or mnist.SAMPLE), "train")
        return TrainingData(len(self._training.labels), self._training.fingerprint())

    def load_test_data(self) -> None:
        if not FLAGS.data_path:
            logging.info("No --data_path: using the embedded sample, %s.", mnist.SAMPLE_CREDIT)
        self._test = mnist.load(Path(FLAGS.data_path or mnist.SAMPLE), "test")

    def training_batches(self, shard: Shard) -> tf.data.Dataset:
        return mnist.training_batches(self._training, shard)

    def test_batches(self) -> Iterable[Tuple[np.ndarray, np.ndarray]]:
        return [self._test]

    def logits(self, images: tf.Tensor, dropout: float) -> tf.Tensor:
        return lenet(images, dropout)

    def optimizer(self, learning_rate: tf.Tensor) -> tf.train.Optimizer:
        # With the default epsilon, mere rounding errors in a gradient near zero would move its weight.
        return tf.train.AdamOptimizer(learning_rate, beta2=0.99, epsilon=1e-5)

    def input_shape(self) -> Tuple[int, int, int, int]:
        return FLAGS.batch_size, mnist.SIDE, mnist.SIDE, 1

    def prepare(self, encoded: tf.Tensor) -> tf.Tensor:
        """MNIST's digits are light on dark, so ink on paper is inverted."""
        image = resize(grey(decode(encoded)), [mnist.SIDE, mnist.SIDE])
        return tf.cond(tf.reduce_mean(tf.cast(image, tf.float32)) > 127, lambda: tf.bitwise.invert(image),
                       lambda: image)


if __name__ == "__main__":
    main(LeNet)
