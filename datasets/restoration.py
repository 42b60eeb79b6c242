"""Pairs of degraded and clean grey images, made from clean ones or read from the ModelZoo's TFRecords."""
from pathlib import Path
from typing import Callable, Iterator, List, Optional, Tuple

import numpy as np
import tensorflow.compat.v1 as tf

from datasets import images, splits
from datasets.files import SAMPLES, BadInput, files_under, without_test_files
from datasets.formats import is_image
from datasets.order import Shard, pick
from datasets.records import Records, is_record_file
from datasets.source import Source, from_files

SAMPLE_TRAINING = SAMPLES / "photos" / "train"
SAMPLE_TEST = SAMPLES / "photos" / "test"
SAMPLE_CREDIT = "CC0 and public-domain photos from scikit-image"
PATCH = 31
STRIPS = "strips"  # The folder in which a run shows its test images.

# Takes a uint8 image [height, width, 1] and two whole numbers as a seed; gives one of the same shape.
Degradation = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]

# Patches are cut from a degraded window, so that they meet JPEG's blocks and the scale's grid at every phase.
_WINDOW = 72


def noise(sigma: float) -> Degradation:
    """Gaussian noise, rounded and clipped as in any 8-bit file."""
    return lambda clean, seed: images.to_uint8(
        tf.cast(clean, tf.float32) + tf.random.stateless_normal(tf.shape(clean), seed, stddev=sigma))


def jpeg_blocks(quality: int) -> Degradation:
    return lambda clean, _: tf.image.decode_jpeg(
        tf.image.encode_jpeg(clean, "grayscale", quality), channels=1, dct_method="INTEGER_ACCURATE")


def low_resolution(scale: int) -> Degradation:
    """Bicubic shrinking, then bicubic enlarging to the old size."""
    def degrade(clean: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        shape = tf.shape(clean)[:2]
        return images.resize(images.resize(clean, tf.maximum(shape // scale, 1)), shape)

    return degrade


def holds_pairs(path: Path) -> bool:
    return any(map(is_record_file, files_under(path)))


def test_parts(path: Path) -> List[Path]:
    """Returns the val/ or test/ that lies beside a train/ in the data, if there is one."""
    root = _root_of_splits(path)
    return splits.parts(root, splits.VALIDATION) if root else []


def load(path: Path, leave_out: Optional[Path] = None) -> Source:
    """Returns the record pairs at `path` if it has any, else its images.

    Test data is left out: that of `leave_out`, what lies beside a train/ under a test name, and earlier runs' strips.
    """
    root = _root_of_splits(path)
    held_out = [*([leave_out] if leave_out else []), *(splits.held_out(root) if root else [])]
    files = [name for name in files_under(path) if not _is_strip(Path(name))
             and not (root and is_record_file(name) and not splits.belongs(name, splits.TRAINING))]
    files = without_test_files(files, [name for part in held_out for name in files_under(part)], copies=True)
    record_files = list(filter(is_record_file, files))
    if record_files:
        records = Records(record_files)
        return Source(records.name, lambda index: records.images(index, "image_clean", "image_noisy"), records.lengths)
    image_files = list(filter(is_image, files))
    if not image_files:
        raise BadInput(f"found no images or TFRecords at {path}. Name a folder of them.")
    return from_files(image_files)


def training_batches(source: Source, shard: Shard, degrade: Degradation) -> tf.data.Dataset:
    """Returns endless (degraded, clean) patches, from random places and in any of the eight orientations."""
    def prepare(sample: images.Sample) -> Tuple[tf.Tensor, tf.Tensor]:
        layers, draws = _layers(sample.image, sample.second), sample.extra
        for axis in (0, 1):
            layers = tf.gather(layers, _span(draws[axis], tf.shape(layers)[axis]), axis=axis)
        pair = _completed(layers, degrade, pick(draws[:2] + draws[4:], 2**22))
        top, left = tf.unstack(pick(draws[2:4], _WINDOW - PATCH + 1))
        patch = tf.image.rot90(pair[top:top + PATCH, left:left + PATCH], pick(draws[4], 4))
        patch = images.maybe_mirrored(patch, draws[5])
        patch.set_shape([PATCH, PATCH, 2])
        return patch[..., :1], patch[..., 1:]

    return images.shuffled(source, shard, prepare)


def test_pairs(source: Source, degrade: Degradation) -> Iterator[Tuple[str, np.ndarray, np.ndarray]]:
    """Yields (name, degraded, clean) for each whole image, as [height, width]. Every run draws the same noise."""
    def prepare(sample: images.Sample) -> tf.Tensor:
        return _completed(_layers(sample.image, sample.second), degrade, tf.stack([sample.extra, 0]))

    for (index,), (pair,) in images.in_order(source, prepare):
        yield source.name(index), pair[..., 0], pair[..., 1]


def _root_of_splits(path: Path) -> Optional[Path]:
    try:
        root = splits.root_of(path)
    except BadInput:  # Clean images need no particular layout.
        return None
    return root if splits.parts(root, splits.TRAINING) else None


def _is_strip(path: Path) -> bool:
    return path.parent.name == STRIPS and path.parent.with_name("summary.json").exists()


def _layers(clean: tf.Tensor, degraded: tf.Tensor) -> tf.Tensor:
    """The clean image as the last channel, after the degraded one where the source has that."""
    truth = images.grey(images.decode(clean))
    return tf.cond(tf.equal(degraded, b""), lambda: truth,
                   lambda: tf.concat([images.grey(images.decode(degraded)), truth], axis=2))


def _completed(layers: tf.Tensor, degrade: Degradation, seed: tf.Tensor) -> tf.Tensor:
    return tf.cond(tf.equal(tf.shape(layers)[2], 2), lambda: layers,
                   lambda: tf.concat([degrade(layers[..., :1], seed), layers], axis=2))


def _span(draw: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """A window's worth of positions from a random start; they turn back at the edge of a smaller image."""
    positions = (pick(draw, tf.maximum(length - _WINDOW, 0) + 1) + tf.range(_WINDOW)) % (2 * length)
    return tf.minimum(positions, 2 * length - 1 - positions)
