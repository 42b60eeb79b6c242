"""An RNN without a while_loop."""
from typing import Any, Tuple

import tensorflow.compat.v1 as tf


def npu_dynamic_rnn(cell: Any, inputs: tf.Tensor, initial_state: Any = None, dtype: Any = None,
                    sequence_length: Any = None, scope: Any = None) -> Tuple[tf.Tensor, Any]:
    """Time is the first axis, and its length must be known."""
    outputs, state = tf.nn.static_rnn(cell, tf.unstack(inputs), initial_state, dtype, sequence_length, scope)
    return tf.stack(outputs), state
