"""The chip's overflow flag, with a slot for each place that can overflow, so that it also says where."""
import uuid
from typing import Iterable, List, NamedTuple, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend.graph.origin import OURS
from tf_ascend.passes.float16.node_defs import BOOL, FLOAT32, INT32, constant, make

READS_FLAG = "_tf_ascend_reads_flag"  # Marks an Identity of a bool. It also becomes true if the flag is set.
_SLOTS = 1 << 15
_SCOPE = f"tf_ascend{OURS}/flag"
CLEAR, TOTAL, VALUES = f"{_SCOPE}/clear", f"{_SCOPE}/total", f"{_SCOPE}/values"


class Site(NamedTuple):
    """A tensor that is rounded, and may be too large for it."""

    node: str  # The op that needs it in float16. For one in a function, the op that calls that.
    kernel: str
    tensor: str
    is_input: bool


class Flag:
    """Each site adds the sum of its squares to its slot, which is finite exactly if all its values are.

    A variable with one shared name is reached from any loop or function. A loss scaler's read moves the slots to a
    second variable, so the next step starts clean and the sites can still be named.
    """

    def __init__(self) -> None:
        self.sites: List[Site] = []
        self._shared_name = f"tf_ascend_flag_{uuid.uuid4().hex}"  # Sessions on a server share their variables.

    def handle(self, name: str, after: Sequence[str] = (), variable: str = "slots") -> tf.NodeDef:
        return make(name, "VarHandleOp", after, dtype=FLOAT32,
                    shape=tf.AttrValue(shape=tf.TensorShape([_SLOTS]).as_proto()),
                    shared_name=tf.AttrValue(s=f"{self._shared_name}_{variable}".encode()))

    def slot_for(self, site: Site) -> int:
        self.sites.append(site)
        return (len(self.sites) - 1) % _SLOTS

    def flagged(self, values: np.ndarray) -> List[Site]:
        """Returns the sites that overflowed, in the graph's order, from the fetched VALUES."""
        slots = np.flatnonzero(~np.isfinite(values))
        numbers = sorted(number for slot in slots for number in range(slot, len(self.sites), _SLOTS))
        return [self.sites[number] for number in numbers]

    def controls(self) -> Iterable[tf.NodeDef]:
        """Yields CLEAR, which must run first of all; VALUES; and TOTAL, which is finite unless the flag is set."""
        yield constant(f"{_SCOPE}/zeros", 0, tf.float32, shape=[_SLOTS])
        for variable in ("slots", "seen"):
            handle = f"{_SCOPE}/{variable}"
            yield self.handle(handle, variable=variable)
            yield make(f"{handle}_read", "ReadVariableOp", [handle], dtype=FLOAT32)
            yield make(f"{handle}_clear", "AssignVariableOp", [handle, f"{_SCOPE}/zeros"], dtype=FLOAT32)
        yield make(CLEAR, "NoOp", [f"^{_SCOPE}/slots_clear", f"^{_SCOPE}/seen_clear"])
        yield make(VALUES, "Add", [f"{_SCOPE}/slots_read", f"{_SCOPE}/seen_read"], T=FLOAT32)
        yield constant(f"{_SCOPE}/axis", 0, tf.int32)
        yield make(TOTAL, "Sum", [VALUES, f"{_SCOPE}/axis"], T=FLOAT32, Tidx=INT32)

    def read_into(self, marked: tf.NodeDef) -> List[tf.NodeDef]:
        """Joins the flag to the input of a marked op, and returns the new nodes. They wait for that input."""
        name = f"{marked.name}{OURS}/flag"
        after = [f"^{name}/given"]
        nodes = [
            make(f"{name}/given", "Identity", marked.input, T=BOOL),
            self.handle(f"{name}/slots", after), self.handle(f"{name}/seen", after, "seen"),
            make(f"{name}/read", "ReadVariableOp", [f"{name}/slots"], dtype=FLOAT32),
            make(f"{name}/keep", "AssignAddVariableOp", [f"{name}/seen", f"{name}/read"], dtype=FLOAT32),
            constant(f"{name}/zeros", 0, tf.float32, after, [_SLOTS]),
            make(f"{name}/clear", "AssignVariableOp", [f"{name}/slots", f"{name}/zeros", f"^{name}/keep"],
                 dtype=FLOAT32),
            constant(f"{name}/axis", 0, tf.int32, after),
            make(f"{name}/total", "Sum", [f"{name}/read", f"{name}/axis"], T=FLOAT32, Tidx=INT32),
            make(f"{name}/finite", "IsFinite", [f"{name}/total"], T=FLOAT32),
            make(f"{name}/set", "LogicalNot", [f"{name}/finite"]),
            make(f"{name}/either", "LogicalOr", [f"{name}/given", f"{name}/set", f"^{name}/clear"]),
        ]
        marked.input[0] = f"{name}/either"
        return nodes
