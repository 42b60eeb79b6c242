"""A job's claim on its output folder in OBS, which keeps a second job out.

OBS has no locks. Each job writes a small object of its own every few seconds, and looks for those of others. One that
no longer changes was left by a job that died.
"""
import contextlib
import os
import re
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path
from typing import Dict, Iterator

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import write_text
from tf_ascend.jobs.modelarts import node, sigterm
from tf_ascend.storage.addresses import join
from tf_ascend.storage.model import CLAIMS_FOLDER, Entry
from tf_ascend.storage.stores import remote_store

_RENEWAL_SECONDS = 5.0
_EXPIRY_SECONDS = 30.0
# On one node, two processes with the same rank belong to two jobs.
_RANK_VARIABLES = ("RANK_ID", "RANK", "OMPI_COMM_WORLD_RANK", "HOROVOD_RANK")


@contextlib.contextmanager
def claimed(url: str) -> Iterator["Claim"]:
    """Holds `url` for this node's copies of the job. A job that may not write there fails here, before it trains."""
    folder = node.scratch("claim", url)
    claim = Claim(url, folder)
    ended = threading.Event()
    thread = threading.Thread(target=claim.renew_until, args=(ended,), daemon=True)
    rank = "-".join(os.environ.get(name, "") for name in _RANK_VARIABLES)
    with node.alone(folder / f"rank{rank}.lock", taken(url)), node.sharing(folder, claim.acquire) as leaving:
        thread.start()
        try:
            yield claim
        finally:
            with sigterm.ignoring():
                ended.set()
                thread.join()
                with leaving() as last:
                    if last:
                        claim.release()


def taken(url: str) -> UserError:
    return UserError(f"another job is writing to {url}. Wait for it, or name another --train_url.")


class Claim:
    def __init__(self, url: str, records: Path) -> None:
        self._url, self._folder, self._store = url, join(url, CLAIMS_FOLDER), remote_store(url)
        with node.turn(records):  # The name lasts, so that a restart on this node need not wait for its old claim.
            if not (records / "name").exists():
                write_text(records / "name", f"node{node.index()}-{uuid.uuid4().hex[:12]}")
        self._name = (records / "name").read_text()
        self._waiting, self._running = f"{self._name}.waiting", f"{self._name}.running"
        self._displaced = False

    def acquire(self) -> None:
        self._write(self._waiting)
        try:
            expired = self._wait_for_others()
            self._write(self._running)
            for name in expired:
                self._remove(name)
        finally:
            self._remove(self._waiting)

    def release(self) -> None:
        self._remove(self._running)
        self._remove("")

    def renew_until(self, ended: threading.Event) -> None:
        while not ended.wait(_RENEWAL_SECONDS):
            with contextlib.suppress(UserError, OSError):  # The uploader reports a network that is down.
                if self.destination() == self._url:
                    self._write(self._running)

    def destination(self) -> str:
        """Returns where to upload: the folder, or a sub-folder if another job took over while OBS was out of reach."""
        aside = join(self._url, f"displaced_{self._name}")
        if not self._displaced:
            claims = self._claims()
            if self._running not in claims and any(name.endswith(".running") for name in claims):
                self._displaced = True
                print(f"tf_ascend: warning: another job has taken over {self._url}. This job's outputs now go to "
                      f"{aside}", file=sys.stderr)
        return aside if self._displaced else self._url

    def _wait_for_others(self) -> Dict[str, Entry]:
        """Returns the claims that have expired, and raises if one is alive. Of two waiting jobs, one goes on."""
        first = self._claims()
        oldest = max((entry.stamp for entry in first.values()), default=0) - _EXPIRY_SECONDS * 1e9  # OBS's own clock.
        others = self._of_others(first)
        deadline = time.monotonic() + _EXPIRY_SECONDS
        if any(entry.stamp > oldest for entry in others.values()):
            print(f"tf_ascend: another job has just used {self._url}. Waiting up to {_EXPIRY_SECONDS:.0f} seconds to "
                  "see whether it still runs.", file=sys.stderr)
        while any(entry.stamp > oldest for entry in others.values()) and time.monotonic() < deadline:
            time.sleep(_RENEWAL_SECONDS / 5)
            self._write(self._waiting)
            others = self._of_others(self._claims())
            for name, entry in others.items():
                if entry != first.get(name) and (name.endswith(".running") or name < self._name):
                    raise taken(self._url)
        return others

    def _claims(self) -> Dict[str, Entry]:
        """Returns the claims of nodes with this one's number. The nodes of one job share the folder."""
        pattern = re.compile(rf"node{node.index()}-\w+\.(waiting|running)")
        return {name: entry for name, entry in self._store.scan(self._folder).items() if pattern.fullmatch(name)}

    def _of_others(self, claims: Dict[str, Entry]) -> Dict[str, Entry]:
        return {name: entry for name, entry in claims.items() if not name.startswith(self._name)}

    def _write(self, name: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_text(f"{time.time()}\n")
            self._store.upload(Path(folder, name), join(self._folder, name))

    def _remove(self, name: str) -> None:
        with contextlib.suppress(UserError, OSError):  # Then it expires. Keys need not be allowed to delete.
            self._store.remove(join(self._folder, name))
