"""A shim for CANN's `hccl`, served by `tf-ascend run` where the real one is absent."""
from tf_ascend.runner import lacking as _lacking

_lacking.name_what_is_lacking(__name__)
