"""Trains MemNet to restore images: `tf-ascend train memnet`, or `python -m models.memnet.train`."""
import itertools
from pathlib import Path
from typing import List, Optional, Set, Tuple

import numpy as np
import tensorflow.compat.v1 as tf
from absl import flags, logging

from datasets import images, restoration
from datasets.files import BadInput
from datasets.order import Shard
from datasets.source import Source
from models.common.flags import FLAGS, given, set_defaults
from models.common.main import main
from models.common.model import Infer, Metrics, Model, Preset, TrainingData
from models.common.storing import write
from models.memnet import network, quality, tiles

_STRENGTH_FLAGS = {"denoise": "sigma", "deblock": "quality", "super_resolve": "scale"}
_ERROR_UNIT = 16.0  # Grey levels. It keeps the loss near 1, where float16 is at home.
_STRIPS = 20

flags.DEFINE_enum("task", "denoise", list(_STRENGTH_FLAGS), "What to undo. TFRecord pairs imply deblock.")
flags.DEFINE_float("sigma", 30, "To denoise: the noise's deviation, in grey levels.", 0.1, 255)
flags.DEFINE_integer("quality", 10, "To deblock: the JPEG quality.", 1, 100)
flags.DEFINE_integer("scale", 2, "To super_resolve: the factor.", 2, 8)
flags.DEFINE_integer("blocks", None, "Memory blocks: the M of M6R6.", 1, 16)
flags.DEFINE_integer("recursions", None, "Recursions in each block: the R of M6R6.", 1, 16)
flags.DEFINE_integer("filters", None, "Filters in each convolution.", 1, 256)
flags.DEFINE_string("eval_path", None, "The clean images to score on. By default the data's val/ or test/.")


