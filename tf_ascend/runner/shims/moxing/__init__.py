"""Stands in for Huawei's MoXing under `tf-ascend run`, and serves `mox.file` through tf_ascend.storage."""
from tf_ascend.runner import lacking as _lacking

_lacking.name_what_is_lacking(__name__)

from . import file, framework  # noqa: E402

__all__ = ["file", "framework"]
IS_SHIM = True  # So that tf_ascend.storage does not take this for the real one and call back in.
