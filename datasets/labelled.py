"""Labelled images for classification: a folder per class, flat files that are named by class, or TFRecords."""
import os
import re
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

from absl import logging

from datasets import mnist, splits
from datasets.files import BadInput, entries, files_under, without_test_files
from datasets.formats import Unreadable, is_image
from datasets.images import encode_png
from datasets.records import Records, is_record_file
from datasets.source import Source, from_files
from datasets.splits import TRAINING

# How a flat file's name gives its class. The form that fits the most files is used; in a tie, the first.
_NAME_FORMS = [re.compile(form) for form in (
    r"\d+_(.+)",  # 12_golden_retriever
    r"(.+?)(?:[-_. ]\d+| ?\(\d+\))",  # golden_retriever_12, cat.12, cat (12)
    r".+?_\d+_(.+)",  # ILSVRC2012_val_00000012_n02099601
    r"[^_]*\d[^_]*_(.+)",  # a9f3_cat
)]


class Split(NamedTuple):
    """Images with the names of their classes, before those are given numbers."""

    where: Path
    classes: List[str]  # Sorted, so that every process numbers them alike.
    images: Source
    class_of: Sequence[Optional[str]]

    def has_just(self, classes: Sequence[str]) -> bool:
        """Tells whether these are the split's classes, in any order."""
        return len(classes) == len(self.classes) and set(self.classes) <= set(_numbers(classes))

    def numbered(self, classes: Sequence[str]) -> Source:
        """Returns the images, labelled with their class's place among the `classes` of training."""
        numbers = _numbers(classes)
        strangers = [name for name in self.classes if name not in numbers]
        if strangers:
            raise BadInput(f"{self.where} has the class {strangers[0]!r}, which training lacks. Remove or rename it, "
                           "or add training images of it.")
        labels = [-1 if name is None else numbers[name] for name in self.class_of]

        def read(index: int) -> Tuple[bytes, bytes]:
            if labels[index] < 0:
                raise Unreadable("it has no class")
            return self.images.read(index)

        return Source(self.images.name, read, self.images.lengths, labels)


def load(data_path: Path, split: str) -> Split:
    """Returns the TRAINING or VALIDATION split, in `data_path` or a folder below. No file is in both."""
    root = splits.root_of(data_path)
    parts = splits.parts(root, split)
    if not parts:
        raise BadInput(f"{root} lacks {split}/ or {split}* TFRecords. Put that part of the data there.")
    files = _files(parts, split)
    if split == TRAINING:
        files = without_test_files(files, [name for part in splits.held_out(root) for name in files_under(part)])
    return _from_records(root, files) if files and is_record_file(files[0]) else _from_folder(parts[0], files)


def from_digits(digits: mnist.Digits) -> Split:
    files = list(encode_png(digits.images))
    source = Source("digit {}".format, lambda index: (files[index], b""), list(map(len, files)))
    return Split(mnist.SAMPLE, mnist.CLASSES, source, list(map(str, digits.labels)))


def _numbers(classes: Sequence[str]) -> Dict[str, int]:
    """Numbers the classes. A checkpoint of release 0.1.0 holds a folder's GBK name as Chinese, so that counts too."""
    in_gbk = {os.fsdecode(name.encode("gb18030", "ignore")): number for number, name in enumerate(classes)
              if name.isprintable()}
    return {**in_gbk, **{name: number for number, name in enumerate(classes)}}


def _files(parts: Sequence[Path], split: str) -> List[str]:
    """Returns the record files of the parts if they have any, else their images."""
    files = [name for part in parts for name in files_under(part)]
    records = []
    for name in filter(is_record_file, files):
        if splits.belongs(name, split):
            records.append(name)
        else:
            logging.warning("Left out: %s is named for another split.", name)
    return records or list(filter(is_image, files))


def _from_folder(folder: Path, files: List[str]) -> Split:
    tops = (name[len(os.path.join(folder, "")):].partition(os.sep) for name in files)
    class_of: List[Optional[str]] = [top if slash else None for top, slash, _ in tops]
    if any(class_of):
        filled = set(class_of)
        for path in entries(folder):
            if path.is_dir() and path.name not in filled and path.resolve() not in _with_parents(folder):
                raise BadInput(f"the class folder {path} holds no images of its own. Fill or remove it.")
    else:
        class_of = _classes_by_name(folder, [Path(name).stem for name in files])
    if not any(class_of):
        raise BadInput(f"{folder} holds no labelled images. Give it a folder per class, or name the files "
                       "<number>_<class>.jpg.")
    return Split(folder, sorted(set(filter(None, class_of))), from_files(files), class_of)


def _with_parents(folder: Path) -> List[Path]:
    """Returns the places to which a link in the folder is a cycle, and so no class."""
    return [folder.resolve(), *folder.resolve().parents]


def _classes_by_name(folder: Path, stems: List[str]) -> List[Optional[str]]:
    readings = [[match[1] if match else None for match in map(form.fullmatch, stems)] for form in _NAME_FORMS]
    best = min(readings, key=lambda reading: reading.count(None))
    number_first, class_first = readings[:2]
    if best is number_first and None not in class_first and len(set(class_first)) < len(set(best)):
        raise BadInput(f"cannot tell whether the class of {folder / stems[0]} is {best[0]!r} or {class_first[0]!r}. "
                       "Give the images a folder per class.")
    return best


def _from_records(where: Path, files: List[str]) -> Split:
    records = Records(files, "image/class/label")
    names = {label: str(label) for label in set(records.labels) - {None}}
    if not names:
        raise BadInput(f"{records.name(0)} lacks image/encoded or image/class/label. Use ImageNet-style records.")
    source = Source(records.name, lambda index: records.images(index, "image/encoded"), records.lengths)
    return Split(where, sorted(names.values(), key=lambda name: (len(name), name)), source,
                 list(map(names.get, records.labels)))
