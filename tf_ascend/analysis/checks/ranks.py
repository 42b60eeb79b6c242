"""Several ranks that never exchange a gradient."""
from typing import Iterator

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.analysis.diagnostic import Diagnostic, at
from tf_ascend.analysis.run import Analysis
from tf_ascend.device.ranks import size
from tf_ascend.target.ops import COLLECTIVES


def check(run: Analysis) -> Iterator[Diagnostic]:
    """The whole graph counts, since a script may exchange in one run and update in another."""
    if run.update and size() > 1 and not run.settings.wants_host and not _exchanges(run.graph):
        yield at(run.update.op, "ranks-train-alone", f"The job has {size()} ranks, but this graph exchanges no "
                 "gradient, so each rank would train a model of its own.").observed()


def _exchanges(graph: tf.Graph) -> bool:
    ops = graph.get_operations()
    types = {op.type for op in ops}.union(
        node.op for name in tfcompat.functions(graph) for node in tfcompat.definition(graph, name).node_def)
    has_servers = any("/job:" in op.device and "/job:localhost" not in op.device for op in ops)
    return has_servers or any(
        op_type.startswith((*COLLECTIVES, "Collective")) and "Broadcast" not in op_type for op_type in types)
