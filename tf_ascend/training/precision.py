"""Choosing the precision of single ops."""
from typing import ContextManager

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.target.float16 import KEEP_DTYPE


def keep_float32() -> ContextManager[None]:
    """Ops that are made inside the block stay in float32, where the chip has a kernel for that.

        with keep_float32():
            loss = tf.reduce_sum(tf.square(error))

    Their gradients are made later, and follow the precision mode. The first 910 has no float32 convolution.
    """
    return tfcompat.attr_scope({KEEP_DTYPE: tf.AttrValue(i=1)})
