"""A local folder and its copy in OBS: what each holds, as this node's copies of the job know it."""
import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
import time
import zlib
from pathlib import Path
from typing import Callable, Dict, Iterable, Iterator, List, Optional, Set

from tf_ascend.base import files
from tf_ascend.jobs.modelarts import checkpoints, node, writers
from tf_ascend.storage.addresses import is_remote, join
from tf_ascend.storage.folder import FolderStore
from tf_ascend.storage.local import CHUNK, version
from tf_ascend.storage.model import Entry
from tf_ascend.storage.stores import remote_store
from tf_ascend.storage.transfer import copy_except

PARTIAL = ".partial"  # Ends the name under which a file is kept if its writer may not have finished.
# What TensorFlow and we write under another name first, and what Python and the chip's compiler cache.
_TEMPORARY = re.compile(r"_temp_[0-9a-f]{32}(/|$)|\.tempstate\d+$|\.tmp[0-9a-f]{32}$|\.[0-9a-f]{8}\.tmp$"
                        r"|(^|/)(\.draft\.|(__pycache__|kernel_meta(_\w+)?)(/|$))")
_LOG = re.compile(r"tfevents[^/]*$|\.(txt|csv|tsv|jsonl|out|err|log([.-][\d._-]+)?)$|(^|[/_-])logs?([_-][^/.]*)?$",
                  re.IGNORECASE)
_OUTLIVED_NANOSECONDS = 5 * 10**8  # A writer that goes on for so long after a signal has caught it.
_LAST_NANOSECONDS = 2 * 10**9

Versions = Dict[str, Entry]


def is_log(name: str) -> bool:
    """Whether the file is of a kind that is useful while it still grows."""
    return bool(_LOG.search(name))


def is_text(name: str) -> bool:
    return is_log(name) or name.lower().endswith((".json", ".yaml", ".yml"))


def checksum(path: Path, size: int) -> int:
    """Returns the CRC of the file's first `size` bytes."""
    crc = 0
    with open(path, "rb") as file:
        for done in range(0, size, CHUNK):
            crc = zlib.crc32(file.read(min(CHUNK, size - done)), crc)
    return crc


