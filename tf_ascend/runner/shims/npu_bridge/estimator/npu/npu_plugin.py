"""Starting the graph engine ahead of all sessions, which pins its process-wide options."""
import types
from typing import Any, List

import tensorflow.compat.v1 as tf

from tf_ascend.runner.ported import options_in

from ..._shared import add_entry, arguments_for, signature_of

_holders: List[tf.Session] = []  # An open session pins them just so.


def npu_resource_init(*args: Any, **kwargs: Any) -> None:
    config = tf.ConfigProto()
    given = {"precision_mode": "allow_fp32_to_fp16", **options_in(
        types.SimpleNamespace(**arguments_for(npu_resource_init, args, kwargs)))}
    add_entry(config, given)
    _holders.append(tf.Session(graph=tf.Graph(), config=config))


npu_resource_init.__signature__ = signature_of(  # type: ignore
    """graph_run_mode* op_debug_level* enable_profiling profiling_options auto_tune_mode precision_mode
    enable_scope_fusion_passes enable_exception_dump* aoe_mode work_path op_compiler_cache_mode op_compiler_cache_dir
    debug_dir hcom_multi_mode* distribute_config aoe_config_file precision_mode_v2""", enable_profiling=False)


def npu_resource_shutdown() -> None:
    while _holders:
        _holders.pop().close()
