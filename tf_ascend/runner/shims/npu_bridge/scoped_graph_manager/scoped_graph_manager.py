"""On the chip, this frees the memory of the graphs that ran inside it. That changes no value."""
import contextlib


class ScopedGraphManager(contextlib.nullcontext):
    def __init__(self) -> None:
        super().__init__(self)

    def start(self) -> None:
        """Starts to note graphs."""

    def stop(self) -> None:
        """Frees the noted graphs."""
