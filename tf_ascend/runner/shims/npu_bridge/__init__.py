"""A shim for the vendor's adapter, served by `tf-ascend run` where the real one is absent.

It keeps the vendor's traps, so that a script meets here what it would meet on the chip.
"""
import sys as _sys

import tensorflow.compat.v1 as _tf

from tf_ascend import tfcompat as _tfcompat
from tf_ascend.runner import lacking as _lacking
from tf_ascend.target.installation import require_supported as _require_supported

if not hasattr(_tf, "estimator"):
    _require_supported(_tfcompat.VERSION, "The shim of the adapter")
if _tfcompat.MAJOR > 1 and "npu_device" not in _sys.modules:
    _tf.disable_v2_behavior()  # A script that imports npu_bridge is written for 1.15.
_lacking.name_what_is_lacking(__name__)

from .estimator.npu import npu_estimator  # noqa: E402
from .hccl import hccl_ops  # noqa: E402

__all__ = ["estimator", "hccl", "hccl_ops", "npu_estimator"]
__version__ = "1.15.0"  # Every release says so.
