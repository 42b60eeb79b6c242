"""The device's profiler. A rehearsal has no device, so it writes no profile."""
import contextlib


class Profiler(contextlib.nullcontext):
    def __init__(self, *, level: str = "L0", aic_metrics: str = "", output_path: str = "") -> None:
        if not all(isinstance(value, str) for value in (level, aic_metrics, output_path)):
            raise ValueError("level, aic_metrics and output_path must be text")
        super().__init__(self)

    def start(self) -> None:
        """Starts the profile."""

    def stop(self) -> None:
        """Ends the profile."""
