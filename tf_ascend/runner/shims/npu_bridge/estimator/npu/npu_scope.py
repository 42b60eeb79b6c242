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
