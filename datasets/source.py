"""A set of encoded images that can be read in any order, and the account of those that could not be read."""
import hashlib
import os
from pathlib import Path
from typing import Callable, Dict, Optional, Sequence, Tuple

import numpy as np
from absl import logging

from datasets import formats
from datasets.files import BadInput, files_under
from datasets.formats import Unreadable

_FILE_LIMIT_MB = 256
_UNREADABLE_SHARE = 0.01
_SAMPLED = 200  # How many images are read to check a set, and to recognize it.


class Source:
    """Samples by index. Each is an image, and may have a label or a second image."""

    def __init__(self, name: Callable[[int], str], read: Callable[[int], Tuple[bytes, bytes]], lengths: Sequence[int],
                 labels: Optional[Sequence[int]] = None) -> None:
        """`read` returns the image and its second image, or b"" for none. It raises Unreadable or OSError."""
        self.name = name
        self.read = read
        self.size = len(lengths)
        self.lengths = np.asarray(lengths, "<i8")  # In bytes.
        self.labels = np.zeros(self.size, "<i4") if labels is None else np.asarray(labels, "<i4")
        self.skipped: Dict[str, str] = {}  # The reasons, by name.

    def fingerprint(self) -> str:
        """Returns a digest of every length and label, and of the content of a sample. Names and places do not count."""
        digest = hashlib.sha256(self.lengths.tobytes() + self.labels.tobytes())
        for index in self._shuffled()[:_SAMPLED]:
            try:
                digest.update(b"".join(self.read(index)))
            except (Unreadable, OSError):
                continue
        return digest.hexdigest()

    def skip(self, index: int) -> None:
        """Notes that a sample could not be decoded."""
        name = self.name(index)
        if name not in self.skipped:
            self.skipped[name] = self._fault(index) or "TensorFlow cannot decode it"
            logging.warning("Skipped %s: %s.", name, self.skipped[name])

    def check_skipped(self) -> None:
        """Raises BadInput if too many samples have been skipped so far."""
        if len(self.skipped) > _UNREADABLE_SHARE * self.size:
            name, reason = next(iter(self.skipped.copy().items()))  # The pipeline's threads may be adding more.
            raise BadInput(f"more than {_UNREADABLE_SHARE:.0%} of {self.size:,} images cannot be used, such as {name} "
                           f"({reason}). Replace or remove those that the log names as skipped.")

    def checked(self, classes: Sequence[str] = ()) -> "Source":
        """Returns the source once a sample of it has been decoded, so that bad data is refused before training."""
        for label, name in enumerate(classes):
            members = np.flatnonzero(self.labels == label).tolist()
            if members and all(map(self._fault, members)):
                raise BadInput(f"no image of the class {name!r} can be read, such as {self.name(members[0])} "
                               f"({self._fault(members[0])}). Replace them, or remove the class.")
        for tried, index in enumerate(self._shuffled()):
            if tried >= _SAMPLED and (len(self.skipped) <= _UNREADABLE_SHARE * tried
                                      or len(self.skipped) > _UNREADABLE_SHARE * self.size):
                break
            if self._fault(index):
                self.skip(index)
        self.check_skipped()
        return self

    def _fault(self, index: int) -> Optional[str]:
        try:
            image, second = self.read(index)
            for encoded in (image, second) if second else (image,):
                formats.as_bmp(encoded)
        except (Unreadable, OSError) as error:
            return str(error)
        return None

    def _shuffled(self) -> np.ndarray:
        return np.random.RandomState(0).permutation(self.size)


def read_file(name: str) -> bytes:
    with open(name, "rb") as file:
        if os.fstat(file.fileno()).st_size > _FILE_LIMIT_MB * 2**20:
            raise Unreadable(f"it is over the limit of {_FILE_LIMIT_MB} MB")
        return file.read()


def from_files(names: Sequence[str]) -> Source:
    return Source(names.__getitem__, lambda index: (read_file(names[index]), b""), list(map(os.path.getsize, names)))


def under(path: Path) -> Source:
    """Returns the image at `path`, or those in that folder at any depth."""
    names = list(filter(formats.is_image, files_under(path)))
    if not names:
        raise BadInput(f"found no images at {path}. Name an image file, or a folder of them.")
    return from_files(names)
