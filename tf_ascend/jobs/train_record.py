"""One rank's folder of results: summary.json, report.json, and the ModelZoo's record and loss file."""
import contextlib
import json
import platform
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional, Union

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import write_text
from tf_ascend.diagnose.explain import explain_stream
from tf_ascend.findings import Finding
from tf_ascend.jobs.assignment import RankAssignment
from tf_ascend.target.installation import backend_name

if sys.platform != "win32":
    import fcntl

FORMAT_VERSION = 1

_INTERRUPTED = (129, 130, 143)  # By a hang-up, Ctrl-C or a request to end: there is nothing to explain.


class Record:
    """The trainer leaves result.json, its losses and its report in the folder; `keep` files them.

    A user's script leaves no result.json. Its figures are those of the report.
    """

    def __init__(self, root: Path, assignment: RankAssignment, model: str, performance: bool) -> None:
        self.assignment = assignment
        self._model = model
        self._performance = performance
        # Every server has a device 0, and they may share one output, so later servers go by rank.
        self.folder = root / str(assignment.device_id if assignment.rank == assignment.local_rank else assignment.rank)
        self.log = self.folder / f"train_{self.folder.name}.log"
        self.refusal_file = self.folder / ".refusal"
        self.new_report = self.folder / ".report.json"
        self._result = self.folder / "result.json"
        self.losses = self.folder / ".losses"
        self._log_start = self._losses_start = 0

    @contextlib.contextmanager
    def claimed(self) -> Iterator["Record"]:
        """Keeps a second run out of the folder, where each would delete the other's checkpoints."""
        with open(writable(self.folder) / self.log.name, "ab") as log:
            try:
                if sys.platform != "win32":
                    fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(f"another run is at work in {self.folder}. Wait for it, or name another "
                                "--output_path.") from None
            except OSError:
                pass  # Some shared file systems have no locks.
            self.forget_messages()
            self._log_start, self._losses_start = _size(self.log), _size(self.losses)
            yield self

    def forget_messages(self) -> None:
        for message in (self.refusal_file, self.new_report, self._result):
            _take(message)

    def refusal(self) -> Optional[str]:
        """The line with which the trainer refused its input, if it did. It is added to the log."""
        line = _take(self.refusal_file)
        if line:
            with open(self.log, "a", encoding="utf-8") as log:
                print(f"tf-ascend train: {line}", file=log)
        return line

    def began_training(self) -> bool:
        return _size(self.losses) > self._losses_start

    def trained_nothing(self) -> bool:
        """Returns whether the trainer has left neither a result nor a step in its report."""
        return not (self._result.exists() or (self.new_report.exists() and _result_of(self.new_report.read_bytes())))

    def _causes(self, status: int) -> List[Finding]:
        """What `explain` finds in this run's part of the log. Earlier runs may have failed for other reasons."""
        if not status or status in _INTERRUPTED:
            return []
        with open(self.log, "rb") as log:
            earlier_lines = 0
            while log.tell() < self._log_start and log.readline():
                earlier_lines += 1
            findings = explain_stream(log, str(self.log), status)
        return [finding._replace(where=re.sub(r"\d+$", lambda line: str(int(line[0]) + earlier_lines), finding.where))
                if finding.where else finding for finding in findings]

    def keep(self, status: int, seconds: float, npu_use: Optional[Dict[str, Any]]) -> Dict[str, Any]:
        """Writes the record, and returns the summary."""
        report, result = _take(self.new_report), _take(self._result)
        figures = json.loads(result) if result else _result_of(report) if report and not status else {}
        summary = {
            "format_version": FORMAT_VERSION, "model": self._model, "status": status,
            "backend": json.loads(report)["backend"] if report else backend_name(), "performance": self._performance,
            "rank": self.assignment.rank, "ranks": self.assignment.size,
            "network": self._model, "steps": None, "samples_per_second": None, "metrics": {},
            **figures, "seconds": round(seconds, 1), "npu_use": npu_use,
            "findings": [finding._asdict() for finding in self._causes(status)]}
        texts = {"summary.json": json.dumps(summary, indent=2, ensure_ascii=False) + "\n", "report.json": report}
        if "batch_size" in summary:
            zoo = _zoo_record(summary)
            name = f"{zoo['CaseName']}.log"
            if summary["first_step"] < summary["steps"] or not (self.folder / name).exists():  # Else the old is truer.
                texts[name] = "".join(f"{key} = {value}\n" for key, value in zoo.items())
            self._file_losses(self.folder / f"train_{zoo['CaseName']}_loss.txt")
        self._set_aside([self.folder / name for name in texts])
        for name, text in texts.items():
            if text:
                write_text(self.folder / name, text)
        return summary

    def _file_losses(self, path: Path) -> None:
        """Losses that a killed run left come along, since this run went on from it. A performance run did not."""
        with open(self.losses, "ab+") as losses, open(path, "ab") as filed:
            start = losses.seek(self._losses_start if self._performance else 0)
            shutil.copyfileobj(losses, filed)
            losses.truncate(start)  # Not deleted: OBS would keep the old file, and a restart would file it again.

    def _set_aside(self, paths: List[Path]) -> None:
        earlier = [path for path in paths if path.exists()]
        if earlier:
            shelf = self.folder / "earlier"
            shelf.mkdir(exist_ok=True)
            written = time.strftime("%Y%m%d_%H%M%S_", time.localtime(earlier[0].stat().st_mtime))
            place = Path(tempfile.mkdtemp(prefix=written, dir=str(shelf)))
            shutil.copymode(shelf, place)
            for path in earlier:
                path.rename(place / path.name)


def writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=str(folder)).close()
    except OSError as error:
        raise UserError(f"cannot write in {folder}: {error.strerror}. Name another folder in --output_path.") from None
    return folder


def closing_lines(summary: Dict[str, Any]) -> List[str]:
    """The figures under the labels that the ModelZoo's launchers print."""
    if summary.get("mode") != "train":
        return []
    zoo = _zoo_record(summary)
    milliseconds = summary.get("milliseconds_per_step")
    figures = {
        "Backend": zoo["Backend"] + ("" if zoo["Backend"] == "npu" else " (these are not an NPU's figures)"),
        "Final Performance images/sec": zoo["ActualFPS"],
        "Final Performance sec/step": _figure(milliseconds and milliseconds / 1000, 5),
        "Final Train Accuracy": zoo["TrainAccuracy"],
        "E2E Training Duration sec": zoo["E2ETrainingTime"],
    }
    return [f"{label} : {value}" for label, value in figures.items()]


def _result_of(report: Union[str, bytes]) -> Dict[str, Any]:
    training = json.loads(report)["training"]
    if not training["steps"]:
        return {}
    same = {key: training[key] for key in ("steps", "batch_size", "samples_per_second", "milliseconds_per_step")}
    return {"mode": "train", "first_step": 0, "loss": training["last_loss"], **same}


def _zoo_record(summary: Dict[str, Any]) -> Dict[str, Any]:
    kind = "perf" if summary["performance"] else "acc"
    return {
        "Network": summary["network"],
        "RankSize": summary["ranks"],
        "BatchSize": summary["batch_size"] or "n/a",
        "DeviceType": platform.machine(),
        "CaseName": f"{summary['network']}_bs{summary['batch_size'] or 'NA'}_{summary['ranks']}p_{kind}",
        "ActualFPS": _figure(summary["samples_per_second"], 2),
        "TrainingTime": _figure(summary.get("milliseconds_per_step"), 3),
        "ActualLoss": _figure(summary.get("loss"), 6),
        "TrainAccuracy": _figure(next(iter(summary["metrics"].values()), None), 4),
        "E2ETrainingTime": round(summary["seconds"]),
        "TrainingTimeUnit": "ms",
        "Backend": summary["backend"],
    }


def _figure(value: Union[None, str, float], decimals: int) -> str:
    return "n/a" if value is None else f"{float(value):.{decimals}f}"


def _take(path: Path) -> str:
    """The text of a file that is only a message, which is then deleted; empty if there is none."""
    try:
        text = path.read_text(encoding="utf-8")
    except FileNotFoundError:
        return ""
    path.unlink()
    return text


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
