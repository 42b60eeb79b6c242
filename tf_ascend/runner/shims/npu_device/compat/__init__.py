"""The switch to graphs and sessions."""
import tensorflow.compat.v1 as tf


def enable_v1() -> None:
    tf.disable_v2_behavior()
