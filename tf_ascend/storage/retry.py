"""Trying again while a fault may pass."""
import random
import time
from typing import Callable, TypeVar

Result = TypeVar("Result")

ATTEMPTS = 5
_FIRST_PAUSE_SECONDS = 0.2


def retry(attempt: Callable[[], Result], may_pass: Callable[[Exception], bool]) -> Result:
    """Returns what `attempt` returns, calling it up to ATTEMPTS times with growing pauses. Raises its last error."""
    for failures in range(ATTEMPTS - 1):
        try:
            return attempt()
        except Exception as error:
            if not may_pass(error):
                raise
        time.sleep(_FIRST_PAUSE_SECONDS * 2**failures * random.SystemRandom().uniform(0.5, 1))
    return attempt()
