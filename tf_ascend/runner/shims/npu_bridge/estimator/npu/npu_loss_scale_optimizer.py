"""Loss scaling, as the vendor does it."""
from typing import Any, List

import tensorflow.compat.v1 as tf

from .npu_loss_scale_manager import FixedLossScaleManager
from .npu_optimizer import NPUOptimizer


class NPULossScaleOptimizer(NPUOptimizer):
    def __init__(self, opt: Any, loss_scale_manager: Any, is_distributed: bool = False) -> None:
        """`is_distributed` makes the ranks skip the same steps. It averages nothing."""
        super().__init__(opt, loss_scale_manager, is_loss_scale=True, name="NPULossScaleOptimizer")
        self._skips_together = is_distributed

    def _is_finite(self, gradients: List[Any]) -> tf.Tensor:
        manager = self._loss_scale_manager
        if isinstance(manager, FixedLossScaleManager) and not manager.get_enable_overflow_check():
            return tf.constant(True)
        return super()._is_finite(gradients)
