"""NPURunConfig and its option objects. They only store values; NPUEstimator turns them into a config."""
import enum
import inspect
import json
import os
from typing import Any, Dict

import tensorflow.compat.v1 as tf

from ..._shared import RELEASE, arguments_for, signature_of
from . import util

__all__ = [
    "DumpConfig", "DynamicInputConfig", "MemoryConfig", "NPURunConfig", "NpuExecutePlacement", "ProfilingConfig",
    "json", "os", "util",
]

# In the order of the vendor's parameters.
_NAMES = """iterations_per_loop* profiling_config model_dir tf_random_seed save_summary_steps save_checkpoints_steps
    save_checkpoints_secs session_config keep_checkpoint_max keep_checkpoint_every_n_hours log_step_count_steps
    distribute enable_data_pre_proc precision_mode enable_reduce_precision* variable_format_optimize* mix_compile_mode*
    hcom_parallel* graph_memory_max_size variable_memory_max_size auto_tune_mode dump_config stream_max_parallel_num
    is_tailing_optimization* horovod_mode graph_run_mode* op_debug_level* enable_scope_fusion_passes
    enable_exception_dump* op_select_implmode optypelist_for_implmode dynamic_input_config aoe_mode work_path
    buffer_optimize* enable_small_channel* fusion_switch_file enable_compress_weight* compress_weight_conf
    op_compiler_cache_mode op_compiler_cache_dir debug_dir hcom_multi_mode* dynamic_input* dynamic_graph_execute_mode*
    dynamic_inputs_shape_range train_distribute eval_distribute local_rank_id local_device_list session_device_id
    distribute_config modify_mixlist op_precision_mode device_type* soc_config hccl_timeout op_wait_timeout
    op_execute_timeout HCCL_algorithm customize_dtypes op_debug_config memory_config experimental_config
    topo_sorting_mode aoe_config_file insert_op_file stream_sync_timeout* event_sync_timeout* external_weight*
    es_cluster_config deterministic* frozen_variable* variable_placement* jit_compile precision_mode_v2
    ac_parallel_enable quant_dumpable input_fusion_size* compile_dynamic_mode graph_max_parallel_model_num*
    export_compile_stat* aicore_num oo_constant_folding* input_batch_cpy* shape_generalization_mode*
    all_tensor_not_empty* auto_multistream_parallel_mode oo_level* optimization_switch"""
_ABSENT = {"auto_tune_mode": RELEASE.since("6.0.0"), "memory_config": not RELEASE.since("5.1.RC2"),
           "experimental_config": not RELEASE.since("5.1.RC2")}
_DEFAULTS: Dict[str, Any] = {
    "save_summary_steps": 0, "keep_checkpoint_max": 5, "keep_checkpoint_every_n_hours": 10000,
    "log_step_count_steps": 100, "enable_data_pre_proc": True, "horovod_mode": False}
if RELEASE.since("7.0.0"):
    _DEFAULTS.update(dynamic_input=None, jit_compile="auto")

_STOCK = inspect.signature(tf.estimator.RunConfig.__init__).parameters
# The vendor keeps the other arguments under a leading underscore.
_PUBLIC = ("iterations_per_loop", "mix_compile_mode", "enable_data_pre_proc", "is_tailing_optimization", "horovod_mode",
           "graph_run_mode", "op_debug_level", "enable_scope_fusion_passes", "enable_exception_dump")


class _Options:
    __signature__: inspect.Signature

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._keep(arguments_for(type(self), args, kwargs))

    def _keep(self, arguments: Dict[str, Any]) -> None:
        vars(self).update({name if name in _PUBLIC else f"_{name}": value for name, value in arguments.items()})


class ProfilingConfig(_Options):
    __signature__ = signature_of("enable_profiling profiling_options", enable_profiling=False)


class DumpConfig(_Options):
    __signature__ = signature_of(
        "enable_dump* dump_path dump_step dump_mode* enable_dump_debug* dump_debug_mode* dump_data* dump_layer")


class MemoryConfig(_Options):
    __signature__ = signature_of(
        "atomic_clean_policy* static_memory_policy* memory_optimization_policy variable_use_1g_huge_page*")


class DynamicInputConfig(_Options):
    _needed = "input_shape dynamic_dims dynamic_node_type" + " compile_hybrid_mode" * RELEASE.since("9.0.0")
    __signature__ = signature_of("input_shape dynamic_dims dynamic_node_type compile_hybrid_mode",
                                 **dict.fromkeys(_needed.split(), inspect.Parameter.empty))


class NPURunConfig(_Options, tf.estimator.RunConfig):
    __signature__ = signature_of(" ".join(name for name in _NAMES.split() if not _ABSENT.get(name)), **_DEFAULTS)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = arguments_for(NPURunConfig, args, kwargs)
        _check(given)
        if given["save_checkpoints_steps"] is None and given["save_checkpoints_secs"] is None:
            given["save_checkpoints_steps"] = 100
        tf.estimator.RunConfig.__init__(self, **{name: value for name, value in given.items() if name in _STOCK})
        self._keep({name: value for name, value in given.items() if name not in _STOCK})


NpuExecutePlacement = enum.Enum(  # type: ignore
    "NpuExecutePlacement", {name.upper(): name for name in ("all", "cube", "vector", "taishan", "dvpp", "host")})


def _check(given: Dict[str, Any]) -> None:
    """As little as the vendor checks."""
    util.check_positive_integer(given["iterations_per_loop"], "iterations_per_loop")
    for name in ("graph_run_mode", "enable_exception_dump"):
        util.check_nonnegative_integer(given[name], name)
    if given["graph_run_mode"] > 1:
        raise ValueError(f"graph_run_mode must be 0 or 1, not {given['graph_run_mode']}")
    kinds = {"mix_compile_mode": bool, "horovod_mode": bool, "dump_config": DumpConfig,
             "dynamic_input_config": DynamicInputConfig}
    for name, kind in kinds.items():
        if not isinstance(given[name], kind) and (kind is bool or given[name] is not None):
            raise ValueError(f"{name} must be a {kind.__name__}, not {given[name]!r}")
    if given["mix_compile_mode"] and given["iterations_per_loop"] != 1:
        raise ValueError("mix_compile_mode=True needs iterations_per_loop=1")
    has_cluster = bool(json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster"))
    has_servers = isinstance(given["distribute"], tf.distribute.experimental.ParameterServerStrategy)
    if has_cluster != has_servers or has_cluster and not given["mix_compile_mode"]:
        raise ValueError("a cluster in TF_CONFIG goes with distribute=ParameterServerStrategy() and "
                         "mix_compile_mode=True")
    if has_cluster:
        given.update(train_distribute=given["distribute"], eval_distribute=given["distribute"])
