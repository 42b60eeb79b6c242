"""Writing a dump, so that neither a crash nor a full disk harms the steps that are already in it."""
import contextlib
import errno
import json
import os
import shutil
from pathlib import Path
from typing import Dict, Iterator, List
from urllib.parse import quote

import h5py
import numpy as np

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import replacing
from tf_ascend.precision.model import FORMAT, FORMAT_VERSION, HEX, OVER_LIMIT, Op

_METADATA_ROOM = 2**16
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class StepWriter:
    """Takes the tensors of one step. Its user fills in the rest of the attributes, which `model.Step` explains."""

    def __init__(self, file: h5py.File, limit: float) -> None:
        self.backend = "unknown"
        self.ops: List[Op] = []
        self.skipped: Dict[str, str] = {}
        self.stands_for: Dict[str, str] = {}
        self.full = False
        self._file, self._limit = file, limit
        self._descriptor = file.id.get_vfd_handle()
        self._reserve(0)
        self._group = file.create_group(None)  # Nothing in the file points to it until it is whole.
        self._tensors = self._group.create_group("tensors")

    def add(self, name: str, values: np.ndarray) -> None:
        is_text = values.dtype == object
        if is_text:
            texts = [(text.encode() if isinstance(text, str) else bytes(text)).hex() for text in values.flat]
            values = np.array(texts, "S").reshape(values.shape)
        self.full = self.full or self._file.id.get_filesize() + values.nbytes > self._limit
        if self.full:
            self.skipped[name] = OVER_LIMIT
        else:
            self._reserve(values.nbytes)
            dataset = self._tensors.create_dataset(quote(name, safe=":#() "), data=values)
            if is_text:
                dataset.attrs["encoding"] = np.bytes_(HEX)

    def finish(self, number: int) -> None:
        index = json.dumps({
            "backend": self.backend, "ops": [op._asdict() for op in self.ops], "skipped": self.skipped,
            "stands_for": self.stands_for,
        }).encode("ascii")
        self._reserve(len(index))
        self._group.create_dataset("index", data=np.frombuffer(index, np.uint8))
        self._file.flush()
        self._file[f"steps/{number}"] = self._group
        self._file.flush()

    def _reserve(self, size: int) -> None:
        """Fails before HDF5 would: after a failed write it cannot close the file, and may crash the process."""
        start = self._file.id.get_filesize()
        size += _METADATA_ROOM + start // 1024  # The table of names doubles now and then.
        try:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(self._descriptor, start, size)
            elif shutil.disk_usage(os.path.dirname(self._file.filename)).free < size:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            if error.errno in _NO_ROOM:  # Other errors only say that this file system cannot reserve.
                raise _NoRoom(error.strerror) from None


class _NoRoom(UserError):
    pass


@contextlib.contextmanager
def writing_step(path: Path, framework: str, number: int, *, append: bool, limit: float) -> Iterator[StepWriter]:
    """Adds step `number` to the dump if the block succeeds. Without `append`, it then replaces any older file."""
    try:
        with contextlib.ExitStack() as stack:
            target = path if append else stack.enter_context(replacing(path))
            if not append:
                _create(target, framework)
            file = h5py.File(str(target), "r+")
            try:
                writer = StepWriter(file, limit)
                yield writer
                writer.finish(number)
            finally:
                end = file.id.get_filesize()
                file.close()
                os.truncate(target, min(end, target.stat().st_size))  # Gives back the room that was not used.
    except _NoRoom as error:
        raise UserError(f"cannot write step {number} to {path}: {error}. What was written before is kept. "
                        "Free some disk space, or dump less with include, exclude or max_mb.") from None


def _create(path: Path, framework: str) -> None:
    """An empty dump, built in memory so that a failure to write it is an ordinary error."""
    with h5py.File(str(path), "w", driver="core", backing_store=False) as file:
        file.attrs.update(format=np.bytes_(FORMAT), format_version=FORMAT_VERSION, framework=np.bytes_(framework))
        file.create_group("steps")
        file.flush()
        image = file.id.get_file_image()
    try:
        path.write_bytes(image)
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise _NoRoom(error.strerror) from None
        raise
