"""Stands in for Huawei's MoXing under `tf-ascend run`, and serves `mox.file` through the OBS SDK."""
from typing import Any

from . import file

__all__ = ["file"]
STAND_IN = True  # So that tf_ascend.storage does not take this for the real one and call back in.


def __getattr__(name: str) -> Any:
    raise AttributeError(f"tf_ascend's stand-in for MoXing serves only moxing.file, not moxing.{name}")
