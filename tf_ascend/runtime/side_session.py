"""A session for our own work beside one of the caller's."""
import contextlib
from typing import Any, Callable, Iterator

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.graph.signature import Request, Step
from tf_ascend.runtime.executor import executor_of


@contextlib.contextmanager
def side_session(like: Any, graph: tf.Graph) -> Iterator[Callable[[Request], Step]]:
    """Gives the steps of a session on `graph` that computes where and how `like` does, with variables of its own."""
    config = tf.ConfigProto()
    config.MergeFrom(tfcompat.config_of(like) or tfcompat.default_config())
    config.ClearField("cluster_def")
    with contextlib.closing(tf.Session(graph=graph, config=config)) as session:
        executor = executor_of(session)
        executor.is_side = True
        yield executor.step
