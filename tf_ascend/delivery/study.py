"""Recording the training steps of a script under `port`, and leaving what they show in a file."""
import atexit
import os
import threading
from pathlib import Path
from typing import Dict, Hashable, List, Optional

from tf_ascend.base.files import write_json
from tf_ascend.delivery import COPY, packages
from tf_ascend.delivery.choice import Recording, choose
from tf_ascend.delivery.parts import parts_of
from tf_ascend.findings.report import TRAINING
from tf_ascend.runtime.observers import Observer, TrainingRun, Values
from tf_ascend.runtime.process import PROCESS
from tf_ascend.runtime.replay import NotReplayable, Recorder
from tf_ascend.target.ops import traits

MOST_BYTES = 2 * 10**9  # Of batches to keep.


def study_steps(folder: str, steps: int) -> None:
    """Records the first `steps` training steps. The study is written after the last, or when the script ends."""
    study = _Study(Path(folder))

    class Recording(Observer):
        def __init__(self, run: TrainingRun, recorder: Optional[Recorder]) -> None:
            self._recorder, self.fetches = recorder, recorder.fetches if recorder else ()
            self._recording = recorder and study.recording_of(run, recorder)

        @classmethod
        def of(cls, run: TrainingRun) -> Observer:
            study.runs.append(run)
            try:
                return cls(run, Recorder(run))
            except NotReplayable as error:
                study.untested.append(str(error))
                return cls(run, None)

        def before(self, feeds: Values) -> None:
            if self._recorder and self._recording and not self._recording.batches:
                self._recording.weights = self._recorder.weights()

        def after(self, feeds: Values, values: Values) -> None:
            if self._recorder and self._recording and study.bytes < MOST_BYTES:
                batch = self._recorder.batch(feeds, values)
                study.bytes += sum(value.nbytes for value in batch.values())
                self._recording.batches.append(batch)
            if (TRAINING.steps or 0) >= steps:
                study.write()

    PROCESS.single_steps = True  # A loop on the device would hide its batches.
    PROCESS.observers.append(Recording)
    atexit.register(study.write)


class _Study:
    def __init__(self, folder: Path) -> None:
        self.runs: List[TrainingRun] = []
        self.untested: List[str] = []  # Why a step could not be recorded.
        self.bytes = 0
        self._recordings: Dict[Hashable, Recording] = {}
        self._folder, self._once = folder, threading.Lock()

    def recording_of(self, run: TrainingRun, recorder: Recorder) -> Recording:
        """Returns one recording for the signatures that differ only in what they report, such as summaries."""
        nodes = recorder.program.nodes
        same = frozenset(name for name, node in nodes.items() if node.op == "Placeholder" or traits(node.op).writes)
        key = (id(run.executor), recorder.program.loss, same, frozenset(recorder.variables))
        recording = self._recordings.setdefault(key, Recording(run, recorder))
        if len(nodes) < len(recording.recorder.program.nodes):
            recording.run, recording.recorder = run, recorder
        return recording

    def write(self) -> None:
        if not (self.runs and self._once.acquire(blocking=False)):
            return
        recordings = [recording for recording in self._recordings.values() if recording.batches]
        choice = choose(recordings, self.runs[0].executor.settings, self.untested)
        run = max([one.run for one in recordings] or self.runs, key=lambda run: len(run.nodes))
        write_json(self._folder / f"study-{os.getpid()}.json", {
            **choice.as_json(), "parts": parts_of(run, choice.kernels), **packages.imported(self._folder / COPY)})
