"""NPUEstimator and its spec."""
import os
import tempfile
import time
from typing import Any, Callable, List, Optional

import tensorflow as tf
import tensorflow.compat.v1 as v1

from tf_ascend import tfcompat
from tf_ascend.runner.ported import options_in
from tf_ascend.runtime.process import PROCESS
from tf_ascend.target.ops import LOOP_OP

from ..._shared import RELEASE, add_entry, job_info
from ...hccl import hccl_ops
from .. import npu_ops
from . import util
from .npu_config import NPURunConfig
from .npu_hook import NPUBroadcastGlobalVariablesHook, NPUCheckpointSaverHook, SetIterationsVarHook

# Scripts lean on the modules that the vendor's star import lets through.
__all__ = ["NPUBroadcastGlobalVariablesHook", "NPUCheckpointSaverHook", "NPUEstimator", "NPUEstimatorSpec",
           "NPURunConfig", "SetIterationsVarHook", "hccl_ops", "npu_ops", "os", "tf", "time", "util"]

# An explicit list without "remap" is how NPUEstimator keeps remapping off.
_GRAPH_PASSES = ("pruning", "function", "constfold", "shape", "arithmetic", "loop", "dependency", "layout")


class NPUEstimatorSpec(v1.estimator.EstimatorSpec):
    """`host_call` is a function that makes host ops, and the list or dict of tensors that it takes."""

    def __new__(cls, mode: str, predictions: Any = None, loss: Any = None, train_op: Any = None,
                eval_metric_ops: Any = None, export_outputs: Any = None, training_chief_hooks: Any = None,
                training_hooks: Any = None, scaffold: Any = None, evaluation_hooks: Any = None,
                prediction_hooks: Any = None, host_call: Any = None) -> "NPUEstimatorSpec":
        if host_call is not None and mode != v1.estimator.ModeKeys.PREDICT:
            hook = _HostCallHook(*host_call)
            training_hooks, evaluation_hooks = [hook, *(training_hooks or ())], [hook, *(evaluation_hooks or ())]
        return super().__new__(cls, mode, predictions, loss, train_op, eval_metric_ops, export_outputs,
                               training_chief_hooks, training_hooks, scaffold, evaluation_hooks, prediction_hooks)


class NPUEstimator(v1.estimator.Estimator):
    """Unlike `tf_ascend.Estimator`, it runs whole loops only, and so overshoots the last step."""

    def __init__(self, model_fn: Any = None, model_dir: Optional[str] = None, config: Any = None, params: Any = None,
                 job_start_file: str = "", warm_start_from: Any = None) -> None:
        if not isinstance(config, NPURunConfig):
            raise ValueError(f"NPUEstimator needs an NPURunConfig as its config, not {config!r}")
        config = _with_entry(config)
        job = job_info(job_start_file)
        if not job:
            raise ValueError("NPUEstimator needs JOB_ID, or a job_start_file. Set JOB_ID before the first NPUEstimator "
                             "is made; `tf-ascend run` does so without --as-is.")
        model_dir = model_dir or config.model_dir or tempfile.mkdtemp(prefix="model_dir_", dir=os.getcwd())
        warm_start_from = warm_start_from or job.get("local_checkpoint_dir") or os.environ.get("RESTORE_FROM")
        super().__init__(_with_hooks(model_fn, str(model_dir), config), model_dir, config, params, warm_start_from)

    def _assert_members_are_not_overridden(self) -> None:
        """The vendor's lets subclasses override anything."""


def _with_entry(config: Any) -> Any:
    """It goes into the caller's ConfigProto, and its defaults win over an entry that is already there."""
    options = {**options_in(config), "use_off_line": True}
    if options.get("profiling_mode") and "profiling_options" not in options:
        raise ValueError("enable_profiling=True needs profiling_options")
    if not RELEASE.since("7.0.0") and "precision_mode" not in options:
        options["precision_mode"] = PROCESS.implied_precision_mode = (
            "allow_fp32_to_fp16" if config.graph_run_mode else "force_fp16")
    if config.cluster_spec:
        options.update(job=config.task_type, task_index=config.task_id)
    if config.session_config is None:
        config = config.replace(session_config=v1.ConfigProto())
    config.session_config.graph_options.rewrite_options.optimizers.extend(_GRAPH_PASSES)
    add_entry(config.session_config, options)
    return config


def _with_hooks(model_fn: Callable[..., Any], model_dir: str, config: Any) -> Callable[..., Any]:
    def augmented(features: Any, labels: Any, mode: str, params: Any) -> v1.estimator.EstimatorSpec:
        offered = {"labels": labels, "mode": mode, "params": params, "config": config}
        taken = offered.keys() & tfcompat.argument_names(model_fn)
        spec = model_fn(features=features, **{name: offered[name] for name in taken})
        if mode != v1.estimator.ModeKeys.TRAIN:
            return spec
        hooks: List[Any] = [] if config.horovod_mode else [NPUBroadcastGlobalVariablesHook(0)]
        if config.save_checkpoints_steps or config.save_checkpoints_secs:
            saver = v1.train.Saver(max_to_keep=config.keep_checkpoint_max if RELEASE.since("7.0.0") else 5)
            hooks.append(
                NPUCheckpointSaverHook(model_dir, config.save_checkpoints_secs, config.save_checkpoints_steps, saver))
        if config.iterations_per_loop > 1:
            hooks.append(SetIterationsVarHook(config.iterations_per_loop))
            spec = spec._replace(train_op=v1.group(spec.train_op, name=LOOP_OP))
        return spec._replace(training_hooks=(*hooks, *spec.training_hooks))

    return augmented


class _HostCallHook(v1.train.SessionRunHook):
    """The chip sends the tensors to a host thread at every step. Here they come back once per call."""

    def __init__(self, function: Callable[..., Any], tensors: Any) -> None:
        self._tensors = v1.nest.flatten(tensors)
        self._inlets = [v1.placeholder(tensor.dtype.base_dtype, tensor.shape) for tensor in self._tensors]
        arguments = v1.nest.pack_sequence_as(tensors, self._inlets)
        self._work = function(**arguments) if isinstance(arguments, dict) else function(*arguments)

    def begin(self) -> None:
        self._open_writers, self._flush = tfcompat.summary_writer_ops()

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        session.run(self._open_writers)

    def before_run(self, run_context: v1.train.SessionRunContext) -> v1.train.SessionRunArgs:
        return v1.train.SessionRunArgs(self._tensors)

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: v1.train.SessionRunValues) -> None:
        run_context.session.run(self._work, dict(zip(self._inlets, run_values.results)))

    def end(self, session: v1.Session) -> None:
        session.run(self._flush)
