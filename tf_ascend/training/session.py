"""The drop-in sessions."""
from typing import Any, Optional

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.runtime.config import build_config
from tf_ascend.runtime.executor import executor_of
from tf_ascend.runtime.fast_path import FastPath, is_flat, leaves_of, shaped_like
from tf_ascend.runtime.patch import is_direct
from tf_ascend.training import keras_optimizers


class _FastRuns:
    def __init__(self, target: str = "", graph: Optional[tf.Graph] = None, config: Optional[tf.ConfigProto] = None,
                 **options: Any) -> None:
        tfcompat.make_deletable(self)  # An option may be refused.
        self._fast_path = FastPath()
        keras_optimizers.watch_files()
        super().__init__(target, graph, build_config(config, options))  # type: ignore

    def run(self: Any, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
        """Does what `tf.Session.run` does, but a call that was made before skips most of the Python work."""
        feeds = {} if feed_dict is None else feed_dict
        is_usual = type(feeds) is dict and is_direct(self) and not tfcompat.is_closed(self)
        leaves = fetches if is_flat(fetches) else leaves_of(fetches, [])
        call = self._fast_path.call_for(self.graph, leaves, feeds) if is_usual else None
        values = call.convert(feeds.values()) if call else None
        if call is None or values is None:
            return super().run(fetches, feed_dict, options, run_metadata)  # type: ignore
        if call.step is None:
            call.step = executor_of(self).step(call.request)
        results = call.step(values, options, run_metadata)
        results = [None if slot is None else results[slot] for slot in call.slots]
        return results if leaves is fetches else shaped_like(fetches, iter(results))


class Session(_FastRuns, tf.Session):
    """A `tf.Session` that runs on the NPU where there is one, and rehearses elsewhere.

    >>> with tf_ascend.Session(precision_mode="allow_mix_precision") as sess:
    ...     print(sess.run(tf.constant(1.0) + 1.0))
    2.0

    Args:
        target, graph: As for `tf.Session`.
        config: A ConfigProto to start from. It is not changed.
        options: The adapter's options, as for `config_proto`.

    Raises:
        OptionError: An option is unknown, has a bad value or conflicts with another.
    """


class InteractiveSession(_FastRuns, tf.InteractiveSession):
    """A `tf.InteractiveSession` with the arguments of `Session`.

    >>> sess = tf_ascend.InteractiveSession()
    >>> print(tf.constant(3).eval())
    3
    >>> sess.close()
    """
