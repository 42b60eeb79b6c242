"""TFRecord files read by position, so that they shuffle and shard exactly as folders do, with no buffer."""
import array
import bisect
import os
import re
from typing import Any, Dict, List, Optional, Sequence, Set, Tuple

import tensorflow.compat.v1 as tf
from absl import logging
from google.protobuf.message import DecodeError  # type: ignore[import]

from datasets.files import BadInput
from datasets.formats import Unreadable

_NAME = re.compile(r".*(-\d+-of-\d+|\.(tf_?)?records?)", re.IGNORECASE)
_SHARD = re.compile(r"(.*)-(\d+)-of-(\d+)(\.\w+)?")
_HEAD, _TAIL = 12, 4  # The bytes around a record: its length and two checksums.


def is_record_file(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


class Records:
    """The tf.train.Example records of uncompressed files.

    TensorFlow's reader goes through each file once and checks every checksum. Only an index stays in memory.
    """

    def __init__(self, files: Sequence[str], label_key: Optional[str] = None) -> None:
        self.lengths = array.array("q")
        self.labels: List[Any] = []  # Each record's value of `label_key`, or None.
        self._files = files
        self._firsts: List[int] = []
        self._offsets = array.array("q")
        _warn_of_missing_shards(files)
        logging.info("Checking the TFRecord files from %s on: %d.", files[0], len(files))
        for name in files:
            self._firsts.append(len(self._offsets))
            self._index(name, label_key)
        if not self._offsets:
            raise BadInput(f"{files[0]} holds no records. Write the file again.")

    def name(self, index: int) -> str:
        number = self._file_of(index)
        return f"{self._files[number]}, record {index - self._firsts[number] + 1}"

    def images(self, index: int, key: str, second_key: Optional[str] = None) -> Tuple[bytes, bytes]:
        """Returns one or two encoded images of a record, as a Source reads them."""
        with open(self._files[self._file_of(index)], "rb", buffering=0) as file:
            file.seek(self._offsets[index])
            values = _first_values(file.read(self.lengths[index]), *filter(None, (key, second_key)))
        for name, value in zip((key, second_key), values):
            if not value or not isinstance(value, bytes):
                raise Unreadable(f"it lacks {name}")
        return values[0], values[1] if second_key else b""

    def _file_of(self, index: int) -> int:
        return bisect.bisect_right(self._firsts, index) - 1

    def _index(self, name: str, label_key: Optional[str]) -> None:
        offset = 0
        try:
            for record in tf.io.tf_record_iterator(os.fsencode(name)):
                self._offsets.append(offset + _HEAD)
                self.lengths.append(len(record))
                if label_key:
                    self.labels += _first_values(record, label_key)
                offset += _HEAD + len(record) + _TAIL
        except tf.errors.OpError:
            pass  # The offset tells where it stopped.
        if offset != os.path.getsize(name):
            raise BadInput(f"{self.name(len(self._offsets))}, cannot be read or fails its checksum. The file is "
                           "damaged, truncated, compressed or no TFRecord file. Copy or unpack it again.")


def _first_values(record: bytes, *keys: str) -> List[Any]:
    """Returns the first value of each feature, or None where there is none."""
    try:
        features = tf.train.Example.FromString(record).features.feature
    except DecodeError:
        return [None] * len(keys)
    return [next(iter(features[key].bytes_list.value or features[key].int64_list.value), None) for key in keys]


def _warn_of_missing_shards(files: Sequence[str]) -> None:
    """Only warns, since people do try a model on a few shards."""
    shards: Dict[Tuple[str, int], Set[str]] = {}
    for match in filter(None, map(_SHARD.fullmatch, files)):
        shards.setdefault((match[1], int(match[3])), set()).add(match[2])
    for (stem, count), found in shards.items():
        if len(found) < count:
            logging.warning("Only %d of the %d shards of %s are there.", len(found), count, stem)
