"""The modules of `npu_bridge` under their TensorFlow 2 names."""
import sys

from npu_bridge import estimator, hccl

__all__ = ["estimator", "hccl"]
sys.modules.update({
    name.replace("npu_bridge", __name__, 1): module for name, module in sys.modules.items()
    if name.startswith("npu_bridge.") and name != "npu_bridge.npu_init"})
