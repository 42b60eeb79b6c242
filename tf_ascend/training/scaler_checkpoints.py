"""Letting a Saver restore a checkpoint that was made without the loss scaler, whose variables then start afresh."""
from typing import Any, Dict, List, NamedTuple

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.base.patching import attached, wrap


class _Optional(NamedTuple):
    variable: tf.Variable
    first_value: Any
    reads: Dict[tf.Tensor, str]  # What each Saver reads for it, and under which key.


def make_optional(variable: tf.Variable, first_value: Any) -> None:
    _optional_in(variable.graph).append(_Optional(variable, first_value, {}))
    wrap(*tfcompat.bulk_restore_place(), _bulk_restore)
    wrap(tf.train.Saver, "restore", _restore)


def _optional_in(graph: tf.Graph) -> List[_Optional]:
    return attached(graph, "_tf_ascend_optional", list)


def _bulk_restore(stock: Any, builder: Any, filename: tf.Tensor, saveables: List[Any], *args: Any) -> List[tf.Tensor]:
    """One missing key fails the op that reads it, so each optional variable gets its own, which a feed can replace."""
    optional = {id(one.variable.op.outputs[0]): one for one in _optional_in(tf.get_default_graph())}
    owners = [optional.get(id(saveable.op)) for saveable in saveables]
    required = [saveable for saveable, owner in zip(saveables, owners) if not owner]
    values = iter(stock(builder, filename, required, *args) if required else ())
    tensors = []
    for saveable, owner in zip(saveables, owners):
        if owner:
            tensors += stock(builder, filename, [saveable], *args)
            owner.reads[tensors[-1]] = saveable.specs[0].name
        else:
            tensors += [next(values) for _ in saveable.specs]
    return tensors


def _restore(stock: Any, saver: tf.train.Saver, sess: Any, save_path: Any) -> None:
    optional = _optional_in(sess.graph) if sess and not isinstance(sess, _Restoring) else []
    stock(saver, _Restoring(sess, optional) if optional else sess, save_path)


class _Restoring:
    """The session as `Saver.restore` uses it."""

    def __init__(self, session: Any, optional: List[_Optional]) -> None:
        self._session, self._optional, self.graph = session, optional, session.graph

    def run(self, restore: str, feeds: Dict[str, Any]) -> None:
        (path,) = feeds.values()
        reader = tf.train.NewCheckpointReader(tf.compat.as_text(path))
        missing = {tensor: one.first_value for one in self._optional for tensor, key in one.reads.items()
                   if not reader.has_tensor(key)}
        # A Saver that is older than the scaler may be all that sets the script's variables.
        age = tfcompat.op_id(self.graph.get_operation_by_name(restore))
        newer = [one.variable.initializer for one in self._optional if tfcompat.op_id(one.variable.op) > age]
        self._session.run([restore, *newer], {**feeds, **missing})
