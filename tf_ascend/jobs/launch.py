"""Starts a server's ranks, keeps their logs, and ends them all when one fails. It knows nothing of TensorFlow."""
import contextlib
import os
import re
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Callable, Container, Dict, Iterator, List, Mapping, NamedTuple, Optional, Sequence

from tf_ascend.base.files import PathLike
from tf_ascend.findings import ERROR
from tf_ascend.jobs import rendezvous
from tf_ascend.jobs.agreement import Reports
from tf_ascend.jobs.assignment import RankAssignment
from tf_ascend.jobs.process import Process, share_of_cores

_POLL_SECONDS = 0.1
_CAUSE_SECONDS = 2.0  # A rank that fails may take longer to exit than those that fail because of it.
_LINES_SHOWN = 20


class Rank(NamedTuple):
    assignment: RankAssignment
    command: Sequence[PathLike]
    log: Path
    report: Optional[Path] = None
    env: Optional[Mapping[str, str]] = None  # In place of os.environ. The assignment's variables are added.
    cwd: Optional[PathLike] = None


def run_ranks(
    ranks: Sequence[Rank], *, pin: bool = False, grace: float = 5.0, show_all: bool = False, explain: bool = False,
    unblamed: Container[int] = (), before_signal: Callable[[], None] = lambda: None,
) -> int:
    """Runs the ranks to their end and returns the status of the first that failed, as a shell would give it.

    The first rank's output is shown, or every rank's. Ranks that are asked to end are killed after `grace` seconds.
    With `explain`, the causes that the failed rank's output shows are printed too. Nothing is printed about a
    status in `unblamed`. `before_signal` is called before ranks that still run are asked to end.
    """
    with contextlib.ExitStack() as stack:
        signals = stack.enter_context(_noting_signals())
        all_here = 1 < len(ranks) == ranks[0].assignment.size
        meeting = stack.enter_context(rendezvous.serving()) if all_here else None
        job = _Job(ranks, show_all, explain, unblamed)
        stack.callback(job.close)
        for position, rank in enumerate(ranks):
            env = _environment(rank)
            if len(ranks) > 1:
                env.pop("POD_NAME", None)  # The adapter would tell the ranks apart by it, and not by RANK_ID.
            if meeting:
                env.update(meeting.variables(rank.assignment.rank, rank.assignment.size))
            job.start(rank, env, share_of_cores(position, len(ranks)) if pin else ())
        status = job.supervise(signals, grace, before_signal)
    return status


class _Job:
    def __init__(self, ranks: Sequence[Rank], show_all: bool, explain: bool, unblamed: Container[int]) -> None:
        self._explains = explain
        self._unblamed = unblamed
        self._ranks = {rank.assignment.rank: rank for rank in ranks}
        self._processes: Dict[int, Process] = {}
        self._reports = Reports({rank.assignment.rank: rank.report for rank in ranks if rank.report})
        self._unshown = {rank.assignment.rank: b"" for rank in (ranks if show_all else ranks[:1])}
        self._failed_at: Dict[int, float] = {}

    def start(self, rank: Rank, env: Mapping[str, str], cores: Sequence[int]) -> None:
        self._processes[rank.assignment.rank] = Process(rank.command, env, rank.cwd, rank.log, cores)

    def close(self) -> None:
        while self._processes:
            self._processes.popitem()[1].close()

    def supervise(self, signals: List[int], grace: float, before_signal: Callable[[], None]) -> int:
        while self._running() and not signals and self._culprit() is None and not self._deadlocked():
            self._pause()
        culprit = None if signals else self._culprit()
        if self._running():
            before_signal()
        self._end(signals, grace)
        self._show(to_the_end=True)
        status = 128 + signals[0] if signals else 0
        if culprit is not None:
            status = self._blame(culprit)
        fault = self._reports.deadlock() or (self._reports.difference() if culprit is None else None)
        if fault:
            print(fault, file=sys.stderr)
        return status or int(self._deadlocked())

    def _lingering(self) -> List[Process]:
        return [process for process in self._processes.values() if process.lingers()]

    def _running(self) -> bool:
        return any(process.status() is None for process in self._lingering())

    def _deadlocked(self) -> bool:
        fault = self._reports.deadlock()
        return fault is not None and fault.severity == ERROR

    def _culprit(self) -> Optional[int]:
        """The first rank to fail of its own accord. One that only lost a peer is blamed when no other turns up."""
        now = time.monotonic()
        for number, process in self._processes.items():
            if process.status():
                self._failed_at.setdefault(number, now)
        for number in self._failed_at:
            words = "\n".join(self._processes[number].last_lines(1000))
            if not any(phrase in words for phrase in rendezvous.PEER_LEFT):
                return number
        for number, moment in self._failed_at.items():
            if now - moment > _CAUSE_SECONDS or not self._running():
                return number
        return None

    def _end(self, signals: List[int], grace: float) -> None:
        """Ranks that have exited are signalled too, for what they may have left running."""
        for process in self._processes.values():
            process.ask_to_end(signal.SIGINT if signals[:1] == [signal.SIGINT] else signal.SIGTERM)
        deadline = time.monotonic() + grace
        while self._lingering() and time.monotonic() < deadline and signals.count(signal.SIGINT) < 2:
            self._pause()

    def _blame(self, number: int) -> int:
        process = self._processes[number]
        status = process.status() or 0
        if status in self._unblamed:
            return status
        how = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
        if len(self._ranks) > 1:  # A single rank's last lines are on the console already.
            lines = "".join(f"\n    {line}" for line in process.last_lines(_LINES_SHOWN))
            print(f"tf-ascend: rank {number} {how}, which ended the job. From {self._ranks[number].log}:{lines}",
                  file=sys.stderr)
        elif status < 0:
            print(f"tf-ascend: the process {how}.", file=sys.stderr)
        for cause in process.causes() if self._explains else ():
            print(cause, file=sys.stderr)
        return status if status > 0 else 128 - status

    def _pause(self) -> None:
        time.sleep(_POLL_SECONDS)
        self._show()

    def _show(self, to_the_end: bool = False) -> None:
        """Copies new output to stdout. That of several ranks goes by whole lines, each under its rank's number."""
        for number, unshown in self._unshown.items():
            output = unshown + self._processes[number].new_output()
            if len(self._unshown) > 1:
                *lines, self._unshown[number] = re.split(rb"(?<=\n)|(?<=\r)(?=[^\n])", output)
                if to_the_end and self._unshown[number]:
                    lines.append(self._unshown[number] + b"\n")
                output = b"".join(b"[rank %d] %s" % (number, line) for line in lines)
            if output:
                sys.stdout.flush()
                sys.stdout.buffer.write(output)
                sys.stdout.buffer.flush()


def _environment(rank: Rank) -> Dict[str, str]:
    env = {**(os.environ if rank.env is None else rank.env), "PYTHONUNBUFFERED": "1"}
    if rank.report:
        env["TF_ASCEND_REPORT"] = os.path.abspath(rank.report)
    return rank.assignment.environment(env)


@contextlib.contextmanager
def _noting_signals() -> Iterator[List[int]]:
    """Yields the list of the requests to end that have come, in place of obeying them."""
    received: List[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As nohup leaves it.
        numbers += [signal.SIGHUP]
    with contextlib.ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, lambda number, _: received.append(number)))
        yield received
