"""MNIST from its four IDX files, gzipped or not, or from an .npz file."""
import gzip
import hashlib
import re
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Dict, List, NamedTuple, Tuple

import numpy as np
import tensorflow.compat.v1 as tf

from datasets.files import SAMPLES, BadInput, entries, locate
from datasets.order import Shard

SAMPLE = SAMPLES / "digits.npz"
SAMPLE_CREDIT = "5,000 of MNIST's digits (LeCun, Cortes and Burges; CC BY-SA 3.0), of which 1,000 are held out"
CLASSES = list("0123456789")
SIDE = 28

_IDX_NAME = re.compile(r"((?:train|t10k)-(?:images|labels))[-.]idx[13]-ubyte(\.gz)?")
_IDX_LIMIT_MB = 1024
_MAX_SHIFT = 1
_NPZ_WORDS = {"images": ("x", "images", "image", "data"), "labels": ("y", "labels", "label", "targets")}


class Digits(NamedTuple):
    images: np.ndarray  # uint8 [n, 28, 28, 1], light on dark
    labels: np.ndarray  # int32 [n]

    def fingerprint(self) -> str:
        return hashlib.sha256(self.images.tobytes() + self.labels.tobytes()).hexdigest()


def load(path: Path, split: str) -> Digits:
    """Returns the "train" or "test" digits at `path`: an .npz file, their folder, or a folder above it."""
    if path.is_file() and path.suffix.lower() == ".npz":
        return _read_npz(path, split)
    folder = locate(path, lambda folder: bool(_idx_files(folder) or _npz_files(folder)),
                    "MNIST's four IDX files or an .npz file")
    files, archives = _idx_files(folder), _npz_files(folder)
    stem = {"train": "train", "test": "t10k"}[split]
    images, labels = files.get(f"{stem}-images"), files.get(f"{stem}-labels")
    if images and labels and (len(files) == 4 or not archives):  # Both splits must come from one place.
        return _checked(_read_idx(images, "images", 3), _read_idx(labels, "labels", 1), f"{images} and {labels.name}")
    if len(archives) > 1:
        raise BadInput(f"{archives[0]} and {archives[1]} may both hold the digits. Name one of them.")
    if archives:
        return _read_npz(archives[0], split)
    missing = "labels-idx1" if images else "images-idx3"
    raise BadInput(f"{folder} lacks {stem}-{missing}-ubyte, gzipped or not. Put all four of MNIST's files there.")


def training_batches(digits: Digits, shard: Shard) -> tf.data.Dataset:
    """Endless (images, labels), each digit moved a little at random."""
    def fetch(indices: np.ndarray, draws: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
        framed = np.pad(digits.images[indices], [(0, 0), (_MAX_SHIFT,) * 2, (_MAX_SHIFT,) * 2, (0, 0)], "constant")
        corners = (draws[:, :2] * (2 * _MAX_SHIFT + 1)).astype(int).tolist()
        moved = [image[top:top + SIDE, left:left + SIDE] for image, (top, left) in zip(framed, corners)]
        return np.array(moved), digits.labels[indices]

    return tf.data.Dataset.from_generator(
        lambda: (fetch(*batch) for batch in shard.batches(len(digits.labels))), (tf.uint8, tf.int32),
        ([shard.batch_size, SIDE, SIDE, 1], [shard.batch_size])).prefetch(2)


def _idx_files(folder: Path) -> Dict[str, Path]:
    """Returns the files by content, such as "t10k-labels". An unpacked file wins over the .gz beside it."""
    files: Dict[str, Path] = {}
    for path in sorted(entries(folder), key=lambda path: path.suffix.lower() != ".gz"):
        match = _IDX_NAME.fullmatch(path.name.lower())
        if match:
            # Some Windows archivers unpack each file into a folder of its own name.
            inner = [path] if path.is_file() else [p for p in entries(path) if _IDX_NAME.fullmatch(p.name.lower())]
            files.update({match.group(1): file for file in inner})
    return files


def _npz_files(folder: Path) -> List[Path]:
    files = [path for path in entries(folder) if path.suffix.lower() == ".npz"]
    return [path for path in files if path.name.lower() == "mnist.npz"] or files


def _read_idx(path: Path, content: str, dimensions: int) -> np.ndarray:
    try:
        with open(path, "rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            data = stream.read(_IDX_LIMIT_MB * 2**20 + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"cannot read {path}: {error}. Copy the file again.") from None
    header = 4 + 4 * dimensions
    if len(data) > _IDX_LIMIT_MB * 2**20:
        raise BadInput(f"{path} is over the limit of {_IDX_LIMIT_MB} MB. Check that it is MNIST's file.")
    if len(data) < header or data[:4] != bytes([0, 0, 8, dimensions]):
        raise BadInput(f"{path} is not an IDX file of {content}. Check that the files were not swapped or damaged.")
    shape = struct.unpack(f">{dimensions}I", data[4:header])
    if len(data) - header != np.prod(np.array(shape, float)):
        raise BadInput(f"{path} is truncated or damaged: its header promises {shape[0]:,} {content}, which its "
                       f"{len(data):,} bytes do not match. Copy the file again.")
    return np.frombuffer(data, np.uint8, offset=header).reshape(shape)


def _read_npz(path: Path, split: str) -> Digits:
    try:
        with open(path, "rb") as file:
            arrays = np.load(file, allow_pickle=False)
            if isinstance(arrays, np.ndarray):
                raise ValueError("it holds a single array")
            images, labels = (_array_name(path, arrays.files, split, content) for content in _NPZ_WORDS)
            return _checked(arrays[images], arrays[labels], f"{images} and {labels} in {path}")
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise BadInput(f"cannot read {path} as an .npz file of digits: {error}. Copy or save it again.") from None


def _array_name(path: Path, names: List[str], split: str, content: str) -> str:
    """Returns the array's name, in a spelling such as x_train, trainX or train_images."""
    spellings = {name for word in _NPZ_WORDS[content] for name in (word + split, split + word)}
    found = [name for name in names if name.lower().replace("_", "") in spellings]
    if len(found) != 1:
        raise BadInput(f"cannot tell the {split} {content} among the arrays of {path}: {', '.join(names[:9])}. Save "
                       "them as x_train, y_train, x_test and y_test.")
    return found[0]


def _checked(images: np.ndarray, labels: np.ndarray, source: str) -> Digits:
    if tuple(side for side in images.shape[1:] if side != 1) not in ((SIDE, SIDE), (SIDE * SIDE,)) or not len(images):
        raise BadInput(f"{source}: the images have the shape {images.shape}. LeNet needs one or more of {SIDE}x{SIDE}.")
    if images.dtype.kind not in "buif" or not 0 <= images.min() <= images.max() <= 255:
        raise BadInput(f"{source}: the pixels are not numbers from 0 to 255 or from 0 to 1. Save them unnormalized.")
    if images.dtype != np.uint8 or images.max() == 1:
        images = np.rint(images * np.float32(255 if images.max() <= 1 else 1)).astype(np.uint8)
    if labels.shape == (len(images), len(CLASSES)) and (np.count_nonzero(labels, axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.size != len(images):
        raise BadInput(f"{source} hold {len(images):,} images but {labels.size:,} labels. Check that training and "
                       "test files were not swapped.")
    if not np.isin(labels, CLASSES if labels.dtype.kind == "U" else range(len(CLASSES))).all():
        raise BadInput(f"{source}: some labels are not digits from 0 to 9. Check that these are MNIST's files.")
    return Digits(images.reshape(-1, SIDE, SIDE, 1), labels.reshape(-1).astype(np.int32))
