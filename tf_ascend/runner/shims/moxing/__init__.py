"""Stands in for Huawei's MoXing under `tf-ascend run`, and serves `mox.file` through tf_ascend.storage."""
from typing import Any

from . import file, framework

__all__ = ["file", "framework"]
IS_SHIM = True  # So that tf_ascend.storage does not take this for the real one and call back in.


def __getattr__(name: str) -> Any:
    raise AttributeError(f"tf_ascend's shim for MoXing serves only moxing.file, not moxing.{name}")
