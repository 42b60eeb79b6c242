"""Decoding images on the host, in parallel, and skipping the broken ones."""
import collections
import os
from typing import Any, Callable, Deque, Iterator, NamedTuple, Tuple

import numpy as np
import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2

import tf_ascend
from datasets import formats
from datasets.order import DRAWS, Shard
from datasets.source import Source

_READERS = 4
_PATIENCE = 100_000
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


class Sample(NamedTuple):
    image: tf.Tensor  # A plain JPEG or a 24-bit BMP, whatever the file was.
    second: tf.Tensor  # Likewise, or empty.
    label: tf.Tensor
    extra: tf.Tensor  # The draws in `shuffled`, and the index in `in_order`.


def decode(encoded: tf.Tensor) -> tf.Tensor:
    """Returns the 8-bit RGB pixels of a Sample's image."""
    pixels = tf.cond(tf.image.is_jpeg(encoded), lambda: tf.image.decode_jpeg(encoded, 3, dct_method="INTEGER_ACCURATE"),
                     lambda: tf.image.decode_bmp(encoded, 3))
    return tf.ensure_shape(pixels, [None, None, 3])


def grey(rgb: tf.Tensor) -> tf.Tensor:
    return to_uint8(tf.tensordot(tf.cast(rgb, tf.float32), [[0.299], [0.587], [0.114]], axes=1))


def resize(image: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    return to_uint8(tf2.image.resize(image, shape, "bicubic", antialias=True))


def maybe_mirrored(image: tf.Tensor, draw: tf.Tensor) -> tf.Tensor:
    return tf.cond(draw < 0.5, lambda: image, lambda: tf.reverse(image, [1]))


def to_uint8(pixels: tf.Tensor) -> tf.Tensor:
    return tf.saturate_cast(pixels + 0.5, tf.uint8)


def shuffled(source: Source, shard: Shard, prepare: Callable[[Sample], Any]) -> tf.data.Dataset:
    """Returns endless full batches of prepared samples. Broken images are left out, and noted in the source."""
    roll = _Roll(source)

    def called() -> Iterator[Tuple[np.ndarray, np.ndarray]]:
        for indices, draws in shard.batches(source.size):
            if len(roll.waiting) > source.size + _PATIENCE:
                return  # Nothing can be read any more. End the input rather than spin for ever.
            roll.waiting.extend(indices.tolist())
            yield indices, draws

    def checked_in(indices: tf.Tensor, batch: Any) -> Any:
        with tf.control_dependencies([tf.py_func(roll.check_in, [indices], [])]):
            return tf.nest.map_structure(tf.identity, batch)

    plan = tf.data.Dataset.from_generator(called, (tf.int64, tf.float32), ([None], [None, DRAWS]))
    batches = _prepared(source, plan, prepare).batch(shard.batch_size, drop_remainder=True)
    # Ending on a prefetch keeps the stages above on the host when a device loop pulls the batches.
    return batches.map(checked_in).prefetch(2)


def in_order(source: Source, prepare: Callable[[Sample], Any], batch_size: int = 1) -> Iterator[Tuple[np.ndarray, Any]]:
    """Yields every sound image once, as (indices, batch of prepared samples). The last batch may be short."""
    roll = _Roll(source)
    roll.waiting.extend(range(source.size))

    def batches() -> tf.data.Dataset:
        plan = tf.data.Dataset.range(source.size).batch(batch_size).map(lambda indices: (indices, indices))
        return _prepared(source, plan, prepare).batch(batch_size).prefetch(1)

    for indices, batch in on_host(batches):
        roll.check_in(indices)
        yield indices, batch
    for index in roll.waiting:
        source.skip(index)
    if len(roll.waiting) == source.size:
        source.check_skipped()


def on_host(make_dataset: Callable[[], tf.data.Dataset]) -> Iterator[Any]:
    """The elements of a data set as arrays, computed apart from the model's graph and off the NPU."""
    with tf.Graph().as_default(), tf_ascend.host_only():
        element = tf.data.make_one_shot_iterator(make_dataset()).get_next()
        session = tf.Session()
    try:
        while True:
            yield session.run(element)
    except tf.errors.OutOfRangeError:
        pass
    finally:
        session.close()


def encode_png(images: np.ndarray) -> Iterator[bytes]:
    """Each of the uint8 images [n, height, width, channels] as a PNG."""
    for batch in on_host(lambda: tf.data.Dataset.from_tensor_slices(images).map(tf.image.encode_png).batch(256)):
        yield from batch


class _Roll:
    """Names the images that a pipeline dropped: it keeps their order, so whoever was overtaken is broken."""

    def __init__(self, source: Source) -> None:
        self.waiting: Deque[int] = collections.deque()
        self._source = source

    def check_in(self, indices: np.ndarray) -> None:
        for arrived in indices.tolist():
            for overtaken in iter(self.waiting.popleft, arrived):
                self._source.skip(overtaken)


def _prepared(source: Source, plan: tf.data.Dataset, prepare: Callable[[Sample], Any]) -> tf.data.Dataset:
    """Returns (index, prepared sample) for a plan of (indices, extras) batches, in order, without those that fail."""
    def read_one(index: int) -> Tuple[bytes, bytes, bool]:
        try:
            image, second = source.read(index)
        except (formats.Unreadable, OSError):
            return b"", b"", False  # Fails to decode, like any other broken image.
        return image, second, formats.is_plain_jpeg(image) and (not second or formats.is_plain_jpeg(second))

    def read_all(indices: np.ndarray) -> Tuple[np.ndarray, ...]:
        firsts, seconds, plain = zip(*map(read_one, indices.tolist()))
        return np.array(firsts, object), np.array(seconds, object), np.array(plain), source.labels[indices]

    def read(indices: tf.Tensor, extras: tf.Tensor) -> Tuple[tf.Tensor, ...]:
        columns = tf.py_func(read_all, [indices], [tf.string, tf.string, tf.bool, tf.int32])
        return (indices, extras, *(tf.reshape(column, [-1]) for column in columns))

    @tf.autograph.experimental.do_not_convert  # Rewriting the source would only add seconds to the start.
    def decoded(index: tf.Tensor, extra: tf.Tensor, image: tf.Tensor, second: tf.Tensor, plain: tf.Tensor,
                label: tf.Tensor) -> Tuple[tf.Tensor, Any]:
        # Pillow decodes here, one sample at a time, since a batch of whole photos can take gigabytes.
        pair = tf.cond(plain, lambda: [image, second], lambda: tf.py_func(_as_bmps, [image, second], [tf.string] * 2))
        return index, prepare(Sample(tf.reshape(pair[0], []), tf.reshape(pair[1], []), label, extra))

    prepared = plan.map(read, _READERS).unbatch().map(decoded, _CORES)
    return prepared.apply(tf.data.experimental.ignore_errors())


def _as_bmps(image: bytes, second: bytes) -> Tuple[np.ndarray, np.ndarray]:
    try:
        image, second = formats.as_bmp(image), second and formats.as_bmp(second)
    except formats.Unreadable:
        image = second = b""
    return np.array(image, object), np.array(second, object)  # As plain bytes, they would lose their last zeros.
