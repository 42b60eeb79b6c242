"""What a run is for: the back end, the CANN release and the chip. Loads no TensorFlow."""
from typing import NamedTuple

from tf_ascend.target.installation import backend_name
from tf_ascend.target.release import Release, target_release


class Target(NamedTuple):
    backend: str
    release: Release


def find_target() -> Target:
    """Returns the target that the environment and this machine give. A session asks once, and passes it down."""
    return Target(backend_name(), target_release())
