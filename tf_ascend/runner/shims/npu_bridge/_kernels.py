"""The vendor's generated op wrappers."""
from typing import Any, Optional

import tensorflow.compat.v1 as tf

from tf_ascend.training import ops


def gelu(features: Any, name: Optional[str] = None) -> tf.Tensor:
    return tf.identity(ops.gelu(features), name or "Gelu")
