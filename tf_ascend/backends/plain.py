"""The `plain` back end: stock TensorFlow."""
from tf_ascend.backends.base import Backend


class Plain(Backend):
    def describe(self) -> str:
        return "computing on stock TensorFlow, with the config as given; no NPU is used"
