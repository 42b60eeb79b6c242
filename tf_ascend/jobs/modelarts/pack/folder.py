"""Writes a code folder within the platform's limits. It replaces and deletes only what it wrote."""
import collections
import contextlib
import hashlib
import json
import os
import shutil
from pathlib import Path, PurePosixPath
from typing import Counter, Dict, List, Mapping, NamedTuple, Union

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import read_bytes, replacing, walk, write_json

BOOT_FILE = "train_npu.py"
FIRST_LINE = '"""The boot file of this ModelArts job, written by `tf-ascend modelarts pack`."""\n'
MANIFEST = "packed.json"  # The SHA-256 of each file as `pack` wrote it.
MAX_BYTES, MAX_ENTRIES, MAX_LEVELS = 5 * 10**9, 1000, 32
ADVISED_BYTES = 50 * 10**6
_MAKE_ROOM = "Move data and checkpoints out of the project, or name their folders with --data-dir and --output-dir."

Content = Union[Path, bytes]


class Written(NamedTuple):
    sizes: Dict[str, int]  # Of every file in the folder.
    kept: List[str]  # Files that the user added or edited there.
    removed: List[str]  # Files that an earlier call wrote, and that the project no longer has.


def is_code_folder(folder: Path) -> bool:
    if not os.path.isfile(folder / BOOT_FILE):
        return False
    with open(folder / BOOT_FILE, "rb") as file:
        return FIRST_LINE.strip().encode() in file.read(2**12)


def check_limits(sizes: Mapping[str, int]) -> None:
    """Raises UserError if the platform would refuse a code folder with files of these names and sizes."""
    if sum(sizes.values()) > MAX_BYTES:
        raise UserError(f"the code folder would hold {sum(sizes.values()) / 1e9:,.2f} GB, over the platform's limit of "
                        f"5 GB; its largest file is {max(sizes, key=sizes.__getitem__)}. {_MAKE_ROOM}")
    folders = {str(folder) for name in sizes for folder in PurePosixPath(name).parents} - {"."}
    if len(sizes) + len(folders) > MAX_ENTRIES:
        counts: Counter[str] = collections.Counter(name.rpartition("/")[0] for name in sizes)
        raise UserError(f"the code folder would hold {len(sizes) + len(folders):,} files and folders, over the "
                        f"platform's limit of {MAX_ENTRIES:,}; the fullest folder is "
                        f"{counts.most_common(1)[0][0] or 'the top one'}. {_MAKE_ROOM}")
    for name in sizes:
        if name.count("/") >= MAX_LEVELS:
            raise UserError(f"{name} lies deeper than the platform's limit of {MAX_LEVELS} levels. Move it up.")


def write_folder(out: Path, files: Mapping[str, Content]) -> Written:
    """Brings `out` up to date. If that would undo an edit made there, it raises before it changes anything."""
    recorded = _read_manifest(out)
    present = {entry.name: Path(entry.path) for entry in walk(out, follow_outside=True).files
               if entry.name != MANIFEST} if out.exists() else {}
    wanted = {name: digest_of(content) for name, content in files.items()}
    found = {name: digest_of(path) for name, path in present.items() if name in wanted or name in recorded}

    def is_linked(name: str) -> bool:
        return Path(os.path.realpath(out / name)) != out / name

    ours = {name for name, digest in found.items() if digest == recorded.get(name) and not is_linked(name)}
    kept = sorted(name for name in present.keys() - ours if name not in wanted or found[name] != wanted[name])
    changed = [name for name in files if wanted[name] != found.get(name)
               and not (name in kept and wanted[name] == recorded.get(name))]
    clashes = [name for name in changed if name in kept or is_linked(name)]
    if clashes:
        raise UserError(f"packing again would undo your changes to {', '.join(clashes)} in {out}. Carry them over to "
                        "the project and delete those files there, or name a new folder.")
    removed = sorted(ours - files.keys())
    final: Dict[str, Content] = {**files, **{name: present[name] for name in kept}}
    sizes = {name: len(item) if isinstance(item, bytes) else item.stat().st_size for name, item in final.items()}
    check_limits({**sizes, MANIFEST: 0})

    out.mkdir(parents=True, exist_ok=True)
    _write_manifest(out, recorded)  # So that an interrupted first call can be repeated.
    for name in removed:
        (out / name).unlink()
        with contextlib.suppress(OSError):
            os.removedirs((out / name).parent)  # Only while they are empty.
    for name in changed:
        _write_file(out / name, files[name])
    _write_manifest(out, wanted)
    return Written({**sizes, MANIFEST: (out / MANIFEST).stat().st_size}, kept, removed)


def packed_digests(folder: Path) -> Dict[str, str]:
    """Returns the digest of each file as `pack` wrote it. A folder that was made by hand has none."""
    return _read_manifest(folder) if (folder / MANIFEST).exists() else {}


def digest_of(content: Content) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    digest = hashlib.sha256()
    with open(content, "rb") as file:
        for chunk in iter(lambda: file.read(2**20), b""):
            digest.update(chunk)
    return digest.hexdigest()


def _write_file(path: Path, content: Content) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        if isinstance(content, bytes):
            temporary.write_bytes(content)
        else:
            shutil.copy(content, temporary)


def _read_manifest(out: Path) -> Dict[str, str]:
    if not (out.exists() and any(out.iterdir())):
        return {}
    try:
        return dict(json.loads(read_bytes(out / MANIFEST, limit_mb=16))["sha256"])
    except (UserError, ValueError, LookupError, TypeError):
        raise UserError(f"{out} is not empty, and has no {MANIFEST} that says which files `pack` wrote. "
                        "Name a new folder.") from None


def _write_manifest(out: Path, digests: Mapping[str, str]) -> None:
    write_json(out / MANIFEST, {"format_version": 1, "sha256": digests})
