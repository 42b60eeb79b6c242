"""The star import of TensorFlow 2. Its `tf` is TensorFlow 2 itself, and it has no loss scaling."""
# ruff: noqa: F401, F403, F821, I001
from npu_bridge.npu_init import *

import tensorflow as tf

del ExponentialUpdateLossScaleManager, FixedLossScaleManager, NPULossScaleOptimizer  # type: ignore
