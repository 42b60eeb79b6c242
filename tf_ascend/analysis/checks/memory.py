"""What will not fit the chip's memory."""
import math
from typing import Iterator, List, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend.analysis.diagnostic import Diagnostic, at
from tf_ascend.analysis.run import Analysis
from tf_ascend.analysis.workload import Workload
from tf_ascend.findings import WARNING
from tf_ascend.findings.location import current_line
from tf_ascend.target.memory import GB, gigabytes, oversized, pools_of


def check_variables(run: Analysis) -> Iterator[Diagnostic]:
    """All variables of the graph count, so that the warning comes before the run that would fill the host too."""
    if not (run.is_first or run.update) or run.settings["variable_placement"] == "Host":
        return
    pools = pools_of(run.settings.values, run.settings.target)
    found = oversized(pools) if run.is_first else None
    if found:
        yield Diagnostic(found._replace(where=current_line()))
    sizes = _variable_sizes(run.graph)
    total = sum(size for size, _ in sizes)
    if total > pools.variables:
        size, largest = max(sizes, key=lambda pair: pair[0])
        needed = math.ceil(total * 1.05 / GB) * GB  # The engine pads each variable.
        can_grow = pools.are_fixed and needed < pools.usable
        room = "variable_memory_max_size" if can_grow else "the chip's memory"
        yield at(largest, "variable-pool-full", f"The variables and the optimizer's slots take {gigabytes(total)}, and "
                 f"{room} is {gigabytes(pools.variables if can_grow else pools.usable)}. The largest is "
                 f"{largest.name}, with {gigabytes(size)}.", severity=WARNING,
                 mend=f"Set {_options(pools.usable - needed, needed)}." if can_grow else
                 "Make the largest variables smaller, or use an optimizer with fewer slots.")


def check(work: Workload) -> Iterator[Diagnostic]:
    pools, (peak, largest) = pools_of(work.run.settings.values, work.target), work.peak
    room = pools.graph if pools.are_fixed else pools.usable - work.variable_bytes
    if largest and peak > room > 0:
        spare = (pools.usable - work.variable_bytes) // GB * GB
        more = f" Or set {_options(spare, pools.usable - spare)}."
        yield at(largest.op, "graph-pool-full", f"This run holds roughly {gigabytes(peak)} of tensors at once, and the "
                 f"chip has {gigabytes(room)} for them. The largest is {largest.name}. The compiler may need more or "
                 "less.", severity=WARNING,
                 mend="Lower the batch size or the input size." + more * (pools.are_fixed and peak < spare))


def _options(graph: int, variables: int) -> str:
    return f'graph_memory_max_size="{graph}" and variable_memory_max_size="{variables}"'


def _variable_sizes(graph: tf.Graph) -> List[Tuple[int, tf.Operation]]:
    variables = {variable.op: variable for key in (tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES)
                 for variable in graph.get_collection(key) if isinstance(variable, tf.Variable)}
    return [((variable.shape.num_elements() or 0) * variable.dtype.size, op) for op, variable in variables.items()
            if variable.dtype.base_dtype != tf.string and "/job:ps" not in op.device]
