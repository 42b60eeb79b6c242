"""Prints a job's log, once or as it grows, and finds the cause of a failure in it."""
import io
import sys
import time
from typing import List, Optional, Tuple

from tf_ascend.diagnose.explain import explain_stream
from tf_ascend.findings import Finding
from tf_ascend.jobs.modelarts.remote.client import Client, NoAnswerError, Preview, Status

_POLL_SECONDS = 10.0
_MOST_SILENT_POLLS = 60


class Tail:
    """Turns previews of a growing log, which overlap, into each line once."""

    def __init__(self) -> None:
        self._text, self._size = "", 0

    def read(self, preview: Preview, is_last: bool) -> Tuple[int, str]:
        """Returns the count of bytes that no preview showed, and the new text."""
        # Whole lines only, so that neither a character nor a key is cut in two.
        end = len(preview.text) if is_last else max(map(preview.text.rfind, "\r\n")) + 1
        text, size = preview.text[:end], preview.full_size - len(_encode(preview.text[end:]))
        if not text:
            return 0, ""
        earlier, added = self._text, size - self._size
        if preview.is_whole and earlier.startswith(text):  # A server that lags behind.
            return 0, ""
        if preview.is_whole:  # By text where possible: bytes that are not UTF-8 come back at another length.
            self._text, self._size = text, size
            return 0, text[len(earlier):] if text.startswith(earlier) else text
        if added <= 0:
            return 0, ""
        self._text, self._size, data = text, size, _encode(text)
        return max(added - len(data), 0), data[-added:].decode(errors="ignore")


def show_log(client: Client, job: Status, follow: bool) -> Tuple[Status, List[Finding]]:
    """Prints the log. Returns the job's last status, and the causes that the log shows if it failed."""
    tail, preview = Tail(), client.log(job)
    _print(client, tail, preview, is_last=job.has_ended() or not follow)
    phase = None
    while follow and not job.has_ended():
        if job.phase != phase:
            print(f"tf-ascend: {job.name} is {job.phase}.", file=sys.stderr)
        phase = job.phase
        job, newer = _poll(client, job)
        preview = newer or preview
        _print(client, tail, preview, is_last=job.has_ended())
    if not (preview and preview.text):
        print("tf-ascend: the platform has no log of this job.", file=sys.stderr)
    if not job.has_failed():
        return job, []
    text = client.settings.redact(preview.text if preview else "")
    return job, explain_stream(io.BufferedReader(io.BytesIO(_encode(text))), job.name, job.exit_code)  # type: ignore


def _poll(client: Client, job: Status) -> Tuple[Status, Optional[Preview]]:
    """Waits, and returns the status and the log. In that order, an ended job comes with all of its log."""
    silent = 0
    while True:
        time.sleep(_POLL_SECONDS)
        try:
            job = client.status(job.id)
            return job, client.log(job)
        except NoAnswerError as error:
            silent += 1
            if silent == _MOST_SILENT_POLLS:
                raise NoAnswerError(f"{error} The job was not stopped.") from None
            if silent == 1:
                print(f"tf-ascend: {error} Still trying.", file=sys.stderr)


def _print(client: Client, tail: Tail, preview: Optional[Preview], is_last: bool) -> None:
    missed, text = tail.read(preview, is_last) if preview else (0, "")
    if missed:
        print(f"tf-ascend: {missed:,} bytes are left out here, since the API gives only a log's end. The job's log "
              "folder in OBS gets all of it.", file=sys.stderr)
    print(client.settings.redact(text), end="", flush=True)


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")
