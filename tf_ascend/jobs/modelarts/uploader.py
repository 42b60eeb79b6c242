"""One round of uploads. Wherever it is cut short, OBS holds only whole files and checkpoints that load."""
import contextlib
import os
import posixpath
import shutil
import sys
import tempfile
import threading
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Set, Tuple

from tf_ascend.base.errors import UserError
from tf_ascend.jobs.modelarts import checkpoints, writers
from tf_ascend.jobs.modelarts.mirror import PARTIAL, Mirror, Versions, checksum, is_log, is_text
from tf_ascend.storage.addresses import as_key, is_remote, join
from tf_ascend.storage.local import check_unchanged, version
from tf_ascend.storage.model import ChangedError, Entry
from tf_ascend.storage.parallel import in_parallel
from tf_ascend.storage.retry import retry

_SMALL_BYTES = 2**20


class Ending(NamedTuple):
    failed: bool
    last: bool  # No other copy of the job is left on this node.


class Uploader:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._copies = mirror.records / "copies"
        self._one_copy = threading.Lock()
        self._ending: Optional[Ending] = None
        self._earlier: Versions = {}  # As the round before saw them.
        self._interrupted: Set[str] = set()
        self._restless: Set[str] = set()  # They change faster than they can be uploaded.

    def send(self, present: Versions, ending: Optional[Ending] = None) -> None:
        """Uploads what has changed and is whole. A file that is still being written waits for a later round."""
        mirror = self._mirror
        self._ending, self._interrupted = ending, mirror.interrupted(present)
        parts = {name for names in checkpoints.group({*present, *mirror.sent}).values()
                 if names[-1].endswith(".index") or not ending for name in names}
        parts |= {name for name, entry in present.items() if _is_state_file(name, entry)}
        unsent = mirror.unsent(present)
        plain = {name: present[name] for name in unsent if name not in parts}
        busy = self._busy(plain)
        pending = {*parts.intersection(unsent), *(mirror.created - set(present)), *mirror.spares}
        shutil.rmtree(self._copies, ignore_errors=True)
        self._copies.mkdir()
        try:
            for folder in sorted({posixpath.dirname(name) for name in pending}):
                # A checkpoint may need the small files beside it, such as model.json.
                beside = [name for name, entry in plain.items()
                          if posixpath.dirname(name) == folder and entry.size < _SMALL_BYTES]
                self._send_files({name: plain.pop(name) for name in beside}, busy)
                with contextlib.suppress(ChangedError, FileNotFoundError):  # The trainer is saving again.
                    self._send_checkpoints(folder)
            self._send_files(plain, busy)
        finally:
            self._earlier = present
            shutil.rmtree(self._copies, ignore_errors=True)

    def _busy(self, versions: Versions) -> Set[str]:
        """Returns the files that are still being written. Ask only after their versions were read."""
        if not versions or (self._ending and self._ending.last):
            return set()
        root = os.path.realpath(self._mirror.root)
        names = writers.open_for_writing(self._mirror.root)
        if names is None:
            return {name for name, entry in versions.items() if self._earlier.get(name) != entry}
        return {name for name in versions if os.path.realpath(os.path.join(root, name))[len(root) + 1:] in names}

    def _send_files(self, versions: Versions, busy: Set[str]) -> None:
        def send(name: str) -> None:
            try:
                self._send_file(name, versions[name], name in busy)
            except ChangedError:
                self._restless.add(name)
            except FileNotFoundError:
                if version(self._mirror.root / name):
                    raise

        in_parallel(send, sorted(versions, key=lambda name: versions[name].size))

    def _send_file(self, name: str, entry: Entry, busy: bool) -> None:
        sent, doubtful = self._mirror.sent.get(name), name in self._interrupted
        if is_log(name) and (busy or doubtful) and self._extend_log(name, entry):
            return
        if sent and entry.size < sent.size and not is_text(name) and self._earlier.get(name) != entry:
            if not self._ending:
                return  # Its writer may have died a moment ago.
            doubtful |= self._ending.failed
        if busy or (doubtful and not self._ending):
            return
        path, target = self._mirror.root / name, name + PARTIAL * doubtful
        crc = checksum(path, entry.size) if is_log(name) else None
        if name in self._restless:
            with self._one_copy:
                copy = self._copy(path)
                check_unchanged(path, entry)
                self._put(copy, entry, target)
                if copy != path:
                    copy.unlink()
        else:
            self._put(path, entry, target)
        self._mirror.sent[target] = entry
        if crc is not None:
            self._mirror.log_checksums[target] = crc
        if doubtful:
            _warn(f"the job may have ended while it wrote {name}, so that version is kept as {target}")

    def _extend_log(self, name: str, entry: Entry) -> bool:
        """Sends an unfinished log if it only adds to the one in OBS. Returns whether it did."""
        mirror, sent = self._mirror, self._mirror.sent.get(name)
        if not (self._ending or name in self._earlier):
            return False  # It may be a table that is written once, and soon whole.
        with self._one_copy:
            copy = self._copy(mirror.root / name)
            try:
                if sent and checksum(copy, sent.size) != mirror.log_checksums.get(name):
                    return False
                copied = version(copy) or entry
                self._put(copy, copied, name)
                mirror.sent[name] = entry._replace(size=copied.size)
                mirror.log_checksums[name] = checksum(copy, copied.size)
                return True
            finally:
                if copy != mirror.root / name:
                    copy.unlink()

    def _send_checkpoints(self, folder: str) -> None:
        mirror = self._mirror
        versions, copies = retry(lambda: self._snapshot(folder), lambda error: isinstance(error, ChangedError))
        found = checkpoints.group(versions)
        whole = {key: parts for key, parts in found.items() if self._is_whole(parts, versions)}
        changed = set(mirror.unsent(versions))
        in_doubt = [key for key, parts in found.items()
                    if key not in whole and parts[-1].endswith(".index") and changed.intersection(parts)]
        states = [] if in_doubt else list(filter(checkpoints.is_state_file, versions))  # They may name one in doubt.
        replaced = {key: parts for key, parts in whole.items()
                    if parts[-1] in mirror.sent and changed.intersection([*checkpoints.data_files(parts), parts[-1]])}
        suffix = checkpoints.new_spare_suffix(mirror.spares)

        def put(names: List[str], spare: bool = False) -> None:
            for last in (False, True):  # An index describes the data beside it.
                in_parallel(lambda name: self._put(copies[name], versions[name], _renamed(name, suffix * spare)),
                            [name for name in names if name in copies and name.endswith(".index") == last])

        added = [name for key, parts in whole.items() if key not in replaced for name in parts if name in changed]
        put(added)
        mirror.created.update(name for name in added if name not in mirror.sent)
        mirror.sent.update((name, versions[name]) for name in added)
        again = [name for parts in replaced.values() for name in parts]
        if replaced:
            mirror.spares.update(_renamed(name, suffix) for name in again)
            mirror.save()  # A spare that nobody knew of would outlive newer saves.
            put(again, spare=True)
            for name in states:
                redirected = self._copies / "state"
                redirected.write_bytes(checkpoints.redirected(copies[name].read_bytes(), replaced, suffix))
                mirror.store.upload(redirected, self._address(name))
            put(again)
        put([name for name in states if replaced or name in changed])
        mirror.sent.update((name, versions[name]) for name in [*again, *states])
        if whole and not in_doubt:
            self._delete_outdated(folder, versions, whole)
        for key in in_doubt if self._ending and self._ending.last else ():
            _warn(f"the checkpoint {key} was not saved to its end, and is not uploaded")

    def _snapshot(self, folder: str) -> Tuple[Versions, Dict[str, Path]]:
        """Returns the versions of a folder's checkpoint files at one moment, and paths that keep those to be sent."""
        root = self._mirror.root
        versions = self._checkpoint_files(folder)
        if self._busy(versions):
            raise ChangedError(folder)
        changed = set(map(checkpoints.prefix, self._mirror.unsent(versions)))
        copies = {}
        with contextlib.suppress(FileNotFoundError):
            for name, entry in versions.items():
                if checkpoints.prefix(name) in changed or checkpoints.is_state_file(name):
                    # TensorFlow gives new data a new file, so a hard link keeps the old without taking room.
                    link = entry.size > _SMALL_BYTES and not name.endswith(".index")
                    copies[name] = self._copy(root / name, link)
            if self._checkpoint_files(folder) == versions:
                return versions, copies
        for copy in copies.values():
            if copy.parent.parent == self._copies:
                copy.unlink()
        raise ChangedError(folder)

    def _checkpoint_files(self, folder: str) -> Versions:
        names = [posixpath.join(folder, name) for name in os.listdir(self._mirror.root / folder)]
        found = {name: version(self._mirror.root / name) for name in names if self._mirror.counts(name)}
        return {name: entry for name, entry in found.items()
                if entry and (checkpoints.prefix(name) or _is_state_file(name, entry))}

    def _is_whole(self, parts: List[str], versions: Versions) -> bool:
        """Whether the files are of one save. TensorFlow writes the index last; a script that copies them may not."""
        index, data = parts[-1], checkpoints.data_files(parts)
        unsent = self._mirror.unsent({name: versions[name] for name in [*data, index]})
        if not unsent:
            return checkpoints.is_complete(parts)
        if not checkpoints.is_complete(parts) or not versions[index].size or self._interrupted.intersection(unsent):
            return False
        if versions[index].stamp >= max(versions[name].stamp for name in data):
            return True
        at_rest = all(self._earlier.get(name) == versions[name] for name in parts)
        return index in unsent and (at_rest or bool(self._ending and not self._ending.failed))

    def _delete_outdated(self, folder: str, versions: Versions, whole: Dict[str, List[str]]) -> None:
        """Deletes spares, and this run's checkpoints that the Saver has dropped: a restart would fetch them all."""
        mirror = self._mirror
        spares = checkpoints.in_deletion_order(name for name in mirror.spares if checkpoints.original(name) in whole)
        dropped = [name for name in mirror.created if posixpath.dirname(name) == folder and name not in versions]
        dropped.sort(key=lambda name: not name.endswith(".index"))
        mirror.created.difference_update(dropped)
        mirror.spares.difference_update(spares)
        for position, name in enumerate([*spares, *dropped]):
            try:
                mirror.store.remove(self._address(name))
            except UserError:  # Keys need not be allowed to delete.
                mirror.spares.update(spares[position:])
                return
            mirror.sent.pop(name, None)

    def _copy(self, path: Path, link: bool = False) -> Path:
        """Returns a private copy of the file. If that would crowd the disk, returns the file itself."""
        copy = Path(tempfile.mkdtemp(dir=self._copies), "copy")
        if link:
            with contextlib.suppress(OSError):  # It is on another disk.
                os.link(os.path.realpath(path), copy)
                return copy
        if shutil.disk_usage(self._copies).free < 4 * path.stat().st_size:
            return path
        shutil.copy2(path, copy)
        return copy

    def _put(self, path: Path, entry: Entry, name: str) -> None:
        self._mirror.store.put(path, entry, self._address(name), lambda count: None)

    def _address(self, name: str) -> str:
        key = as_key(name) if is_remote(self._mirror.url) else name
        if key != name and name not in self._mirror.sent:
            _warn(f"OBS cannot store the name {name!a}, so it is kept as {key}")
        return join(self._mirror.url, key)


def _is_state_file(name: str, entry: Entry) -> bool:
    return checkpoints.is_state_file(name) and entry.size < _SMALL_BYTES  # Other frameworks name their weights so.


def _renamed(name: str, suffix: str) -> str:
    key = checkpoints.prefix(name) or name
    return key + suffix + name[len(key):]


def _warn(message: str) -> None:
    print(f"tf_ascend: warning: {message}.", file=sys.stderr)
