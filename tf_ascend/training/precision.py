"""Choosing the precision of single ops."""
from typing import ContextManager

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.target.float16 import KEEP_DTYPE


def keep_float32() -> ContextManager[None]:
    """Keeps the ops that are made inside the block in float32, where the chip has a kernel for that.

    Their gradients are made later, and follow the precision mode. The first 910 has no float32 convolution.

    >>> error = tf.matmul(tf.random.uniform([100, 1], 30, 31), tf.ones([1, 1]))
    >>> with tf_ascend.keep_float32():
    ...     loss = tf.reduce_sum(tf.square(error))
    >>> with tf_ascend.Session(precision_mode="allow_mix_precision") as sess:
    ...     print(sess.run(loss) > 65504)
    True
    """
    return tfcompat.attr_scope({KEEP_DTYPE: tf.AttrValue(i=1)})
