"""Horovod's TensorFlow and Keras interfaces over tf_ascend's collectives, so that on an NPU they use HCCL."""
