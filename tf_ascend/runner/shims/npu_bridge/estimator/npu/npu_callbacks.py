"""Keras callbacks."""
from typing import Any

import tensorflow.compat.v1 as tf

from tf_ascend.device.ranks import size
from tf_ascend.training import distributed


class NPUBroadcastGlobalVariablesCallback(tf.keras.callbacks.Callback):
    def __init__(self, root_rank: int) -> None:
        super().__init__()
        self.root_rank, self.broadcast_done = root_rank, size() == 1

    def on_batch_begin(self, batch: int, logs: Any = None) -> None:
        if not self.broadcast_done:
            sess = tf.keras.backend.get_session()  # It initializes Keras's variables.
            ready = [variable for variable in tf.global_variables() if getattr(variable, "_keras_initialized", False)]
            sess.run(distributed.broadcast_from(self.root_rank, ready))
        self.broadcast_done = True
