"""Optimizers that average gradients over the ranks, or scale the loss."""
from typing import Any, Dict, Iterable, List, Optional

import tensorflow.compat.v1 as tf
from hccl.manage.api import WORLD

from tf_ascend import backends, tfcompat
from tf_ascend.device.ranks import size
from tf_ascend.runtime.skipped_steps import publish_status
from tf_ascend.training import distributed
from tf_ascend.training.distributed import Pairs

from ..._shared import job_info
from ...hccl import hccl_ops


def npu_allreduce(values: Any, reduction: str = "mean", fusion: int = 1, fusion_id: int = -1,
                  group: str = WORLD) -> Any:
    if isinstance(values, (list, tuple)):
        return [npu_allreduce(value, reduction, group=group) for value in values]
    if isinstance(values, tf.IndexedSlices):
        return distributed.all_reduce(values, "average" if reduction == "mean" else "sum")
    if reduction == "mean":
        return tf.div(hccl_ops.allreduce(values, "sum", group=group), size())
    return hccl_ops.allreduce(values, reduction, group=group)


def allreduce(tensor: Any, average: bool = True) -> Any:
    if not job_info():
        raise AttributeError("the vendor's allreduce fails without JOB_ID. Set it; `tf-ascend launch` does, and so "
                             "does `tf-ascend run` without --as-is.")
    return npu_allreduce(tensor, "mean" if average else "sum")


class NPUOptimizer(tf.train.Optimizer):
    """Unlike `tf_ascend.LossScaleOptimizer`, it leaves global_step alone when it skips a step."""

    def __init__(self, opt: Any, loss_scale_manager: Any = None, is_distributed: bool = False,
                 is_loss_scale: bool = False, is_tailing_optimization: bool = False, name: Optional[str] = None):
        if is_loss_scale and loss_scale_manager is None:
            raise ValueError("is_loss_scale=True needs a loss_scale_manager")
        super().__init__(use_locking=False, name=name or f"NPUOptimizer{type(opt).__name__}")
        self._opt, self._loss_scale_manager = opt, loss_scale_manager if is_loss_scale else None
        self._averages = self._skips_together = is_distributed

    def compute_gradients(self, loss: Any, *args: Any, **kwargs: Any) -> Pairs:
        if self._loss_scale_manager:
            loss, scale = loss() if callable(loss) else loss, self._loss_scale_manager.get_loss_scale()
            with tf.name_scope("loss_scaling"):
                loss *= tf.cast(scale, loss.dtype.base_dtype)
        pairs = self._opt.compute_gradients(loss, *args, **kwargs)
        if self._averages:
            pairs = _averaged(pairs)
        if self._loss_scale_manager:
            pairs = [(None if gradient is None else gradient * tf.cast(1 / scale, gradient.dtype.base_dtype), variable)
                     for gradient, variable in pairs]
        return pairs

    def apply_gradients(self, grads_and_vars: Iterable[Any], global_step: Any = None, name: Any = None) -> Any:
        """Gradients that came straight from `tf.gradients` are neither averaged nor scaled."""
        pairs = list(grads_and_vars)
        if not self._loss_scale_manager:
            return self._opt.apply_gradients(pairs, global_step, name)
        is_finite = self._is_finite([gradient for gradient, _ in pairs if gradient is not None])
        step = tf.cond(is_finite, lambda: self._opt.apply_gradients(pairs, global_step, name), tf.no_op)
        manager = self._loss_scale_manager
        with tf.name_scope("loss_scaling"):
            scale = tf.convert_to_tensor(manager.get_loss_scale())
            is_lowest = (scale <= 1) | (scale.op.type == "Const")
        with tf.control_dependencies([is_lowest]):
            adjusted = manager.update_loss_scale(is_finite)
        with tf.name_scope("loss_scaling"), tf.control_dependencies([adjusted]):
            return tf.group(step, publish_status(~is_finite, tf.identity(manager.get_loss_scale()), is_lowest))

    def get_slot(self, var: tf.Variable, name: str) -> Optional[tf.Variable]:
        return self._opt.get_slot(var, name)

    def get_slot_names(self) -> List[str]:
        return self._opt.get_slot_names()

    def variables(self) -> List[tf.Variable]:
        return self._opt.variables()

    def _is_finite(self, gradients: List[Any]) -> tf.Tensor:
        overflowed = backends.current().overflow_flag()([getattr(each, "values", each) for each in gradients])
        if self._skips_together:
            overflowed = distributed.on_any_rank(overflowed)
        return tf.logical_not(overflowed, name="overflow_status_reduce_all")  # Scripts fetch it by this name.


class NPUDistributedOptimizer(NPUOptimizer):
    def __init__(self, optimizer: Any, is_weight_update_sharding: bool = False, name: Optional[str] = None) -> None:
        """Sharding saves memory on the chip, and gives the same weights."""
        super().__init__(optimizer, is_distributed=size() > 1, name=name or f"Distributed{type(optimizer).__name__}")
        self._optimizer = optimizer


class KerasDistributeOptimizer(tf.keras.optimizers.Optimizer):
    """Like the vendor's, it hides the learning rate of `optimizer` from callbacks."""

    def __init__(self, optimizer: Any, name: str = "NpuKerasOptimizer", **kwargs: Any) -> None:
        super().__init__(name, **kwargs)
        self._optimizer = distributed.DistributedOptimizer(optimizer)

    def get_updates(self, loss: Any, params: Any) -> Any:
        return self._optimizer.get_updates(loss, params)

    def _compute_gradients(self, *args: Any, **kwargs: Any) -> Pairs:
        return getattr(self._optimizer, tfcompat.KERAS_GRADIENTS)(*args, **kwargs)

    def apply_gradients(self, grads_and_vars: Iterable[Any], name: Any = None) -> Any:
        return self._optimizer.apply_gradients(grads_and_vars, name)

    def get_config(self) -> Dict[str, Any]:
        return {**super().get_config(), "optimizer": self._optimizer}


def npu_distributed_optimizer_wrapper(optimizer: Any) -> Any:
    """Changes a tf.train or Keras optimizer in place."""
    if isinstance(optimizer, str):
        optimizer = tf.keras.optimizers.get(optimizer)
    if size() > 1 and hasattr(optimizer, "compute_gradients"):
        compute = optimizer.compute_gradients
        optimizer.compute_gradients = lambda *args, **kwargs: _averaged(compute(*args, **kwargs))
    elif size() > 1 and hasattr(optimizer, "get_gradients"):
        distributed.DistributedOptimizer(optimizer)
    return optimizer


def _averaged(pairs: Pairs) -> Pairs:
    return [(None if gradient is None else allreduce(gradient), variable) for gradient, variable in pairs]
