"""Holds `npu_unary_ops.gelu`."""
from .. import _kernels as npu_unary_ops

__all__ = ["npu_unary_ops"]
