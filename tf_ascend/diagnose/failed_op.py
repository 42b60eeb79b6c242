"""Finds which op a failure is about, and why it failed. CANN spreads that over the lines of several components."""
import itertools
import re
from typing import List, Match, Optional, Pattern

from tf_ascend.diagnose.clues import Clue
from tf_ascend.diagnose.log_reader import MARGIN_BYTES, Block

_ABOUT_AN_OP = ("op-compile-failed", "op-unsupported", "op-argument", "kernel-fault")

_NAME = rb"(?!None\b)([\w./:-]*\w)"
_TYPES = [re.compile(pattern % _NAME) for pattern in (
    rb"(?i)\bop ?_?type(?: is |:? ?\[|: ?| )(?!not\b)%s", rb", type is %s", rb"'op_name': '%s", rb"\bfunc\[%s\]",
    rb"\bIn op ?\[%s\]", rb"for node:[^\s(]+\(%s\)")]
_NODES = [re.compile(pattern % _NAME) for pattern in (
    rb"(?i)\bnode ?\[(?:opName:)?%s[],]", rb"\[Node %s\]", rb"(?i)compile (?:op ?\[|node )%s", rb"are found for \[%s",
    rb"kernel and engine of %s", rb"for node:%s", rb"fault op_name=%s")]
_FAILS = re.compile(rb"(?i)error|fail|unsupported|no supported")
_RAISED = re.compile(rb"(?<!Internal)Error(?<=[A-Za-z]Error): \S")  # InternalError is the adapter's headline.
_MOST_LINES = 100


def with_op(block: Block, clue: Clue) -> Clue:
    """Returns the clue with its op and node in the label, and with the op compiler's exception quoted."""
    if clue.code not in _ABOUT_AN_OP:
        return clue
    first = block.line_span(clue.start - block.offset)[0]
    found = re.finditer(rb"[^\r\n]+", block.text[first:first + MARGIN_BYTES])
    lines = [line for line in itertools.islice(found, _MOST_LINES) if not line.start() or _FAILS.search(line.group())]
    names = {"op": _first(_TYPES, lines), "node": _first(_NODES, lines)}
    about = ", ".join(f"{kind} {name}" for kind, name in names.items() if name)
    quote = clue.quote
    if clue.code == "op-compile-failed":
        raised = (_RAISED.search(block.text, first + line.start(), first + line.end()) for line in lines)
        quote += tuple(block.line(match.start()) for match in itertools.islice(filter(None, raised), 1))
    label = ", ".join(filter(None, [clue.label, about]))
    return clue._replace(label=label[:1].upper() + label[1:], quote=tuple(dict.fromkeys(quote)))


def _first(patterns: List[Pattern[bytes]], lines: List[Match[bytes]]) -> Optional[str]:
    matches = (pattern.search(line.group()) for line in lines for pattern in patterns)
    return next((match.group(1).decode() for match in matches if match), None)
