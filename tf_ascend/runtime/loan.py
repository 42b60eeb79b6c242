"""Lending the device's variables to a host stage, so that no write is lost to an error or to another thread."""
import contextlib
from typing import Any, Callable, Dict, Iterable, List, Sequence

import tensorflow.compat.v1 as tf

from tf_ascend.graph.signature import Step

Part = Callable[..., None]  # Runs one stage of a call.


class Loan:
    """Marks a host stage and the copies around it: two stages before if it reads, and two after if it writes."""

    def __init__(self, reads: Sequence[str], writes: Sequence[str], locks: Dict[str, Any]) -> None:
        """`locks` guard the host's copies of those variables, by name."""
        self._reads, self._writes, self._locks = set(reads), set(writes), locks

    def run(self, parts: Sequence[Part], *arguments: Any) -> None:
        work = 2 if self._reads else 0
        with contextlib.ExitStack() as until_returned:
            with contextlib.ExitStack() as until_copied:
                for name in sorted(self._locks):  # One order, so that no two threads wait for each other.
                    (until_returned if name in self._writes else until_copied).enter_context(self._locks[name])
                _run_all(parts[:work], arguments)
            try:
                parts[work](*arguments)
            except tf.errors.OpError:  # A loop that meets the end of its data keeps the steps that it has taken.
                if self._writes <= self._reads:  # Else a copy may be one that nothing has set.
                    _run_all(parts[work + 1:], arguments)
                raise
            _run_all(parts[work + 1:], arguments)


def between_loans(step: Step, writes: Iterable[str], locks: Dict[str, Any]) -> Step:
    """Returns a device stage that waits while another thread has borrowed a variable that it writes."""
    names = sorted(writes)

    def run(values: Sequence[Any], options: Any, metadata: Any) -> List[Any]:
        with contextlib.ExitStack() as held:
            for name in names if locks else ():
                if name in locks:
                    held.enter_context(locks[name])
            results = step(values, options, metadata)
        return results

    return run


def _run_all(parts: Sequence[Part], arguments: Sequence[Any]) -> None:
    for part in parts:
        part(*arguments)
