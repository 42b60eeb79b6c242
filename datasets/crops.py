"""Square uint8 crops for classification. Of a JPEG, only the part and the detail that the crop needs are decoded."""
from typing import Callable, Tuple

import tensorflow.compat.v1 as tf

from datasets import images
from datasets.order import Shard, pick
from datasets.source import Source

# Given [height, width], a window is [top, left, height, width].
Window = Callable[[tf.Tensor], tf.Tensor]

_SMALLEST_SIDE = 0.5
_CENTRE_SIDE = 224 / 256
_STRETCH = 0.15


def training_batches(source: Source, shard: Shard, size: int, mirror: bool = True) -> tf.data.Dataset:
    """Endless (images, labels): crops of random place, scale and aspect, half of them mirrored."""
    def prepare(sample: images.Sample) -> Tuple[tf.Tensor, tf.Tensor]:
        draws = sample.extra

        def window(shape: tf.Tensor) -> tf.Tensor:
            side = _SMALLEST_SIDE + (1 - _SMALLEST_SIDE) * draws[0]
            extent = _extent(shape, side * (1 + (2 * draws[1] - 1) * [_STRETCH, -_STRETCH]))
            return tf.concat([pick(draws[2:4], shape - extent + 1), extent], axis=0)

        image = _crop(sample.image, window, size)
        return images.maybe_mirrored(image, draws[4]) if mirror else image, sample.label

    return images.shuffled(source, shard, prepare)


def centre(encoded: tf.Tensor, size: int) -> tf.Tensor:
    """The usual crop for scoring: as if the short side were scaled to 256, and the middle 224 kept."""
    def window(shape: tf.Tensor) -> tf.Tensor:
        extent = _extent(shape, [_CENTRE_SIDE, _CENTRE_SIDE])
        return tf.concat([(shape - extent) // 2, extent], axis=0)

    return _crop(encoded, window, size)


def _extent(shape: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
    """The height and width that are these shares of the image's short side."""
    return tf.clip_by_value(tf.cast(tf.cast(tf.reduce_min(shape), tf.float32) * shares, tf.int32), 1, shape)


def _crop(encoded: tf.Tensor, window: Window, size: int) -> tf.Tensor:
    def from_jpeg() -> tf.Tensor:
        box = window(tf.image.extract_jpeg_shape(encoded)[:2])

        def shrunk(ratio: int) -> Callable[[], tf.Tensor]:
            # fancy_upscaling=False would be faster, but with a crop it crashes TensorFlow 1.15's libjpeg.
            return lambda: tf.image.decode_and_crop_jpeg(encoded, box // ratio, channels=3, ratio=ratio)

        room = tf.reduce_min(box[2:]) // size
        return tf.switch_case(tf.minimum(room // 2, 2), [shrunk(1), shrunk(2), shrunk(4)])

    def from_bmp() -> tf.Tensor:
        whole = tf.image.decode_bmp(encoded, 3)
        top, left, height, width = tf.unstack(window(tf.shape(whole)[:2]), 4)
        return whole[top:top + height, left:left + width]

    part = tf.cond(tf.image.is_jpeg(encoded), from_jpeg, from_bmp)
    # The one bilinear resize that stays in 8 bits. The others give floats, which are slow to turn back.
    resized, _, _ = tf.raw_ops.QuantizedResizeBilinear(
        images=tf.bitcast(part[tf.newaxis], tf.quint8), size=[size, size], min=0.0, max=255.0, half_pixel_centers=True)
    return tf.reshape(tf.bitcast(resized, tf.uint8), [size, size, 3])
