"""What a run is for: the back end, the CANN release and the chip. Loads no TensorFlow."""
import os
from typing import NamedTuple, Tuple

from tf_ascend.base.errors import UserError
from tf_ascend.target.chip import A2, FIRST_910, Chip, chosen_chip, installed_chip
from tf_ascend.target.installation import backend_name, inf_nan_enabled
from tf_ascend.target.release import Release, target_release


class Target(NamedTuple):
    backend: str
    release: Release
    chip: Chip = FIRST_910

    def describe(self) -> str:
        """Returns the release and the chip in words, such as "CANN 5.0.3, chip 910"."""
        return f"CANN {self.release.name}, chip {self.chip.name}"

    def tensorflows(self) -> Tuple[str, ...]:
        """Returns the TensorFlows whose sessions this release's adapters can offload."""
        return ("1.15", "2.6.5") if self.release.since("5.1.RC1") else ("1.15",)

    def saturates(self) -> bool:
        """Returns whether an overflow now gives the largest number and sets a flag, instead of inf or NaN.

        A script can switch the mode of a later chip, so ask when the answer is needed.
        """
        enabled = inf_nan_enabled() if self.backend == "npu" else None
        if enabled is not None:
            return not enabled
        switched_off = os.environ.get("INF_NAN_MODE_ENABLE", "").strip() == "0"
        return self.chip.saturates or switched_off or not self.release.since("7.0.RC1")


def find_target() -> Target:
    """Returns the target that the environment and this machine give. A session asks once, and passes it down."""
    backend, release, chip = backend_name(), target_release(), chosen_chip()
    if chip is None and backend == "npu":
        chip = installed_chip() or _likely_chip(release)
        if not os.environ.get("TF_ASCEND_CANN", "").strip():
            return Target(backend, release, chip)  # What the machine has is possible.
    chip = chip or FIRST_910
    if not release.since(chip.first_release):
        raise UserError(f"CANN {release.name} does not run on the {chip.name} chip, which needs {chip.first_release} "
                        "or later. Change or unset TF_ASCEND_CANN or TF_ASCEND_CHIP.")
    return Target(backend, release, chip)


def _likely_chip(release: Release) -> Chip:
    """Returns the chip whose rules apply when the driver does not answer."""
    if not release.since(A2.first_release):
        return FIRST_910
    return (A2 if inf_nan_enabled() else FIRST_910)._replace(name="unknown", known=False)
