"""What a finding is."""
from typing import NamedTuple, Optional

ERROR, WARNING, NOTE = "error", "warning", "note"


class Kind(NamedTuple):
    """An entry of the catalogue."""

    code: str
    severity: str
    meaning: str
    mend: str


class Finding(NamedTuple):
    """One fault that was met: `message` gives its cause, and `where` the user's `file:line`."""

    code: str
    severity: str
    message: str
    mend: str
    where: Optional[str]

    def __str__(self) -> str:
        place = f"{self.where}: " if self.where else ""
        return f"{place}{self.code} [{self.severity}] {self.message}\n    Fix: {self.mend}"


class AdapterError(NamedTuple):
    """How the adapter fails: the name of its exception in `tf.errors`, and the message's first line."""

    exception: Optional[str]
    first_line: str


ABORT = AdapterError(None, "The adapter would abort the process here.")
