"""Which folders and TFRecord files of a data set are for training, and which for testing."""
import re
from pathlib import Path
from typing import Dict, List, Tuple

from datasets.files import BadInput, entries
from datasets.records import is_record_file

TRAINING, VALIDATION = "train", "val"

# The spellings of each split. A later group counts only where there is no earlier one.
_SPELLINGS: Dict[str, List[Tuple[str, ...]]] = {
    TRAINING: [("train", "training")],
    VALIDATION: [("val", "valid", "validation"), ("test", "testing")],
}
_TEST_WORD = re.compile(r"(^|[^a-z]|train(ing)?(and)?)(e?val|test)")


def parts(folder: Path, split: str) -> List[Path]:
    """Returns the split's folder and record files that lie directly in `folder`."""
    for spellings in _SPELLINGS[split]:
        paths = [path for path in entries(folder) if path.name.lower().startswith(spellings)]
        folders = list({path.resolve(): path for path in paths
                        if path.name.lower() in spellings and not path.is_file()}.values())
        if len(folders) > 1:
            raise BadInput(f"{folders[0]} and {folders[1]} are the same split. Move one of them away.")
        found = folders + [path for path in paths if is_record_file(path.name) and belongs(path.name, split)]
        if found:
            return found
    return []


def belongs(record_file: str, split: str) -> bool:
    """Tells whether a record file may be in the split. One such as trainval.tfrecord is in neither."""
    name = Path(record_file).name.lower()
    return not _TEST_WORD.search(name) if split == TRAINING else "train" not in name
