"""Which nodes a session of ours keeps on the host, whatever the adapter would do."""
from typing import Dict, List, Optional

import tensorflow.compat.v1 as tf

from tf_ascend.graph.candidates import Blame, Mode, is_call, is_device_input, reason_to_stay
from tf_ascend.graph.nodes import ON_HOST, STRING, Node
from tf_ascend.target.ops import FORWARDING, ITERATORS, MESSAGES, VARIABLES


class Sides:
    """State has one home for the whole session: variables on the device, and tables, queues and text on the host."""

    def __init__(self, mode: Mode) -> None:
        self._mode = mode
        self._supported: Dict[str, bool] = {}
        self._host_variables: Dict[tf.Operation, Optional[str]] = {}

    def host_nodes(self, nodes: List[Node]) -> Dict[Node, Blame]:
        self._supported.update({kind: self._mode.ops.has(kind, self._mode.mixed) for kind in {n.type for n in nodes}})
        host = {}
        for node in nodes:
            reason = self._reason(node)
            if reason:
                host[node] = Blame(node, reason)
        pending = [(node, not node.inputs) for node in host]
        while pending:
            node, hands_on = pending.pop()
            others = [edge.source for edge in node.inputs if edge.read_as == STRING]
            others += [edge.sink for edge in node.outputs if edge.read_as == STRING or (hands_on and edge.is_handle)]
            for other in others:
                is_forwarder = hands_on and other is not None and other.type in FORWARDING
                if other and (other not in host or (is_forwarder and other in node.sinks)):
                    host.setdefault(other, host[node])
                    pending.append((other, is_forwarder and other in node.sinks))
        return host

    def _reason(self, node: Node) -> Optional[str]:
        mode = self._mode
        if node.functions or mode.mixed or not self._supported[node.type]:
            reason = reason_to_stay(node, mode, self._supported)
            if reason:
                return reason
            if is_call(node):
                return "calls a function that cannot be inlined"
        if node.marks and (ON_HOST in node.marks or "_NoNeedOptimize" in node.marks):
            return "is marked to stay on the host"
        if node.type in VARIABLES:
            if node.op not in self._host_variables:
                self._host_variables[node.op] = _reason_of_variable(node.op)
            return self._host_variables[node.op]
        if node.kind.holds_state and not (node.type in ITERATORS and any(is_device_input(s, mode) for s in node.sinks)):
            return "holds a table, a queue or other state of the host"
        if node.type in ("Placeholder", "PlaceholderV2"):  # The host names it in its error, and the device would not.
            return "is not fed"
        for edge in node.inputs + node.outputs:
            if edge.read_as == STRING and (node.type not in MESSAGES or not (edge.source and edge.sink)):
                return "handles tf.string, which stays on the host"
        return None


def _reason_of_variable(op: tf.Operation) -> Optional[str]:
    if op.get_attr("dtype") == tf.string:
        return "holds tf.string, which stays on the host"
    if any(user.type.endswith("CountUpTo") for user in op.outputs[0].consumers()):
        return "counts the epochs of a queue"
    return None
