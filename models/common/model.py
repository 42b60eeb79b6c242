"""What a model must say about itself, so that one program can train, score, run and export it."""
import abc
from pathlib import Path
from typing import Any, Callable, Dict, List, NamedTuple, Sequence, Tuple

import numpy as np
import tensorflow.compat.v1 as tf

from datasets.order import Shard
from datasets.source import Source

# Runs the trained network on any number of inputs of its `input_shape`.
Infer = Callable[[np.ndarray], np.ndarray]
Metrics = Dict[str, float]


class Preset(NamedTuple):
    defaults: Dict[str, Any]  # Of flags, by name.
    steps_on_sample: int  # The embedded data is small, and used up sooner.
    timed_steps_on_cpu: int  # The length of a performance run without an NPU.
    least_warm_up_steps: int = 1  # However short the run.


class TrainingData(NamedTuple):
    samples: int  # In an epoch.
    fingerprint: str  # The same wherever the data lies.


class Model(abc.ABC):
    name: str
    presets: Dict[str, Preset]
    shape_flags: Sequence[str] = ()  # A checkpoint fits only the same values.
    task_flags: Sequence[str] = ()  # A run is resumed only with the same values.
    rate_exponent: float  # The default learning rate grows with this power of the global batch.

    def __init__(self, classes: Sequence[str] = ()) -> None:
        self.classes = list(classes)  # The checkpoint's, until training data is loaded.
        self.sources: List[Source] = []  # The sets of images that the run reads.

    def checked(self, source: Source) -> Source:
        """Checks a sample of the source now, and keeps count of its broken images from here on."""
        self.sources.append(source.checked(self.classes))
        return source

    def check_skipped(self) -> None:
        for source in self.sources:
            source.check_skipped()

    @abc.abstractmethod
    def load_training_data(self) -> TrainingData:
        """Finds and checks the data, and sets `classes`."""

    @abc.abstractmethod
    def load_test_data(self) -> None:
        """Finds and checks the data that `evaluate` scores."""

    @abc.abstractmethod
    def training_batches(self, shard: Shard) -> tf.data.Dataset:
        """Endless (inputs, targets) of fixed shapes."""

    @abc.abstractmethod
    def loss(self, inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Builds the network for training."""

    @abc.abstractmethod
    def optimizer(self, learning_rate: tf.Tensor) -> tf.train.Optimizer:
        ...

    @abc.abstractmethod
    def input_shape(self) -> Tuple[int, int, int, int]:
        """The one shape of the uint8 batches that `outputs` is built for."""

    @abc.abstractmethod
    def outputs(self, inputs: tf.Tensor) -> tf.Tensor:
        """Builds the network for inference."""

    @abc.abstractmethod
    def evaluate(self, infer: Infer, folder: Path) -> Metrics:
        """Scores the test data. The first figure is the headline, and `samples` says how many were scored."""

    @abc.abstractmethod
    def predict(self, infer: Infer, source: Source, folder: Path) -> Metrics:
        """Writes the results for the user's images under `folder`."""
