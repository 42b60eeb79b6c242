"""A distribution strategy with one device per process."""
import tensorflow.compat.v1 as tf
from tensorflow.python.distribute.one_device_strategy import OneDeviceExtended

from tf_ascend.device.ranks import rank, size


class NPUExtended(OneDeviceExtended):
    def _experimental_distribute_dataset(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        return dataset.shard(size(), rank())

    @property
    def _num_replicas_in_sync(self) -> int:
        return size()


class NPUStrategy(tf.distribute.Strategy):
    def __init__(self, device: str = "/cpu:0") -> None:
        super().__init__(NPUExtended(self, device))
