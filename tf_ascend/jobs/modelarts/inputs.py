"""A job's data, made ready once per node."""
import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Dict, Iterator, List, Set

from tf_ascend import storage
from tf_ascend.base.errors import UserError
from tf_ascend.base.files import Entry, walk
from tf_ascend.jobs.modelarts import archives, node
from tf_ascend.storage.addresses import inside, is_remote, join
from tf_ascend.storage.local import LocalStore, same_bytes
from tf_ascend.storage.stores import store_for
from tf_ascend.storage.transfer import missing

_LITTER = ("__MACOSX", ".DS_Store")  # Every archive made on a Mac brings its own.


@contextlib.contextmanager
def staged(url: str) -> Iterator[Path]:
    """Yields a local folder with what is at `url`, and with the contents of the archives at its top."""
    local = None if is_remote(url) else Path(os.path.abspath(url))
    if local and not _archives(local, url) and local.is_dir():
        yield local
        return
    folder = node.scratch("data", str(local or url))
    source, unpacked = local or folder / "fetched", folder / "unpacked"

    def prepare() -> None:
        if not local:
            _fetch(url, source)
        shutil.rmtree(unpacked, ignore_errors=True)
        packed = _archives(source, url)
        if packed or source.is_file():
            unpacked.mkdir()
            _link_all(source, unpacked)
            _unpack(packed, unpacked)

    with node.sharing(folder, prepare):
        yield unpacked if unpacked.exists() else source


def _archives(source: Path, url: str) -> List[Path]:
    if not source.exists():
        raise missing(url)
    paths = sorted(source.iterdir()) if source.is_dir() else [source]
    if not paths:
        raise UserError(f"--data_url={url} is empty. Upload the data, or name the folder that holds it.")
    return [path for path in paths if archives.is_archive(path)]


def _fetch(url: str, folder: Path) -> None:
    """What an earlier run fetched is kept if it is still right, and deleted if the source no longer has it."""
    if folder.exists():
        earlier = walk(folder, follow_outside=False, ignore=_remove_if_link)
        wanted = {inside(folder, name) for name in store_for(url).scan(url) or [url.rpartition("/")[2]]}
        wanted.update(*[path.parents for path in wanted])
        for path in sorted({Path(entry.path) for entry in [*earlier.files, *earlier.folders]} - wanted, reverse=True):
            (path.rmdir if path.is_dir() else path.unlink)()
    print(f"tf_ascend: fetching {url}", file=sys.stderr)
    storage.copy(url, join(str(folder), ""))


def _remove_if_link(entry: Entry) -> bool:
    """OBS has no links, so a script made this one. What it leads to is not ours to delete."""
    if os.path.islink(entry.path):
        os.unlink(entry.path)
    return not os.path.exists(entry.path)


def _link_all(source: Path, target: Path) -> None:
    """Links each file in, archives too. The input itself is left as it is, for it may be read-only."""
    folder = source if source.is_dir() else source.parent
    for name in LocalStore().scan(str(source)) if source.is_dir() else [source.name]:
        if name.endswith("/"):
            (target / name).mkdir()
            continue
        try:
            (target / name).symlink_to(folder / name)
        except OSError:  # Windows lets few users make links.
            shutil.copyfile(folder / name, target / name)


def _unpack(packed: List[Path], target: Path) -> None:
    """Unpacks archives side by side. Those whose files would mix in one folder get a folder each."""
    with tempfile.TemporaryDirectory(prefix="unpacking", dir=target.parent) as scratch:
        roots = {archive: Path(scratch, str(number)) for number, archive in enumerate(packed)}
        for archive, root in roots.items():
            print(f"tf_ascend: unpacking {archive.name}", file=sys.stderr)
            root.mkdir()
            archives.unpack(archive, root)
        filled = {archive: _folders_with_files(archive, root) for archive, root in roots.items() if packed[1:]}
        owners: Dict[Path, Path] = {}
        for archive, root in roots.items():
            place = target
            if any(filled[archive] & folders for other, folders in filled.items() if other != archive):
                place = target / archives.stem(archive)
                print(f"tf_ascend: {archive.name} is in {place.name}/, so that it does not mix with another archive.",
                      file=sys.stderr)
            outdated = _merge(root, place, archive, owners)
            if outdated:
                print(f"tf_ascend: warning: {len(outdated)} file(s) beside {archive.name} differ from those in it, and "
                      f"are used in their place, such as {outdated[0].relative_to(target)}.", file=sys.stderr)


def _folders_with_files(archive: Path, root: Path) -> Set[str]:
    """Returns the folders in which an archive puts files, other than under its own name: train.csv for train.zip."""
    def is_own(entry: Entry) -> bool:
        return archives.stem(archive) in (entry.name, os.path.splitext(entry.name)[0]) or entry.name.endswith(_LITTER)

    folders = {os.path.dirname(file.name) for file in walk(root, follow_outside=False, ignore=is_own).files}
    own = (root / archives.stem(archive)).exists()
    return folders - {""} if own else folders  # A README beside its own folder does not move it.


def _merge(source: Path, target: Path, archive: Path, owners: Dict[Path, Path]) -> List[Path]:
    """Moves unpacked files in, and returns the places where a file of the input was there first and differs."""
    if not os.path.lexists(target):
        source.rename(target)
        owners[target] = archive
        return []
    if all(path.is_dir() and not path.is_symlink() for path in (source, target)):
        children = sorted(source.iterdir())
        return [path for child in children for path in _merge(child, target / child.name, archive, owners)]
    both_files = source.is_file() and target.is_file()
    if both_files and same_bytes(str(source), str(target)):
        return []
    other = next((owners[path] for path in (target, *target.parents) if path in owners), None)
    if other or not both_files:
        raise UserError(f"{archive.name} holds {target.name}, and {other.name if other else 'the data beside it'} has "
                        "another in the same place. Give each archive a top folder of its own.")
    return [target]
