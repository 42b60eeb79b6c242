"""Horovod's TensorFlow and Keras interfaces over tf_ascend's collectives, so that on an NPU they use HCCL."""
from tf_ascend.runner import lacking as _lacking

_lacking.name_what_is_lacking(__name__)
