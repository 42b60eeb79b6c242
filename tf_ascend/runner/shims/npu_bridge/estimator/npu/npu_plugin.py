"""Starting the graph engine ahead of all sessions, which pins its process-wide options; and the overflow mode."""
import os
import types
from typing import Any, List

import tensorflow.compat.v1 as tf

from tf_ascend.runner.ported import options_in
from tf_ascend.runtime.process import PROCESS
from tf_ascend.target import find_target

from ..._shared import RELEASE, add_entry, arguments_for, signature_of

_holders: List[tf.Session] = []  # An open session pins them just so.


def npu_resource_init(*args: Any, **kwargs: Any) -> None:
    config = tf.ConfigProto()
    given = options_in(types.SimpleNamespace(**arguments_for(npu_resource_init, args, kwargs)))
    if not RELEASE.since("7.0.0") and "precision_mode_v2" not in given and "precision_mode" not in given:
        given["precision_mode"] = PROCESS.implied_precision_mode = "allow_fp32_to_fp16"
    add_entry(config, given)
    _holders.append(tf.Session(graph=tf.Graph(), config=config))


_NAMES = """graph_run_mode* op_debug_level enable_profiling profiling_options auto_tune_mode precision_mode
    enable_scope_fusion_passes enable_exception_dump* aoe_mode work_path op_compiler_cache_mode op_compiler_cache_dir
    debug_dir hcom_multi_mode* distribute_config aoe_config_file precision_mode_v2 export_compile_stat* aicore_num
    oo_constant_folding* input_batch_cpy* oo_level* optimization_switch"""
npu_resource_init.__signature__ = signature_of(  # type: ignore
    _NAMES.replace("auto_tune_mode", "") if RELEASE.since("9.0.0") else _NAMES, enable_profiling=False)


def npu_resource_shutdown() -> None:
    while _holders:
        _holders.pop().close()


def set_device_sat_mode(mode: int) -> None:
    """Makes a chip after the first 910 saturate (0), or give inf and NaN (1)."""
    os.environ["INF_NAN_MODE_ENABLE"] = str(int(mode))


def is_inf_nan_enabled() -> bool:
    return not find_target().saturates()
