"""What most ported scripts import with a star. Like the vendor's, that rebinds `tf`, `os`, `session` and `util`."""
# ruff: noqa: F401, F403
import os

import tensorflow as tf
from hccl.manage.api import (
    create_group,
    destroy_group,
    get_group_rank_from_world_rank,
    get_local_rank_id,
    get_local_rank_size,
    get_rank_id,
    get_rank_size,
    get_world_rank_from_group_rank,
)
from hccl.split.api import set_split_strategy_by_idx, set_split_strategy_by_size
from tensorflow.core.protobuf import config_pb2, rewriter_config_pb2
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig
from tensorflow.python.client import session
from tensorflow.python.training import session_run_hook

from tf_ascend.runner import ported as _ported
from tf_ascend.runtime.process import PROCESS as _PROCESS

from . import _recipes, _shared
from ._recipes import *
from .estimator import npu_ops
from .estimator.npu import keras_to_npu, npu_rnn, npu_scope, npu_strategy, util
from .estimator.npu.npu_callbacks import NPUBroadcastGlobalVariablesCallback
from .estimator.npu.npu_config import DumpConfig, DynamicInputConfig, NPURunConfig, ProfilingConfig
from .estimator.npu.npu_estimator import NPUEstimator, NPUEstimatorSpec
from .estimator.npu.npu_hook import NPUBroadcastGlobalVariablesHook, NPUCheckpointSaverHook, NPUOutputTensorHook
from .estimator.npu.npu_loss_scale_manager import ExponentialUpdateLossScaleManager, FixedLossScaleManager
from .estimator.npu.npu_loss_scale_optimizer import NPULossScaleOptimizer
from .estimator.npu.npu_optimizer import (
    KerasDistributeOptimizer,
    NPUDistributedOptimizer,
    NPUOptimizer,
    npu_allreduce,
    npu_distributed_optimizer_wrapper,
)
from .estimator.npu_unary_ops import npu_unary_ops
from .hccl import hccl_ops

if not tf.__version__.startswith("1."):
    tf = tf.compat.v1

if _shared.RELEASE.since("8.0.RC1"):
    from .npu_cpu import npu_cpu_ops
    from .profiler import profiler
    from .scoped_graph_manager import scoped_graph_manager

if _shared.RELEASE.since(_ported.PATCHES_SESSIONS):  # The vendor's later names came at about the same time.
    backend = tf.keras.backend

    from ._recipes import get_npu_local_rank_size
    from .estimator.npu import npu_plugin
    from .estimator.npu.npu_config import MemoryConfig
    from .estimator.npu.npu_hook import SetIterationsVarHook, TellMeStepOrLossHook

    if not _shared.RELEASE.since("9.0.0"):
        from . import embedding as npu_embedding
    _PROCESS.policies.insert(0, _recipes.npu_config_proto)
