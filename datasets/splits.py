"""Which folders and TFRecord files of a data set are for training, and which for testing."""
import re
from pathlib import Path
from typing import Dict, List, Tuple

from datasets.files import BadInput, entries, locate
from datasets.records import is_record_file

TRAINING, VALIDATION = "train", "val"

# The spellings of each split. A later group counts only where there is no earlier one.
_SPELLINGS: Dict[str, List[Tuple[str, ...]]] = {
    TRAINING: [("train", "training")],
    VALIDATION: [("val", "valid", "validation"), ("test", "testing")],
}
_TEST_WORD = re.compile(r"(^|[^a-z]|train(ing)?(and)?)(e?val|test)")


def root_of(data_path: Path) -> Path:
    """Returns the folder that holds the splits: `data_path` or one below."""
    return locate(data_path, lambda folder: bool(parts(folder, TRAINING) or parts(folder, VALIDATION)),
                  "train/ with val/ or test/, or TFRecords named so")


def parts(folder: Path, split: str) -> List[Path]:
    """Returns the split's folder and record files that lie directly in `folder`."""
    return next(filter(None, (_spelt(folder, split, spellings) for spellings in _SPELLINGS[split])), [])


def held_out(folder: Path) -> List[Path]:
    """Returns every part that is not for training: test/ too, where val/ is scored."""
    return [part for spellings in _SPELLINGS[VALIDATION] for part in _spelt(folder, VALIDATION, spellings)]


def belongs(record_file: str, split: str) -> bool:
    """Tells whether a record file may be in the split. One such as trainval.tfrecord is in neither."""
    name = Path(record_file).name.lower()
    return not _TEST_WORD.search(name) if split == TRAINING else "train" not in name


def _spelt(folder: Path, split: str, spellings: Tuple[str, ...]) -> List[Path]:
    paths = [path for path in entries(folder) if path.name.lower().startswith(spellings)]
    named = [path for path in paths if path.name.lower() in spellings and not path.is_file()]
    folders = list({path.resolve(): path for path in named}.values())
    if len(folders) > 1:
        raise BadInput(f"{folders[0]} and {folders[1]} are the same split. Move one of them away.")
    # Unpacking train.zip into a folder of its name gives train/train/.
    folders = [path / path.name if path.is_dir() and entries(path) == [path / path.name] else path for path in folders]
    return folders + [path for path in paths if is_record_file(path.name) and belongs(path.name, split)]