class MemNet(Model):
    name = "MemNet"
    presets = {
        "full": Preset(
            {"api": "session", "blocks": 6, "recursions": 6, "filters": 64, "batch_size": 32, "learning_rate": 0.001,
             "train_steps": 100_000, "checkpoint_steps": 1000},
            steps_on_sample=200, timed_steps_on_cpu=3),
        "small": Preset(
            {"api": "session", "blocks": 2, "recursions": 2, "filters": 16, "batch_size": 4, "learning_rate": 0.015,
             "train_steps": 3000, "checkpoint_steps": 200},
            steps_on_sample=600, timed_steps_on_cpu=100),
    }
    shape_flags = ("blocks", "recursions", "filters")
    task_flags = ("task", *_STRENGTH_FLAGS.values())
    rate_exponent = 0.5

    def load_training_data(self) -> TrainingData:
        path = Path(FLAGS.data_path or restoration.SAMPLE_TRAINING)
        if not FLAGS.data_path:
            logging.info("No --data_path: training on the embedded sample, %s.", restoration.SAMPLE_CREDIT)
        if restoration.holds_pairs(path):
            set_defaults({"task": "deblock"})
        self._training = self.checked(restoration.load(path, leave_out=_test_path() or restoration.SAMPLE_TEST))
        return TrainingData(self._training.size, self._training.fingerprint())

    def load_test_data(self) -> None:
        path = _test_path()
        if not path:
            logging.info("No --eval_path: scoring on the embedded sample, %s.", restoration.SAMPLE_CREDIT)
        source = self.checked(restoration.load(path or restoration.SAMPLE_TEST))
        self._test = restoration.test_pairs(source, _degradation())

    def training_batches(self, shard: Shard) -> tf.data.Dataset:
        return restoration.training_batches(self._training, shard, _degradation())

    def loss(self, inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Multi-supervision: every block's restoration counts as much as their blend."""
        errors = tf.stack(_memnet(inputs, training=True)) - tf.cast(targets, tf.float32)
        return tf.reduce_mean(tf.square(errors / _ERROR_UNIT))

    def optimizer(self, learning_rate: tf.Tensor) -> tf.train.Optimizer:
        return tf.train.AdamOptimizer(learning_rate, beta2=0.99)

    def input_shape(self) -> Tuple[int, int, int, int]:
        side = tiles.tile_side(_reach())
        return 1, side, side, 1

    def outputs(self, inputs: tf.Tensor) -> tf.Tensor:
        return _memnet(inputs, training=False)[-1]

    def evaluate(self, infer: Infer, folder: Path) -> Metrics:
        pairs = self._test
        if FLAGS.performance:  # One tile shows that inference works. A whole set can take M6R6 an hour on a CPU.
            tile = (slice(tiles.core_side(_reach())),) * 2
            pairs = ((name, degraded[tile], clean[tile]) for name, degraded, clean in itertools.islice(pairs, 1))
        scores = []
        for number, (name, degraded, clean) in enumerate(pairs, 1):
            restored = tiles.restore(degraded, infer, _reach())
            scores.append([measure(image, clean) for image in (restored, degraded)
                           for measure in (quality.psnr, quality.ssim)])
            logging.info("%s: %.2f dB, from %.2f", name, scores[-1][0], scores[-1][2])
            if number <= _STRIPS:
                strip = np.hstack([degraded, restored, clean])[..., np.newaxis]
                _save(strip, folder / restoration.STRIPS / f"{number:02}_{Path(name).stem}.png")
        means = dict(zip(["psnr", "ssim", "input_psnr", "input_ssim"], np.mean(scores, axis=0).tolist()))
        return {**means, "samples": len(scores)}

    def predict(self, infer: Infer, source: Source, folder: Path) -> Metrics:
        """The images are taken to be degraded already. Colour is restored one channel at a time."""
        def prepare(sample: images.Sample) -> tf.Tensor:
            rgb = images.decode(sample.image)
            return images.resize(rgb, tf.shape(rgb)[:2] * FLAGS.scale) if FLAGS.task == "super_resolve" else rgb

        written: Set[Path] = set()
        root = Path(FLAGS.data_path)
        for (index,), (rgb,) in images.in_order(source, prepare):
            channels = 1 if (rgb == rgb[..., :1]).all() else 3
            restored = np.dstack([tiles.restore(rgb[..., channel], infer, _reach()) for channel in range(channels)])
            name = Path(source.name(index)).relative_to(root if root.is_dir() else root.parent)
            path = folder / "restored" / (name if name.suffix == ".png" else f"{name}.png")
            while path in written:  # Both a.bmp and a.bmp.png may be there.
                path = path.with_name(f"{path.name}.png")
            _save(restored, path)
            logging.info("Wrote %s.", path)
            written.add(path)
        return {"samples": len(written)}


def _test_path() -> Optional[Path]:
    if FLAGS.eval_path or not FLAGS.data_path:
        return Path(FLAGS.eval_path) if FLAGS.eval_path else None
    data = Path(FLAGS.data_path)
    parts = restoration.test_parts(data)
    if len(parts) == 1:
        return parts[0]
    if parts:
        raise BadInput(f"{parts[0]} and {parts[1]} are both test data. Move them into one folder, and name it in "
                       "--eval_path.")
    return data if FLAGS.mode == "evaluate" else None


def _memnet(inputs: tf.Tensor, training: bool) -> List[tf.Tensor]:
    return network.memnet(inputs, FLAGS.blocks, FLAGS.recursions, FLAGS.filters, training)


def _reach() -> int:
    return network.reach(FLAGS.blocks, FLAGS.recursions)


def _degradation() -> restoration.Degradation:
    for task, flag in _STRENGTH_FLAGS.items():
        if given(flag) and task != FLAGS.task:
            raise BadInput(f"--{flag} has no effect on the task {FLAGS.task}. Drop it, or add --task={task}.")
    return {"denoise": restoration.noise(FLAGS.sigma), "deblock": restoration.jpeg_blocks(FLAGS.quality),
            "super_resolve": restoration.low_resolution(FLAGS.scale)}[FLAGS.task]


def _save(image: np.ndarray, path: Path) -> None:
    write(path, *images.encode_png(image[np.newaxis]))


if __name__ == "__main__":
    main(MemNet)
