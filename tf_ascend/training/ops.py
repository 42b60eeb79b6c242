"""Ops that have a faster kernel of the vendor's on the NPU."""
import numbers
from typing import Any, Optional

import tensorflow.compat.v1 as tf

from tf_ascend import backends


def dropout(x: Any, *, rate: Any, seed: Optional[int] = None) -> tf.Tensor:
    """Returns `x` with some elements set to zero and the rest scaled up.

    On the NPU it uses the vendor's kernel, which has its own random numbers. Elsewhere it is `tf.nn.dropout`.

    >>> hidden = tf_ascend.ops.dropout(tf.ones([8, 4]), rate=0.1)

    Args:
        x: A float tensor.
        rate: The probability of a zero, as a number or a scalar tensor.
        seed: The op's random seed.

    Raises:
        ValueError: `rate` is a number below 0, or 1 or more.
    """
    x = tf.convert_to_tensor(x)
    if not isinstance(rate, numbers.Real):
        return backends.current().dropout(x, tf.cast(rate, x.dtype.base_dtype), seed)
    if not 0 <= float(rate) < 1:
        raise ValueError(f"rate is the share to drop, from 0 up to but not including 1, not {rate!r}")
    return backends.current().dropout(x, float(rate), seed) if rate else x


def gelu(x: Any) -> tf.Tensor:
    """Returns the Gaussian error linear unit of `x`, in the tanh form that BERT and the vendor's kernel use.

    >>> hidden = tf.layers.dense(tf.ones([8, 4]), 16, tf_ascend.ops.gelu)
    """
    return backends.current().gelu(tf.convert_to_tensor(x))
