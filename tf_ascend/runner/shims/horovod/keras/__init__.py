"""`horovod.keras`. Its collectives take plain values and run at once, in Keras's session."""
from typing import Any, Dict, Optional, Sequence

from tf_ascend import tfcompat

from .. import basics
from .. import tensorflow as graph_mode
from ..basics import *  # noqa: F403
from . import callbacks  # noqa: F401
from .callbacks import keras_in_use


def allreduce(value: Any, name: Optional[str] = None, average: Optional[bool] = None, **settings: Any) -> Any:
    return _run(graph_mode.allreduce(value, average, **settings))


def allgather(value: Any, name: Optional[str] = None) -> Any:
    return _run(graph_mode.allgather(value))


def broadcast(value: Any, root_rank: int, name: Optional[str] = None) -> Any:
    return _run(graph_mode.broadcast(value, root_rank))


def broadcast_global_variables(root_rank: int) -> None:
    _run(graph_mode.broadcast_global_variables(root_rank))


def load_model(
    filepath: str, custom_optimizers: Optional[Sequence[type]] = None, custom_objects: Optional[Dict[str, Any]] = None,
    compression: Any = None,
) -> Any:
    known = {**{kind.__name__: kind for kind in custom_optimizers or ()}, **(custom_objects or {})}
    model = keras_in_use().models.load_model(filepath, custom_objects=known)
    if getattr(model, "optimizer", None):
        # Loading has already built a training step, which does not average. Build it again, with the same state.
        state = model.optimizer.get_weights()
        basics.DistributedOptimizer(model.optimizer)
        model.train_function = None
        tfcompat.make_train_function(model)
        if state:
            model.optimizer.set_weights(state)
    return model


def _run(fetch: Any) -> Any:
    return keras_in_use().backend.get_session().run(fetch)
