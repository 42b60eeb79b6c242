"""Opening a dump. `tf-ascend compare --help` describes the format."""
import contextlib
import functools
import json
import os
from typing import Any, Iterator
from urllib.parse import unquote

import h5py

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import PathLike
from tf_ascend.precision import legacy
from tf_ascend.precision.model import FORMAT, FORMAT_VERSION, Dump, Op, Step, Tensor, reading

_INDEX_LIMIT_MB = 256


@contextlib.contextmanager
def open_dump(path: PathLike) -> Iterator[Dump]:
    """The dump at `path`, in our format or the layout of `torch.utils.dumper`."""
    name = os.fspath(path)
    if not os.path.isfile(name):
        raise UserError(f"there is no file {name}. Give the .h5 file that a dumper wrote.")
    if not os.access(name, os.R_OK):
        raise UserError(f"cannot read {name}. Check its permissions.")
    with reading(name):
        if not h5py.is_hdf5(name):
            raise UserError(f"{name} is not an HDF5 file. Give the .h5 file that a dumper wrote.")
        file = h5py.File(name, "r")
    with file:
        with reading(name):
            dump = _read(file, name) if _text(file.attrs.get("format")) == FORMAT else legacy.read(file, name)
        if not any(step.ops for step in dump.steps.values()):
            raise UserError(f"{name} is an HDF5 file, but not a dump: it records no op. Give the file a dumper wrote.")
        yield dump


def _text(attribute: Any) -> str:
    return attribute.decode("utf-8", "replace") if isinstance(attribute, bytes) else str(attribute)


def _read(file: h5py.File, path: str) -> Dump:
    version = int(file.attrs["format_version"])
    if version > FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                        "Upgrade tf_ascend.")
    steps = {number: _read_step(file, number) for number in sorted(map(int, file["steps"]))}
    return Dump(path, _text(file.attrs["framework"]), steps)


def _read_step(file: h5py.File, number: int) -> Step:
    group = file[f"steps/{number}"]
    if group["index"].size > _INDEX_LIMIT_MB * 2**20:
        raise UserError(f"the index of step {number} in {file.filename} is over the limit of {_INDEX_LIMIT_MB} MB. "
                        "Dump fewer ops in one block.")
    index = json.loads(group["index"][()].tobytes())
    ops = [
        Op(str(op["name"]), str(op["type"]), str(op["kind"]), list(map(str, op["inputs"])),
           list(map(str, op["outputs"])), bool(op["backward"]), bool(op["replayed"]),
           {name: float(value) for name, value in op["scalars"].items()}, str(op["signature"]))
        for op in index["ops"]
    ]
    tensors = {
        unquote(key): functools.partial(Tensor, file, f"steps/{number}/tensors/{key}") for key in group["tensors"]
    }
    return Step(number, str(index["backend"]), ops, tensors, dict(index["skipped"]), dict(index["stands_for"]))
