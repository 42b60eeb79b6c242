"""A distribution strategy with one device per process."""
import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.device.ranks import rank, size

NPUExtended = tfcompat.sharding_extended(size, rank)


class NPUStrategy(tf.distribute.Strategy):
    def __init__(self, device: str = "/cpu:0") -> None:
        super().__init__(NPUExtended(self, device))
