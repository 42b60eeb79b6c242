"""Configs for the sessions that other code opens."""
import contextlib
from typing import Any, Iterator, Optional

import tensorflow.compat.v1 as tf

from tf_ascend.runtime import patch
from tf_ascend.runtime.config import build_config
from tf_ascend.runtime.process import PROCESS


def config_proto(config: Optional[tf.ConfigProto] = None, **options: Any) -> tf.ConfigProto:
    """Returns a ConfigProto for the back end in use. `config` is not changed, and `options` win over it.

        with tf.train.MonitoredTrainingSession(config=config_proto(precision_mode="allow_mix_precision")) as sess:
            ...

    Raises OptionError if an option is wrong. docs/options.md lists them all.
    """
    return build_config(config, options) or tf.ConfigProto()


@contextlib.contextmanager
def host_only() -> Iterator[None]:
    """Sessions that this thread opens inside the block stay off the NPU, whatever their config.

        with host_only(), tf.Session() as sess:
            images = sess.run(decoded)
    """
    patch.install()
    before, PROCESS.this_thread.host_only = PROCESS.this_thread.host_only, True
    try:
        yield
    finally:
        PROCESS.this_thread.host_only = before
