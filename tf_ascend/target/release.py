"""CANN releases, and the one to check against."""
import os
import re
from typing import NamedTuple, Tuple

from tf_ascend.target import installation
from tf_ascend.target.chip import FIRST_910, chosen_chip

RELEASES = (
    "20.1", "20.2", "5.0.1", "5.0.2", "5.0.3", "5.0.4", "5.1.RC1", "5.1.RC2", "6.0.RC1", "6.0.0", "6.3.RC1", "6.3.RC2",
    "7.0.RC1", "7.0.0", "8.0.RC1", "9.0.0",
)
DEFAULT = "5.0.3"
UNKNOWN = "unknown"
# No 8.x adapter's source is public, so all of them share one entry, which takes what 7.0.0 or 9.0.0 takes.
_ALIASES = {"3.3.0": "5.0.1", "5.1.0": "5.1.RC1", "6.0.1": "6.0.0", "7.0.1": "7.0.0", "8": "8.0.RC1",
            "9.0": "9.0.0", "9.1": "9.0.0", "9.2": "9.0.0"}


class Release(NamedTuple):
    name: str
    like: str  # The entry of RELEASES whose rules apply.
    known: bool

    def since(self, name: str) -> bool:
        return RELEASES.index(self.like) >= RELEASES.index(name)

    @property
    def rebuilds(self) -> bool:
        """Whether a changed input shape rebuilds the device graph instead of failing."""
        return self.since("6.0.0")


def release_named(name: str) -> Release:
    """Patch levels such as 5.0.3.alpha005 count as their release. An unknown one follows the nearest before it."""
    name = re.sub(r"^(cann[ _-]?|v)(?=\d)", "", name, flags=re.IGNORECASE)
    for candidate in (*RELEASES, *_ALIASES):
        if re.match(rf"{re.escape(candidate)}\b", name.upper()):
            return Release(name, _ALIASES.get(candidate, candidate), known=True)
    earlier = [candidate for candidate in RELEASES[2:] if _numbers(candidate) <= _numbers(name)]
    return Release(name, (earlier or RELEASES)[-1], known=False)


def target_release() -> Release:
    """Returns the release that TF_ASCEND_CANN names, else the installed one on `npu`, else one that fits the chip."""
    name = os.environ.get("TF_ASCEND_CANN", "").strip()
    if not name and installation.backend_name() == "npu":
        name = installation.installed_cann() or UNKNOWN
    return release_named(name or (DEFAULT if chosen_chip() in (None, FIRST_910) else RELEASES[-1]))


def _numbers(name: str) -> Tuple[int, ...]:
    """A sort key in which 6.0.RC1 comes before 6.0.0."""
    return tuple(int(number) - 100 * bool(candidate) for candidate, number in re.findall(r"(RC)?(\d+)", name.upper()))
