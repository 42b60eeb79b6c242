"""Small data sets in every layout that the readers take."""
import gzip
import io
import struct

import numpy as np
import tensorflow.compat.v1 as tf
from PIL import Image

from datasets import mnist

COLOURS = {"blue": (20, 40, 220), "green": (30, 200, 40), "red": (220, 30, 30)}


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.astype("u1").tobytes()


def write_mnist(folder, spelling="-", zipped=True, every=20):
    """Writes a share of the embedded digits as IDX files, and returns them by split."""
    folder.mkdir(parents=True, exist_ok=True)
    written = {}
    for split, stem in (("train", "train"), ("test", "t10k")):
        images, labels = written[split] = [part[::every] for part in mnist.load(mnist.SAMPLE, split)]
        for name, content in ((f"images{spelling}idx3", idx(images[..., 0])), (f"labels{spelling}idx1", idx(labels))):
            path = folder / (f"{stem}-{name}-ubyte" + ".gz" * zipped)
            path.write_bytes(gzip.compress(content) if zipped else content)
    return written


def encoded(image, kind="JPEG", **settings):
    stream = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(stream, kind, **settings)
    return stream.getvalue()


def flat_colour(name, size=(60, 40)):
    return Image.new("RGB", size, COLOURS[name])


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def write_colours(root, name="{colour}/{number}.jpg", each=3):
    """train/ and val/ of images whose class is their colour."""
    for split in ("train", "val"):
        for colour in COLOURS:
            for number in range(each):
                put(root / split / name.format(colour=colour, number=number), encoded(flat_colour(colour)))
    return root


def write_records(path, rows):
    def feature(value):
        if isinstance(value, int):
            return tf.train.Feature(int64_list=tf.train.Int64List(value=[value]))
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))

    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in rows:
            features = tf.train.Features(feature={key: feature(value) for key, value in row.items()})
            writer.write(tf.train.Example(features=features).SerializeToString())
    return path
