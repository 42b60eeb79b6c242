"""The vendor's Python packages: npu_bridge for TensorFlow 1.15, and npu_device for 2.x."""
import importlib
import sys
from typing import Any

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.base.errors import UserError
from tf_ascend.target.installation import TENSORFLOWS, series

PACKAGE = "npu_bridge" if tfcompat.MAJOR == 1 else "npu_device"
_V1 = "npu_bridge" if tfcompat.MAJOR == 1 else "npu_device.compat.v1"


def load() -> None:
    """Attaches the adapter to TensorFlow. It never imports npu_init, which on later releases patches tf.Session."""
    package = _import(PACKAGE)
    if tfcompat.MAJOR > 1 and not getattr(package, "_tf_ascend_enabled", False):
        _enable_v1()
        package._tf_ascend_enabled = True


def module(name: str) -> Any:
    """Returns a module of the adapter by its name under npu_bridge."""
    load()
    return _import(f"{_V1}.{name}")


def ops() -> Any:
    """Returns the module of the adapter's own ops."""
    load()
    return module("helper.helper").get_gen_ops() if tfcompat.MAJOR == 1 else sys.modules[PACKAGE].gen_npu_ops


def _enable_v1() -> None:
    """Loads the passes for sessions. The call would also switch v2 behavior off, in the middle of the user's script."""
    try:
        from npu_device import compat  # The package's attribute: the module `npu_device.compat` has no enable_v1.
        enable = compat.enable_v1
    except (ImportError, AttributeError):
        raise UserError("this npu_device cannot offload sessions. Use that of CANN 5.1.RC1 or later, or TensorFlow "
                        "1.15 with npu_bridge.") from None
    stock, tf.disable_v2_behavior = tf.disable_v2_behavior, lambda: None
    try:
        enable()
    except tf.errors.OpError as error:
        raise _cannot_load("npu_device.compat.v1", error) from error
    finally:
        tf.disable_v2_behavior = stock


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except Exception as error:  # A native library can fail in any way.
        raise _cannot_load(name, error) from error


def _cannot_load(name: str, error: Exception) -> UserError:
    fix = "Source CANN's set_env.sh and use the Python that has the TF Adapter; `tf-ascend doctor` checks both."
    if not TENSORFLOWS.get(series(tfcompat.VERSION)):
        fix = f"The vendor has no adapter for TensorFlow {tfcompat.VERSION}: use 1.15 or 2.6.5, and source set_env.sh."
    return UserError(f"the npu back end cannot load {name} ({type(error).__name__}: {error}). {fix} To work without an "
                     "NPU, set TF_ASCEND_BACKEND=rehearsal.")
