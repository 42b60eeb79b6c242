"""The base of optimizers that stand in front of another."""
from typing import List, Optional, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat


class WrappingOptimizer(tf.train.Optimizer):
    def __init__(self, optimizer: tf.train.Optimizer) -> None:
        super().__init__(use_locking=False, name=optimizer.get_name())
        self._optimizer = optimizer
        tfcompat.share_state(self, optimizer)

    def __getnewargs__(self) -> Tuple[tf.train.Optimizer]:
        return (self._optimizer,)  # An Estimator makes a deep copy of its params.

    def get_slot(self, var: tf.Variable, name: str) -> Optional[tf.Variable]:
        return self._optimizer.get_slot(var, name)

    def get_slot_names(self) -> List[str]:
        return self._optimizer.get_slot_names()

    def variables(self) -> List[tf.Variable]:
        return self._optimizer.variables()
