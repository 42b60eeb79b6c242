"""The helpers that `npu_init` defines. They live here, so that its star import brings no name of ours."""
from typing import Any, Dict, List, Tuple

import tensorflow.compat.v1 as tf
from hccl.manage import api
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig

from tf_ascend import tfcompat
from tf_ascend.device.ranks import rank
from tf_ascend.options.entry import NPU_OPTIMIZER

from ._shared import RELEASE, add_entry
from .estimator import npu_ops
from .estimator.npu.npu_callbacks import NPUBroadcastGlobalVariablesCallback
from .estimator.npu.npu_hook import NPUBroadcastGlobalVariablesHook
from .estimator.npu.npu_optimizer import KerasDistributeOptimizer, NPUDistributedOptimizer

__all__ = [
    "NpuEmptyHook", "close_session", "experimental_options", "get_npu_local_rank_id", "get_npu_rank_id",
    "get_npu_rank_size", "init_resource", "npu_callbacks_append", "npu_clear_session", "npu_config_proto",
    "npu_graph_options", "npu_hooks_append", "npu_keras_optimizer", "npu_optimizer_options", "npu_run_config_init",
    "npu_tf_optimizer", "set_keras_session_npu_config", "shutdown_resource",
]

_PASSES = ("function_optimization", "constant_folding", "shape_optimization", "arithmetic_optimization",
           "loop_optimization", "dependency_optimization", "layout_optimizer")
experimental_options = {"disable_model_pruning": False, **dict.fromkeys(_PASSES, RewriterConfig.ON)}

_place: Dict[str, int] = {}  # What init_resource learnt.


def npu_optimizer_options(optimizer_options: Any = None) -> tf.OptimizerOptions:
    optimizer_options = _or_new(optimizer_options, tf.OptimizerOptions)
    optimizer_options.global_jit_level = tf.OptimizerOptions.OFF
    return optimizer_options


def npu_graph_options(graph_options: Any = None) -> tf.GraphOptions:
    graph_options = _or_new(graph_options, tf.GraphOptions)
    npu_optimizer_options(graph_options.optimizer_options)
    return graph_options


def npu_config_proto(config_proto: Any = None) -> tf.ConfigProto:
    """Changes the config in place."""
    config = _or_new(config_proto, tf.ConfigProto)
    rewrites = npu_graph_options(config.graph_options).rewrite_options
    is_new = all(entry.name != NPU_OPTIMIZER for entry in rewrites.custom_optimizers)
    if is_new:
        add_entry(config, {})
    if is_new or not RELEASE.since("7.0.0"):
        rewrites.memory_optimization = RewriterConfig.OFF
    rewrites.remapping = RewriterConfig.OFF
    config.allow_soft_placement, config.log_device_placement = True, False
    return config


def npu_run_config_init(run_config: Any = None) -> tf.estimator.RunConfig:
    run_config = _or_new(run_config, tf.estimator.RunConfig)
    tfcompat.set_session_config(run_config, npu_config_proto(run_config.session_config))
    return run_config


def set_keras_session_npu_config(config: Any = None) -> tf.Session:
    sess = tf.Session(config=npu_config_proto(config))
    tf.keras.backend.set_session(sess)
    return sess


def npu_clear_session(config: Any = None) -> None:
    tf.keras.backend.clear_session()
    set_keras_session_npu_config(config)


def init_resource(config: Any = None) -> Tuple[tf.Session, tf.Operation]:
    start, shutdown = npu_ops.initialize_system(), npu_ops.shutdown_system()
    sess = tf.Session(config=npu_config_proto(config))
    sess.run(start)
    _place.update(rank_id=api.get_rank_id(), local_rank_id=api.get_local_rank_id(), rank_size=api.get_rank_size(),
                  local_rank_size=api.get_local_rank_size())
    return sess, shutdown


def shutdown_resource(sess: tf.Session, npu_shutdown: tf.Operation) -> None:
    sess.run(npu_shutdown)


def close_session(sess: tf.Session) -> None:
    sess.close()


def get_npu_rank_id() -> int:
    return _learnt("rank_id")


def get_npu_local_rank_id() -> int:
    return _learnt("local_rank_id")


def get_npu_rank_size() -> int:
    return _learnt("rank_size")


def get_npu_local_rank_size() -> int:
    return _learnt("local_rank_size")


def npu_hooks_append(hooks_list: Any = ()) -> List[Any]:
    """Anything but a list is discarded, a tuple of hooks too."""
    hooks = _or_new(hooks_list, list)
    hooks.append(NPUBroadcastGlobalVariablesHook(0, rank()))
    return hooks


def npu_callbacks_append(callbacks_list: Any = ()) -> List[Any]:
    callbacks = _or_new(callbacks_list, list)
    callbacks.append(NPUBroadcastGlobalVariablesCallback(0))
    return callbacks


def npu_tf_optimizer(opt: Any) -> NPUDistributedOptimizer:
    return NPUDistributedOptimizer(opt)


def npu_keras_optimizer(opt: Any) -> KerasDistributeOptimizer:
    return KerasDistributeOptimizer(opt)


class NpuEmptyHook(tf.train.SessionRunHook):
    """What the vendor's converter puts in the place of a hook that it removes."""


def _or_new(given: Any, kind: type) -> Any:
    return given if isinstance(given, kind) else kind()


def _learnt(name: str) -> int:
    if not _place:
        raise NameError(f"get_npu_{name}() fails until init_resource() has been called, on the chip too. "
                        f"Call that first, or use hccl's get_{name}().")
    return _place[name]
