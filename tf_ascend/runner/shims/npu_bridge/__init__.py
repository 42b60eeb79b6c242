"""A stand-in for the vendor's adapter, served by `tf-ascend run` where the real one is absent.

It keeps the vendor's traps, so that a script meets here what it would meet on the chip.
"""
from tf_ascend.runner import lacking as _lacking

_lacking.name_what_is_lacking(__name__)

from .estimator.npu import npu_estimator  # noqa: E402
from .hccl import hccl_ops  # noqa: E402

__all__ = ["estimator", "hccl", "hccl_ops", "npu_estimator"]
__version__ = "1.15.0"  # Every release says so.
