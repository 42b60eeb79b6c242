"""What goes wrong on a chip that gives its largest number in place of inf and NaN."""
import re
from typing import Dict, Iterator, Optional

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.analysis.diagnostic import Diagnostic, at
from tf_ascend.analysis.workload import Workload
from tf_ascend.graph.origin import is_made_directly
from tf_ascend.target.ops import NAN_TESTS

_SUMS = ("Add", "AddV2", "AddN", "Sub", "Mul", "Sum", "Cumsum", "AssignAdd", "AssignSub")
# A bound of inf, as in a clip, does no harm.
_CARRIES = frozenset({"Add", "AddV2", "Sub", "Mul", "Select", "SelectV2", "Fill", "PadV2", "Neg", "Cast", "Identity",
                      "Enter", "Tile", "BroadcastTo", "Reshape"})
# inf and -inf in a NodeDef: as float32, as packed float16, and as the varint of one float16.
_INFINITY = re.compile(rb"\0\0\x80[\x7f\xff]|\0[\x7c\xfc]|\x80\xf8[\x01\x03]")


def check(work: Workload) -> Iterator[Diagnostic]:
    if not work.target.saturates():
        return
    chip = work.target.chip.name
    for node in work.of_type(*NAN_TESTS):
        if is_made_directly(node.op):  # Loss scalers have their own check, and clip_by_global_norm works without it.
            yield at(node.op, "nan-guard", f"{node.name} ({node.type}) looks for NaN or inf. On the {chip} an overflow "
                     "or a division by zero gives a finite number, so this test lets it pass.")
    for node in [node for node in work.of_type(*_SUMS) if work.dtypes.get(node) == "uint8"][:1]:
        yield at(node.op, "uint8-saturates", f"{node.name} ({node.type}) computes in uint8. 200 + 200 gives 144 on a "
                 f"CPU, and 255 on the {chip}.")
    known: Dict[tf.Operation, Optional[tf.Operation]] = {}
    for node in work.nodes:
        if node.constants and node.type in _CARRIES:
            running = {id(edge.tensor) for edge in node.inputs}
            for tensor in tfcompat.inputs(node.op):
                constant = None if id(tensor) in running else _infinity_in(tensor.op, known)
                if constant:
                    yield at(constant, "inf-constant", f"{constant.name} holds inf. The vendor's manual allows no "
                             f"such input on the {chip}, where it counts as an overflow.")


def _infinity_in(op: tf.Operation, known: Dict[tf.Operation, Optional[tf.Operation]],
                 depth: int = 4) -> Optional[tf.Operation]:
    """Returns the constant with inf from which the constant `op` is computed, if there is one."""
    if op not in known:
        known[op] = None
        if op.type == "Const" and op.outputs[0].dtype.is_floating:
            # Parsing is slow, so look for the bytes first.
            if _INFINITY.search(tfcompat.serialized(op)) and np.isinf(tf.make_ndarray(op.get_attr("value"))).any():
                known[op] = op
        elif depth and op.type in _CARRIES:
            known[op] = next(filter(None, (_infinity_in(given.op, known, depth - 1) for given in op.inputs)), None)
    return known[op]
