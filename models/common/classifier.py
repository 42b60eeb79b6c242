"""What LeNet and AlexNet share: the loss, top-1 and top-5, and predictions."""
import abc
from pathlib import Path
from typing import Iterable, Tuple

import numpy as np
import tensorflow.compat.v1 as tf
from absl import flags, logging

from datasets.images import in_order
from datasets.source import Source
from models.common.flags import FLAGS
from models.common.model import Infer, Metrics, Model
from models.common.storing import write_json

flags.DEFINE_float("dropout", None, "The share of dense units dropped in training; 0 turns dropout off.", 0, 0.99)

_LABEL_SMOOTHING = 0.1


class Classifier(Model):
    @abc.abstractmethod
    def logits(self, images: tf.Tensor, dropout: float) -> tf.Tensor:
        ...

    @abc.abstractmethod
    def test_batches(self) -> Iterable[Tuple[np.ndarray, np.ndarray]]:
        """Every test image once, as (images, labels)."""

    @abc.abstractmethod
    def prepare(self, encoded: tf.Tensor) -> tf.Tensor:
        """The network's input for a Sample's image."""

    def loss(self, inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        logits = self.logits(inputs, FLAGS.dropout)
        truth = tf.one_hot(targets, len(self.classes)) * (1 - _LABEL_SMOOTHING) + _LABEL_SMOOTHING / len(self.classes)
        return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits_v2(truth, logits))

    def outputs(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(self.logits(inputs, dropout=0.0))

    def evaluate(self, infer: Infer, folder: Path) -> Metrics:
        places = np.concatenate([(np.argsort(-infer(images), kind="stable") == labels[:, np.newaxis]).argmax(axis=1)
                                 for images, labels in self.test_batches()])
        return {"accuracy": float(np.mean(places < 1)), "top5_accuracy": float(np.mean(places < 5)),
                "samples": len(places)}

    def predict(self, infer: Infer, source: Source, folder: Path) -> Metrics:
        rows = []
        for indices, images in in_order(source, lambda sample: self.prepare(sample.image), FLAGS.batch_size):
            for index, probabilities in zip(indices, infer(images)):
                best = probabilities.argmax()
                rows.append({"file": source.name(index), "class": self.classes[best],
                             "probability": float(probabilities[best])})
                logging.info("%(file)s: %(class)s (%(probability).3f)", rows[-1])
        write_json(folder / "predictions.json", {"predictions": rows})
        logging.info("Wrote %s.", folder / "predictions.json")
        return {"samples": len(rows)}
