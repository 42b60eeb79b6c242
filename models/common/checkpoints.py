"""Finding and reading checkpoints, with the settings that they were made with. Nothing here writes."""
import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Optional

import numpy as np
import tensorflow.compat.v1 as tf
from absl import logging

from datasets.files import BadInput
from models.common import history

SETTINGS_FILE = "model.json"
FOLDER = "ckpt"


class Checkpoint(NamedTuple):
    prefix: Path
    step: int
    settings: Dict[str, Any]
    history: List[history.Stretch]

    def check_fits(self, settings: Dict[str, Any]) -> None:
        for name, value in settings.items():
            theirs = self.settings.get(name)
            if theirs != value:
                raise BadInput(f"the checkpoint in {self.prefix.parent} has {name} {_brief(theirs)}, but this run has "
                               f"{_brief(value)}. Use the same, or name another --output_path or --ckpt_path.")

    def digest(self) -> str:
        """Identifies the weights wherever they lie: the index holds a checksum of each."""
        return hashlib.sha256(Path(f"{self.prefix}.index").read_bytes()).hexdigest()


def folder_in(output: Path, own: str) -> Path:
    """Returns the checkpoint folder of the run in `output`, whichever card began it. A new run gets the card's own."""
    folders = [output / own / FOLDER]
    if not _candidates(folders[0]):
        folders = [path for path in sorted(output.glob(f"[0-9]*/{FOLDER}"))
                   if path.parent.name.isdecimal() and _candidates(path)] or folders
    if len(folders) > 1:
        raise _two_runs(folders)
    return folders[0]


def newest(folder: Path) -> Optional[Checkpoint]:
    """Returns the last sound checkpoint in the folder, or None if no run has saved there."""
    names = _candidates(folder)
    for name in names:
        if is_sound(folder / name):
            if name != names[0]:
                logging.warning("%s is damaged or not yet complete. Going back to %s.", folder / names[0], name)
            return _described(folder / name)
    if names:
        raise BadInput(f"the checkpoints in {folder} are missing or damaged. Copy them again, or move the folder away.")
    return None


def named(path: Path) -> Checkpoint:
    """Returns the checkpoint that a user means by an output folder, a folder in it, a prefix, or one of its files."""
    if path.is_dir():
        folders = list(filter(_candidates, (path, path / FOLDER)))[:1] or list(
            filter(_candidates, sorted(path.glob(f"*/{FOLDER}"))))
        if len(folders) > 1:
            raise _two_runs(folders)
        found = newest(folders[0]) if folders else None
    else:
        prefix = path.with_name(re.sub(r"\.(index|data-\d+-of-\d+)$", "", path.name))
        found = _described(prefix) if is_sound(prefix) else None
    if not found:
        raise BadInput(f"found no usable checkpoint at {path}. Name a training run's output folder in --ckpt_path.")
    return found


def check_path(path: Path) -> None:
    if re.search(r"[*?\[]", str(path.absolute())):
        raise BadInput(f"TensorFlow takes *, ? and [ for wildcards, so it cannot load checkpoints in {path.absolute()}."
                       " Choose another path.")
    if os.fsencode(path.absolute()) != str(path.absolute()).encode("utf-8", "replace"):
        raise BadInput(f"TensorFlow cannot open {path.absolute()}, whose name is not stored as UTF-8. Choose another "
                       "path.")


def listed(folder: Path) -> List[str]:
    """Returns the names in the folder's `checkpoint` file, oldest first."""
    try:
        state = tf.train.get_checkpoint_state(str(folder))
    except ValueError:  # The file is empty, or not text.
        return []
    if not state:
        return []
    *earlier, last = (Path(path).name for path in (*state.all_model_checkpoint_paths, state.model_checkpoint_path))
    return [name for name in earlier if name != last] + [last]


def is_sound(prefix: Path) -> bool:
    """Tells whether every tensor can be read, and is finite."""
    try:
        reader = tf.train.NewCheckpointReader(str(prefix))
        tensors = (np.asarray(reader.get_tensor(name)) for name in reader.get_variable_to_shape_map())
        return all(tensor.dtype.kind != "f" or np.isfinite(tensor).all() for tensor in tensors)
    except (tf.errors.OpError, RuntimeError, IndexError):  # TensorFlow 2 raises the last two for a short file.
        return False


def step_in(name: str) -> int:
    """Returns the step that ends a checkpoint's name, or -1."""
    number = name.rpartition("-")[2]
    return int(number) if number.isdecimal() else -1


def _candidates(folder: Path) -> List[str]:
    """Returns the names to try, best first. The small list file is easily lost in a copy, so the rest count too."""
    names = listed(folder)[::-1]
    others = {path.stem for path in folder.glob("[!.]*.index")} - set(names)
    return names + sorted(others, key=lambda name: (step_in(name), name), reverse=True)


def _two_runs(folders: List[Path]) -> BadInput:
    return BadInput(f"{folders[0]} and {folders[1]} hold different runs. Name one of them in --ckpt_path, with a new "
                    "--output_path; or resume one on its own card.")


def _described(prefix: Path) -> Checkpoint:
    path = prefix.with_name(SETTINGS_FILE)
    try:
        settings = json.loads(path.read_bytes())
        if settings["format_version"] != 1:
            raise ValueError("it was written by a newer release")
        step = int(tf.train.NewCheckpointReader(str(prefix)).get_tensor("global_step"))
        stretches = history.until(settings.get("history", []), step)
    except (OSError, ValueError, KeyError, TypeError, tf.errors.NotFoundError) as error:
        raise BadInput(f"cannot read the checkpoint's settings in {path}: {error}. Copy the whole folder of a "
                       "checkpoint that `tf-ascend train` wrote.") from None
    prefix = prefix.absolute()
    return Checkpoint(prefix, step, settings, stretches or history.from_summaries(prefix.parent.parent, step))


def _brief(value: Any) -> str:
    if isinstance(value, list) and len(value) > 12:
        return f"{value[:6]} and {len(value) - 6} more"
    return str(value)
