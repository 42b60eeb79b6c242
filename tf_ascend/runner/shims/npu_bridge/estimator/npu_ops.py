"""The vendor's dropout, and the ops that start and stop the device."""
import numbers
from typing import Any, Optional

import tensorflow.compat.v1 as tf

from .._shared import device_only

_stock_dropout = tf.nn.dropout  # Some scripts go on to replace it with ours.


def dropout(x: Any, keep_prob: Any, noise_shape: Any = None, seed: Optional[int] = None,
            name: Optional[str] = None) -> tf.Tensor:
    x = tf.convert_to_tensor(x)
    if isinstance(keep_prob, numbers.Real) and not 0 < float(keep_prob) <= 1:
        raise ValueError(f"keep_prob is the share to keep, above 0 and at most 1, not {keep_prob!r}")
    if isinstance(keep_prob, float) and keep_prob == 1:
        return x
    rate = 1 - tf.convert_to_tensor(keep_prob, x.dtype.base_dtype)
    return device_only(_stock_dropout(x, rate=rate, noise_shape=noise_shape, seed=seed, name=name))


def initialize_system(name: Optional[str] = None) -> tf.Operation:
    """The session that runs it is the first, so its process-wide options hold while it is open."""
    return tf.no_op(name or "NPUInit")


def shutdown_system(name: Optional[str] = None) -> tf.Operation:
    return tf.no_op(name or "NPUShutdown")


NPUInit, NPUShutdown = initialize_system, shutdown_system
