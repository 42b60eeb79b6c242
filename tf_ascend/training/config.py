"""Configs for the sessions that other code opens."""
import contextlib
from typing import Any, Iterator, Optional

import tensorflow.compat.v1 as tf

from tf_ascend.runtime import patch
from tf_ascend.runtime.config import build_config
from tf_ascend.runtime.process import PROCESS


def config_proto(config: Optional[tf.ConfigProto] = None, **options: Any) -> tf.ConfigProto:
    """Returns a ConfigProto for a session that something else opens.

    >>> step = tf.train.get_or_create_global_step()
    >>> with tf.train.MonitoredTrainingSession(config=tf_ascend.config_proto()) as sess:
    ...     print(sess.run(step))
    0

    Args:
        config: A ConfigProto to start from. It is not changed.
        options: The adapter's options, which win over `config`. docs/options.md lists them all.

    Returns:
        A new ConfigProto for the back end in use.

    Raises:
        OptionError: An option is unknown, has a bad value or conflicts with another.
    """
    return build_config(config, options) or tf.ConfigProto()


@contextlib.contextmanager
def host_only() -> Iterator[None]:
    """Keeps the sessions that this thread opens inside the block off the NPU, whatever their config.

    >>> with tf_ascend.host_only(), tf_ascend.Session() as sess:
    ...     print(sess.run(tf.strings.length("cat")))
    3
    """
    patch.install()
    before, PROCESS.this_thread.host_only = PROCESS.this_thread.host_only, True
    try:
        yield
    finally:
        PROCESS.this_thread.host_only = before
