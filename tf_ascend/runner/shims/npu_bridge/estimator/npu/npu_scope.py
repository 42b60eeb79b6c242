"""Scopes that mark ops for the graph engine. Only the first changes a rehearsal."""
from typing import Any, ContextManager

import tensorflow.compat.v1 as tf

from ..._shared import marking
from .npu_config import NpuExecutePlacement


def without_npu_compile_scope() -> ContextManager[None]:
    """Under mixed compilation, the ops made inside stay on the host."""
    return marking(_without_npu_compile=tf.AttrValue(b=True))


def keep_dtype_scope() -> ContextManager[None]:
    return marking(_keep_dtype=tf.AttrValue(i=1))


def npu_variable_scope(placement: Any = NpuExecutePlacement["ALL"]) -> ContextManager[None]:
    return marking(_variable_placement=tf.AttrValue(s=placement.value.encode()))


def npu_stage_scope(stage: int) -> ContextManager[None]:
    return marking(_stage_level=tf.AttrValue(i=stage))


def disable_autofuse() -> ContextManager[None]:
    return marking(_disable_autofuse_scope=tf.AttrValue(b=True))


def limit_core_num_scope(op_aicore_num: str = "0", op_vectorore_num: str = "0") -> ContextManager[None]:
    if not (isinstance(op_vectorore_num, str) and op_vectorore_num.isdecimal() and int(op_vectorore_num)):
        raise ValueError(f"op_vectorore_num must be a number above 0, as text, not {op_vectorore_num!r}")
    return marking(_op_vectorcore_num=tf.AttrValue(s=op_vectorore_num.encode()))
