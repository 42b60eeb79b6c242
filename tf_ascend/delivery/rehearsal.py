"""Running a script once for `port`, in a copy of its project."""
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Sequence

from tf_ascend.delivery import COPY, STUDY_VARIABLE
from tf_ascend.findings import Finding
from tf_ascend.jobs.process import Process
from tf_ascend.jobs.train_script import script_environment
from tf_ascend.jobs.workspace import Listing, Workspace, diverted
from tf_ascend.options.run_flags import RunFlags
from tf_ascend.target import find_target


class Rehearsal(NamedTuple):
    """Its texts name the project's own files, not the copy's."""

    status: int
    report: Dict[str, Any]  # Empty if the script failed before it wrote one.
    study: Dict[str, Any]  # Likewise.
    log: str
    causes: List[Finding]  # Of a failure.

    @property
    def steps(self) -> int:
        return self.report.get("training", {}).get("steps") or 0


def rehearse(workspace: Workspace, listing: Listing, command: Sequence[str], flags: RunFlags) -> Rehearsal:
    """The script computes in float32 and off the NPU, even where there is one: its steps are the reference."""
    target = find_target()
    with tempfile.TemporaryDirectory(prefix="tf-ascend-port-") as name:
        scratch = Path(name).resolve()
        copy, report, log = scratch / COPY, scratch / "report.json", scratch / "log"
        environment = {**script_environment(workspace, copy), "TF_ASCEND_BACKEND": "rehearsal",
                       "TF_ASCEND_FLOAT16": "off", "TF_ASCEND_REPORT": str(report), STUDY_VARIABLE: str(scratch),
                       "PYTHONUNBUFFERED": "1"}
        if target.backend == "npu" and target.chip.known and target.release.known:
            environment.update(TF_ASCEND_CHIP=target.chip.name, TF_ASCEND_CANN=target.release.name)
        words = [sys.executable, "-m", "tf_ascend", "run", *flags.words(), "--", *diverted(command, scratch)]
        process = Process(words, environment, workspace.copy(copy, listing), log)
        try:
            while process.status() is None:
                time.sleep(0.05)
            status = process.status() or 0
            causes = process.causes() if status else []
        finally:
            process.close()

        def in_project(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: in_project(item) for key, item in value.items()}
            if isinstance(value, list):
                return [*map(in_project, value)]
            return value.replace(str(copy), str(workspace.root)) if isinstance(value, str) else value

        def read(paths: Sequence[Path]) -> Dict[str, Any]:
            return next((in_project(json.loads(path.read_bytes())) for path in paths if path.exists()), {})

        causes = [Finding(*in_project([*found]))._replace(where=None) for found in causes]
        return Rehearsal(status, read([report]), read(sorted(scratch.glob("study-*.json"), key=os.path.getmtime)),
                         in_project(log.read_text("utf-8", "replace")), causes)
