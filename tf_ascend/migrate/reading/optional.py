"""Tells whether a library is certain to be loaded, so that an edit may need it."""
from typing import Collection, Sequence

import libcst as cst

from tf_ascend.migrate.reading.expressions import last_name
from tf_ascend.migrate.reading.project import find_module
from tf_ascend.migrate.reading.source import Source, read_neighbour

_MOST_HOPS = 3


def is_loaded(source: Source, place: cst.CSTNode, packages: Collection[str]) -> bool:
    """Returns whether a program that gets to `place` cannot do without one of the packages."""
    blocks = [node for node in source.tree.ancestors(place) if isinstance(node, (cst.Module, cst.BaseSuite))]
    return any(_loads(source, block.body, packages, _MOST_HOPS) for block in blocks)


def _loads(source: Source, statements: Sequence[cst.CSTNode], packages: Collection[str], hops: int) -> bool:
    imports = [*source.names.imports, *source.names.stars]

    def holds(node: cst.CSTNode) -> bool:
        if isinstance(node, (cst.Import, cst.ImportFrom)):
            bindings = [each for each in imports if source.tree.parent[each.node] is node]
            return any(_is_package(source, each.imported, packages, hops) for each in bindings)
        if isinstance(node, (cst.SimpleStatementLine, cst.BaseSuite)):
            return any(map(holds, node.body))
        if isinstance(node, (cst.With, cst.Else)):
            return holds(node.body)
        if isinstance(node, cst.If):
            return node.orelse is not None and holds(node.body) and holds(node.orelse)
        if isinstance(node, cst.Try):
            return holds(node.body) and all(holds(each.body) or _gives_up(each.body) for each in node.handlers)
        return False

    return any(map(holds, statements))


def _is_package(source: Source, imported: str, packages: Collection[str], hops: int) -> bool:
    if imported.partition(".")[0] in packages:
        return True
    module = find_module(source.path, imported)[0] if hops else None
    neighbour = module and read_neighbour(module)
    return bool(neighbour and _loads(neighbour, neighbour.tree.module.body, packages, hops - 1))


def _gives_up(block: cst.BaseSuite) -> bool:
    last = block.body[-1]
    last = last.body[-1] if isinstance(last, cst.SimpleStatementLine) else last
    call = getattr(last, "value", None)
    return isinstance(last, cst.Raise) or (isinstance(call, cst.Call) and last_name(call.func) == "exit")
