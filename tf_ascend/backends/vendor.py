"""The vendor's Python packages: npu_bridge for TensorFlow 1.15, and npu_device for 2.x."""
import importlib
import sys
from typing import Any

from tf_ascend import tfcompat
from tf_ascend.base.errors import UserError

PACKAGE = "npu_bridge" if tfcompat.MAJOR == 1 else "npu_device"
_V1 = "npu_bridge" if tfcompat.MAJOR == 1 else "npu_device.compat.v1"


def load() -> None:
    """Attaches the adapter to TensorFlow. It never imports npu_init, which on later releases patches tf.Session."""
    package = _import(PACKAGE)
    if tfcompat.MAJOR > 1 and not getattr(package, "_tf_ascend_enabled", False):
        _import("npu_device.compat").enable_v1()
        package._tf_ascend_enabled = True


def module(name: str) -> Any:
    """Returns a module of the adapter by its name under npu_bridge."""
    load()
    return _import(f"{_V1}.{name}")


def ops() -> Any:
    """Returns the module of the adapter's own ops."""
    load()
    return module("helper.helper").get_gen_ops() if tfcompat.MAJOR == 1 else sys.modules[PACKAGE].gen_npu_ops


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except Exception as error:  # A native library can fail in any way.
        raise UserError(
            f"the npu back end cannot load {name} ({type(error).__name__}: {error}). Source CANN's set_env.sh and "
            "use the Python that has the TF Adapter; `tf-ascend doctor` checks both. To work without an NPU, set "
            "TF_ASCEND_BACKEND=rehearsal.") from error
