"""The processes of one `run`. They share its flags, and a temporary folder where each leaves its report and fate."""
import contextlib
import json
import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Optional

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import replacing, write_json
from tf_ascend.device import ranks
from tf_ascend.findings.merge import merge_reports
from tf_ascend.options.run_flags import RunFlags

Report = Dict[str, Any]
# What a file in the folder says of the process whose id is its name. `startup/sitecustomize.py` writes FAILED too.
STARTED, FAILED, COMMAND_FAILED, DUMPED = "started", "failed", "command-failed", "dumped"
_FOLDER, _VALUES = "TF_ASCEND_RUN_FOLDER", "TF_ASCEND_RUN"


class Family(NamedTuple):
    folder: Path
    flags: RunFlags
    report_path: Optional[str]
    rank: int  # Of the first process.

    @classmethod
    def new(cls, flags: RunFlags) -> "Family":
        folder = Path(os.path.abspath(tempfile.mkdtemp(prefix="tf-ascend-run-")))
        return cls(folder, flags, os.environ.get("TF_ASCEND_REPORT"), own_rank())

    @classmethod
    def inherited(cls) -> Optional["Family"]:
        if not (os.environ.get(_FOLDER) and os.environ.get(_VALUES)):
            return None
        flags, report_path, rank = json.loads(os.environ[_VALUES])
        return cls(Path(os.environ[_FOLDER]), RunFlags(*flags), report_path, rank)

    def variables(self) -> Dict[str, str]:
        return {_FOLDER: str(self.folder), _VALUES: json.dumps([self.flags, self.report_path, self.rank])}

    def note(self, fact: str, text: str = "") -> None:
        with contextlib.suppress(OSError), replacing(self._own(fact)) as path:  # The run may be over.
            path.write_bytes(os.fsencode(text))

    def take_back(self, fact: str) -> None:
        with contextlib.suppress(OSError):
            self._own(fact).unlink()

    def noted(self, fact: str) -> Dict[int, str]:
        """Returns the text that each process has noted, by its id."""
        notes = {}
        for path in sorted(self.folder.glob(f"*.{fact}")):
            with contextlib.suppress(OSError):
                notes[int(path.stem)] = os.fsdecode(path.read_bytes())
        return notes

    def share(self, report: Report) -> None:
        if report["graphs"] or report["findings"]:
            with contextlib.suppress(OSError):
                write_json(self._own("json"), {"rank": own_rank(), "time": time.time(), "report": report})

    def merged(self, own: Report) -> Report:
        """Returns this process's report together with what the others have shared."""
        parts: List[Report] = []
        for path in self.folder.glob("*.json"):
            if path != self._own("json"):
                with contextlib.suppress(OSError):
                    parts.append(json.loads(path.read_bytes()))
        parts = [*sorted(parts, key=lambda part: part["time"]), {"rank": own_rank(), "report": own}]
        return merge_reports([part["report"] for part in parts], [part["rank"] for part in parts])

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _own(self, suffix: str) -> Path:
        return self.folder / f"{os.getpid()}.{suffix}"


def own_rank() -> int:
    try:
        return ranks.rank()
    except UserError:  # A script that needs its rank is told so elsewhere.
        return 0
