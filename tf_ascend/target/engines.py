"""The preset engines of ModelArts that have TensorFlow 1.15. All of them are for the first 910."""
from typing import Optional

from tf_ascend.target import Target
from tf_ascend.target.chip import FIRST_910

ENGINES = {
    "5.0.2": "tensorflow_1.15-cann_5.0.2-py_37-euler_2.8.3-aarch64",
    "5.0.3": "tensorflow_1.15-cann_5.0.3-py_3.7-euler_2.8.3-aarch64",
    "5.0.4": "tensorflow_1.15-cann_5.0.4-py_3.7-euler_2.8.3-aarch64",
    "5.1.RC1": "tensorflow_1.15-cann_5.1.0-py_3.7-euler_2.8.3-aarch64",
    "5.1.RC2": "tensorflow_1.15-cann_5.1.0-py_3.7-euler_2.8.3-aarch64",
}


def engine_for(target: Target) -> Optional[str]:
    """Returns the preset engine that fits the target, or None if the job needs a custom image."""
    return ENGINES.get(target.release.like) if target.chip.name == FIRST_910.name else None


def describe_engine(target: Target) -> str:
    """Returns what to choose in the console."""
    return engine_for(target) or f"a custom image with TensorFlow and its adapter, for {target.describe()}"
