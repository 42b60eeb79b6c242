"""Saving checkpoints, so that neither a kill nor a NaN costs the previous one."""
import contextlib
import itertools
import os
import re
import sys
from pathlib import Path
from typing import Any, Dict, Iterator, Optional

import tensorflow.compat.v1 as tf

from datasets.files import BadInput
from models.common import checkpoints
from models.common.storing import write_json

if sys.platform != "win32":
    import fcntl

_DRAFT = ".draft"
_OURS = re.compile(r"model\.ckpt-(\d+-)?\d+")
_KEPT = 3


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keeps a run on another card out of the folder, where each would delete the other's checkpoints."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BadInput(f"another run is at work in {folder}. Wait for it, or name another "
                               "--output_path.") from None
            except OSError:
                pass  # Some shared file systems have no locks.
        yield


class Writer:
    """Saves in two moves: a draft is written, and gets its name and its place in the list once it has proved good.

    It deletes only drafts, and the oldest of the listed checkpoints. Whatever else lies in the folder stays.
    """

    def __init__(self, folder: Path, settings: Dict[str, Any]) -> None:
        self._folder = folder
        self._settings = settings
        self._draft_step: Optional[int] = None

    def draft(self, session: tf.Session, saver: tf.train.Saver, step: int) -> None:
        self.discard()
        saver.save(session, str(self._folder / _DRAFT), write_meta_graph=False, write_state=False)
        self._draft_step = step

    def accept(self) -> bool:
        """Lists the draft, if there is one. Returns False if its weights are not finite."""
        if self._draft_step is None:
            return True
        if not checkpoints.is_sound(self._folder / _DRAFT):
            return False
        # A listed checkpoint from this step on is damaged or still being copied. It leaves the list, but stays.
        before = [old for old in checkpoints.listed(self._folder) if checkpoints.step_in(old) < self._draft_step]
        name = self._free_name(self._draft_step)
        write_json(self._folder / checkpoints.SETTINGS_FILE, self._settings)
        for part in sorted(self._folder.glob(f"{_DRAFT}.*")):  # The index comes last.
            part.rename(self._folder / (name + part.suffix))
        kept = [*before, name][-_KEPT:]
        # Bare names keep the folder movable. TensorFlow stores them as given if the folder's path is absolute.
        tf.train.update_checkpoint_state(str(self._folder.absolute()), name, kept)
        for old in filter(_OURS.fullmatch, set(before) - set(kept)):
            self._delete(f"{old}.index", f"{old}.data-?????-of-?????")
        self._draft_step = None
        return True

    def discard(self) -> None:
        """Deletes the draft, or what a kill left of one."""
        self._draft_step = None
        self._delete(f"{_DRAFT}.*")

    def _free_name(self, step: int) -> str:
        names = itertools.chain([f"model.ckpt-{step}"], (f"model.ckpt-{take}-{step}" for take in itertools.count(2)))
        return next(name for name in names if not any(self._folder.glob(f"{name}.*")))

    def _delete(self, *patterns: str) -> None:
        for pattern in patterns:
            for path in self._folder.glob(pattern):
                path.unlink()
