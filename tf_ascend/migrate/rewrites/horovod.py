"""Horovod's calls become ours: all of a file's, or none, because what stays needs `hvd.init()` and the import."""
import re
from typing import Iterator, List, Optional, Tuple

import libcst as cst

from tf_ascend.migrate.edits import Edit, end_of, remove, replace
from tf_ascend.migrate.reading.expressions import dotted, last_name, literal
from tf_ascend.migrate.reading.parsing import bare
from tf_ascend.migrate.reading.project import related_modules
from tf_ascend.migrate.reading.source import Source, read_neighbour
from tf_ascend.migrate.rewrites import SILENCED, Proposal, leave, port

WORDS = "horovod"
_PACKAGE = re.compile(r"horovod\.(?:tensorflow\.keras|tensorflow|keras)\.")
# Ours, and the one argument that it shares with Horovod's.
_TWINS = {
    "init": ("", None),
    "shutdown": ("", None),
    "rank": ("tf_ascend.rank", None),
    "size": ("tf_ascend.size", None),
    "local_rank": ("tf_ascend.local_rank", None),
    "DistributedOptimizer": ("tf_ascend.DistributedOptimizer", "optimizer"),
    "broadcast_global_variables": ("tf_ascend.broadcast_variables", "root_rank"),
    "BroadcastGlobalVariablesHook": ("BroadcastHook", "root_rank"),
}
# Arguments of DistributedOptimizer that ask for what ours does anyway.
_DEFAULTS = {"backward_passes_per_step": "1", "op": "Average", "compression": "none", "sparse_as_dense": "False"}
_MEND = "`tf-ascend run` serves Horovod on the NPU as it is"
_TORCH_MEND = "use DistributedDataParallel with the hccl back end"


def apply(source: Source) -> Iterator[Proposal]:
    uses = _uses(source)
    if not uses:
        for statement in _imports(source):
            yield leave(statement, f"Horovod is not called here, so other modules may use this import; {_MEND}")
        return
    reasons = [_reason(source, node, name) for node, name in uses]
    shared = "other Horovod calls of this file stay" if any(reasons) else _reason_next_door(source)
    if shared:
        for (node, name), reason in zip(uses, reasons):
            yield leave(node, f"{reason or shared}; {_TORCH_MEND if name.startswith('horovod.torch') else _MEND}")
        return
    twins = {node: _TWINS[_PACKAGE.sub("", name)][0] for node, name in uses}
    gone = _imports(source) + [source.tree.enclosing(node, cst.Expr) for node, twin in twins.items() if not twin]
    removals = [remove(source, statement, gone) for statement in gone]
    for node, twin in twins.items():
        args = source.tree.parent[node].args
        trims = [Edit(end_of(source, args[0]), end_of(source, args[-1]), "")] if len(args) > 1 else []
        yield port(node, *removals, *trims, *([replace(source, node, twin)] if twin else []))


def _uses(source: Source) -> List[Tuple[cst.BaseExpression, str]]:
    """Every mention of Horovod, but for the arguments that go with their call."""
    def goes_with_call(node: cst.BaseExpression) -> bool:
        taker = source.tree.call_taking(node)
        return bool(taker and source.comes_from(taker.func, "horovod") and _is_default(source.tree.parent[node]))

    return [(node, name) for node, name in source.references("horovod") if not goes_with_call(node)]


def _is_default(arg: cst.Arg) -> bool:
    return _DEFAULTS.get(dotted(arg.keyword)) == (last_name(arg.value) or str(literal(arg.value)))


def _reason(source: Source, node: cst.BaseExpression, name: str) -> Optional[str]:
    short, call = _PACKAGE.sub("", name), source.tree.call_of(node)
    if short not in _TWINS or call is None or (short == "broadcast_global_variables" and "keras" in name):
        return f"tf_ascend has no equivalent of this use of {name}"
    if len(source.full_names(node)) > 1:
        return "this may be something other than Horovod's"
    if source.is_silenced(node):
        return SILENCED
    twin, parameter = _TWINS[short]
    args = [*call.args[:1], *(arg for arg in call.args[1:] if not _is_default(arg))]
    if len(args) > bool(parameter) or any(arg.star or dotted(arg.keyword) not in ("", parameter) for arg in args):
        return f"tf_ascend has no equivalent of these arguments of {short}"
    if not twin and not isinstance(source.tree.parent[call], cst.Expr):
        return f"the result of {short} is used"
    return None


def _reason_next_door(source: Source) -> Optional[str]:
    """Modules that work together share Horovod's state, and may borrow each other's `hvd`."""
    if source.script.unread:
        return "a cell that cannot be read may still need Horovod"
    for path, code in related_modules(source.path, source.script.code).items():
        neighbour = read_neighbour(path) if re.search(r"\b(?:hvd|horovod)\b", bare(code)) else None
        uses = _uses(neighbour) if neighbour else []
        if neighbour and (not uses or any(_reason(neighbour, node, name) for node, name in uses)):
            return f"{path.name} still needs Horovod"
    return None


def _imports(source: Source) -> List[cst.BaseSmallStatement]:
    """The statements that import Horovod and nothing else."""
    bindings = [*source.names.imports, *source.names.stars]
    foreign = {source.tree.parent[each.node] for each in bindings if not each.imported.startswith("horovod")}
    return [statement for statement in (source.tree.parent[each.node] for each in bindings) if statement not in foreign]
