"""A shim of the vendor's adapter for TensorFlow 2. It serves the `compat.v1` side, as the `npu_bridge` shim does."""
from npu_bridge.estimator.npu.npu_plugin import is_inf_nan_enabled, set_device_sat_mode

from tf_ascend.runner import lacking as _lacking

_lacking.name_what_is_lacking(__name__)

from . import compat  # noqa: E402

__all__ = ["compat", "is_inf_nan_enabled", "set_device_sat_mode"]
