"""Keeps `convert` from porting half of an idiom: a site stays if what it depends on stays."""
import re
from typing import Iterator, List, Optional, Set

import libcst as cst

from tf_ascend.migrate.reading.flow import follow, local_functions
from tf_ascend.migrate.reading.project import related_modules
from tf_ascend.migrate.reading.source import Source
from tf_ascend.migrate.rewrites import Proposal, leave
from tf_ascend.migrate.rewrites.torch_cuda import PORTABLE
from tf_ascend.migrate.rewrites.visible_devices import unported_choice

_STAYS_CUDA = re.compile(rf"^[^#\n]*\btorch\.cuda\.(?!(?:{PORTABLE})\b)", re.M)
_TESTS = (cst.If, cst.IfExp, cst.While, cst.Assert)


def whole_idioms(source: Source, proposals: List[Proposal]) -> List[Proposal]:
    """Returns the proposals, with those left that would change the script's meaning if they were applied alone."""
    if not any(each.edits for each in proposals):
        return proposals
    choice = unported_choice(source, for_torch=any(each.is_cuda for each in proposals))
    staying = [each.node for each in proposals if each.is_cuda and each.reason]
    checked = []
    for each in proposals:
        reason = choice or (_guarded_cuda(source, each.guard, staying) if each.guard else None)
        checked.append(leave(each.node, reason) if reason and not each.reason else each)
    return checked


def _guarded_cuda(source: Source, guard: cst.CSTNode, staying: List[cst.CSTNode]) -> Optional[str]:
    """A test for CUDA that also came true on an NPU would lead there into the calls that only CUDA has."""
    regions: List[cst.CSTNode] = []
    escapes = is_lost = False
    pending = [guard]
    seen: Set[cst.CSTNode] = set()
    while pending:
        flow = follow(source, pending.pop())
        escapes |= flow.escapes
        for end in flow.ends:
            parent = source.tree.parent[end]
            if isinstance(parent, (cst.UnaryOperation, cst.Comparison, cst.ComparisonTarget)):
                pending += {source.tree.enclosing(parent, cst.UnaryOperation, cst.Comparison)} - seen
                seen.update(pending)
            elif isinstance(parent, _TESTS):
                regions += _controlled(source, parent)
            else:
                regions.append(end)
                is_lost |= not _is_printed(source, end)
    regions.append(source.tree.enclosing(guard, cst.BaseSmallStatement) or guard)
    calls = _calls_within(source, regions)
    for node in staying:
        if is_lost or any(source.tree.contains(region, node) for region in regions):
            line = source.script.file_line(source.tree.line(node))
            return f"it may guard line {line}, which needs CUDA; port that first"
    if escapes or is_lost or any(source.is_in_project(call.func) for call in calls):
        for path, code in related_modules(source.path, source.script.code).items():
            if _STAYS_CUDA.search(code):
                return f"it may guard the calls in {path.name} that need CUDA; port those first"
    return None


def _is_printed(source: Source, node: cst.CSTNode) -> bool:
    """Whether the value only goes into a text, or into a library, which does not call back into this file."""
    taker = source.tree.call_taking(node)
    return isinstance(source.tree.parent[node], (cst.FormattedStringExpression, cst.Expr)) or bool(
        taker and source.comes_from(taker.func, "builtins", "logging", "torch"))


def _controlled(source: Source, test: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """Yields the statement, and what follows it if one of its branches may skip that."""
    yield test
    tree = source.tree
    exits = [*tree.all(cst.Return), *tree.all(cst.Continue), *tree.all(cst.Break)]
    if any(tree.contains(test, node) for node in exits):
        scope = tree.enclosing(test, cst.FunctionDef, cst.Module)
        yield from (node for node in tree.order if tree.order[node] > tree.order[test] and tree.contains(scope, node))


def _calls_within(source: Source, regions: List[cst.CSTNode]) -> List[cst.Call]:
    """Returns the calls in the regions, and adds to them the functions of this file that they run."""
    found: List[cst.Call] = []
    known: Set[cst.CSTNode] = set()
    while known != set(regions):
        known = set(regions)
        found = [call for call in source.tree.all(cst.Call) if not known.isdisjoint(source.tree.ancestors(call))]
        regions += [function for call in found for function in local_functions(source, call.func)]
    return found