class Mirror:
    """With a `script`, the folder is its project: nothing in it is deleted, and only what changes is sent."""

    def __init__(self, root: Path, url: str, script: Optional[Path] = None) -> None:
        self.root, self.url, self.script = root, url, script
        self.store = remote_store(url) if is_remote(url) else FolderStore()
        self.records = node.scratch("uploads", str(root))
        self._local_outputs = [] if is_remote(url) else [os.path.realpath(path) for path in (url, os.path.dirname(url))]
        self.sent: Versions = {}  # The local versions that need no upload.
        self.log_checksums: Dict[str, int] = {}
        self.created: Set[str] = set()  # The checkpoint files that this run added to OBS, and so may delete.
        self.spares: Set[str] = set()
        self.code: Set[str] = set()  # What the project came with.
        self.links: Set[str] = set()  # Those that the last listing passed over.
        self._script_changed = 0

    @contextlib.contextmanager
    def remembered(self) -> Iterator[None]:
        """Loads what the node's copies know, and saves it after the block. The caller has the turn at `records`."""
        with contextlib.suppress(FileNotFoundError):
            known = json.loads((self.records / "mirror.json").read_bytes())
            self.url, self._script_changed, self.log_checksums = known["url"], known["script"], known["logs"]
            self.sent = {name: Entry(*entry) for name, entry in known["sent"].items()}
            self.created, self.spares, self.code = set(known["created"]), set(known["spares"]), set(known["code"])
        try:
            yield
        finally:
            self.save()

    def save(self) -> None:
        files.write_json(self.records / "mirror.json", {
            "url": self.url, "script": self._script_changed, "logs": self.log_checksums, "sent": self.sent,
            "created": sorted(self.created), "spares": sorted(self.spares), "code": sorted(self.code)})

    def versions(self) -> Versions:
        """Returns the folder's files. A link counts only if it leads to a file in the folder, since OBS has none."""
        top, links = os.path.realpath(self.root), set()

        def ignore(entry: files.Entry) -> bool:
            if entry.real != os.path.join(top, *entry.name.split("/")) and os.path.isdir(entry.path):
                links.add(entry.name)
            return entry.name in links or entry.real in self._local_outputs or bool(_TEMPORARY.search(entry.name))

        try:
            tree = files.walk(self.root, follow_outside=False, ignore=ignore)
        except FileNotFoundError:  # Scripts delete their output folder, and make it again.
            return {}
        self.links = links | {skipped.name for skipped in tree.skipped}
        found = {file.name: version(file.path) for file in tree.files}
        return {name: entry for name, entry in found.items() if entry}

    def counts(self, name: str) -> bool:
        """Whether a file is one of the outputs."""
        return name not in self.links and not _TEMPORARY.search(name)

    def unsent(self, present: Versions) -> List[str]:
        return [name for name, entry in present.items()
                if entry not in (self.sent.get(name), self.sent.get(name + PARTIAL))]

    def move_to(self, url: str) -> None:
        """Starts again at an empty place in OBS."""
        self.url, self.created, self.spares, self.log_checksums = url, set(), set(), {}
        self.sent = {name: entry for name, entry in self.sent.items() if name in self.code}

    def restore(self, left_out: Callable[[str], bool]) -> None:
        """Fetches earlier outputs. OBS is the truth: whoever emptied the output path there wants a fresh start."""
        url = self.url
        with self.remembered():
            present = self.versions()
            if self.script and self.script.stat().st_ctime_ns != self._script_changed:  # The code is new here.
                self._script_changed, self.code = self.script.stat().st_ctime_ns, set(present)
            for folder in sorted(node.scratch(node.UNSENT, url).iterdir()):
                print(f"tf_ascend: warning: {folder} still holds outputs that an earlier run could not upload to "
                      f"{url}. This run does not use them.", file=sys.stderr)
            unsent = [name for name in self.unsent(present) if name not in self.code]
            if unsent:
                print(f"tf_ascend: an earlier run was killed before it uploaded {len(unsent)} file(s), which may be "
                      f"unfinished. They are kept in {self.set_aside(unsent)} until you delete them.", file=sys.stderr)
            for note in self.records.glob("interrupted-*"):
                note.unlink()
            if not self.script:
                shutil.rmtree(self.root, ignore_errors=True)
            self.root.mkdir(parents=True, exist_ok=True)
            self.sent = {name: entry for name, entry in present.items() if name in self.code}
            self.move_to(url)
            try:
                self._fetch(left_out)
            except BaseException:
                self.sent = self.versions()  # What did arrive is no output of this run.
                raise

    def _fetch(self, left_out: Callable[[str], bool]) -> None:
        wanted = set()

        def skip(name: str) -> bool:
            if left_out(name) or _TEMPORARY.search(name):
                return True
            if name in self.code:
                print(f"tf_ascend: {name} is in the code folder, so the one in {self.url} is not restored.",
                      file=sys.stderr)
                return True
            wanted.add(name)
            return False

        if self.store.is_folder(self.url) and copy_except(join(self.url, ""), self.root, skip).files:
            print(f"tf_ascend: restored earlier outputs from {self.url}", file=sys.stderr)
        fetched = {name: entry for name, entry in self.versions().items() if name in wanted}
        self.sent.update((name, entry) for name, entry in fetched.items() if not checkpoints.original(name))
        self.log_checksums = {name: checksum(self.root / name, entry.size)
                              for name, entry in fetched.items() if is_log(name)}
        recovered = checkpoints.recover(self.root, fetched)
        if node.index() == 0:  # It finishes in OBS what was cut short. Another node could undo newer saves.
            self.spares = set(filter(checkpoints.original, fetched))
        else:
            self.sent.update((name, entry) for name, entry in self.versions().items() if name in recovered)

    def set_aside(self, names: Iterable[str]) -> Path:
        """Keeps these files in a new folder that nothing deletes, and returns it."""
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=node.scratch(node.UNSENT, self.url)))
        interrupted = self.interrupted(self.versions())
        for name in names:
            kept = folder / (name + PARTIAL * (name in interrupted and not is_log(name)))
            kept.parent.mkdir(parents=True, exist_ok=True)
            if self.script:  # The next run may write to the same file.
                shutil.copy2(self.root / name, kept)
            else:
                os.link(os.path.realpath(self.root / name), kept)
        return folder

    def note_interruption(self, killed: bool) -> None:
        """Notes the files that a signal is about to cut short, or, once the trainer was `killed`, may have."""
        now = time.time_ns()
        names = writers.open_for_writing(self.root) or set()
        if killed:
            names |= {name for name, entry in self.versions().items() if entry.stamp > now - _LAST_NANOSECONDS
                      and not (is_text(name) or checkpoints.prefix(name) or checkpoints.is_state_file(name))}
        files.write_json(self.records / f"interrupted-{os.getpid()}-{now}", dict.fromkeys(names, now))

    def interrupted(self, present: Versions) -> Set[str]:
        """Returns the files that were noted as cut short, and have not been written since."""
        notes = [json.loads(note.read_bytes()) for note in self.records.glob("interrupted-*")]
        return {name for note in notes for name, moment in note.items()
                if name in present and present[name].stamp < moment + _OUTLIVED_NANOSECONDS}
