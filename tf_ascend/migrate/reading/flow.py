"""Follows a value forward through one file, to the places that use it."""
from typing import List, NamedTuple, Optional, Set

import libcst as cst

from tf_ascend.migrate.reading.expressions import argument, dotted, last_name, literal
from tf_ascend.migrate.reading.names import Binding
from tf_ascend.migrate.reading.source import Source


class Flow(NamedTuple):
    ends: List[cst.CSTNode]  # Expressions that hold the value, and whose parent does more than hand it on.
    escapes: bool  # Other modules may get it too.


def follow(source: Source, value: cst.CSTNode) -> Flow:
    """Follows names, attributes, choices, this file's functions, keys of dictionaries and defaults of flags."""
    ends: List[cst.CSTNode] = []
    escapes = False
    seen: Set[cst.CSTNode] = set()
    pending = [value]
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            parent = source.tree.parent[node]
            following = _next_holders(source, node)
            escapes |= isinstance(parent, cst.Return) or (isinstance(parent, (cst.Assign, cst.AnnAssign)) and (
                source.names.scope_of(parent) is source.tree.module or "." in source.tree.code(_targets(parent)[0])))
            if following is None:
                ends.append(node)
            pending += following or []
    return Flow(ends, escapes)


def flag_name(call: cst.Call) -> Optional[str]:
    """Returns the attribute that an `add_argument` call defines."""
    if last_name(call.func) != "add_argument":
        return None
    words = [literal(argument(call, "dest")), *(literal(arg.value) for arg in call.args if not arg.keyword)]
    names = [word for word in words if isinstance(word, str)]
    names.sort(key=lambda word: word.startswith("-") and not word.startswith("--"))
    return names[0].lstrip("-").replace("-", "_") if names else None


def local_functions(source: Source, callee: cst.BaseExpression) -> List[cst.FunctionDef]:
    """Returns this file's definitions that a call may run: a function, a class's `__init__`, or a method of `self`."""
    tree = source.tree
    if dotted(callee) == f"self.{last_name(callee)}":
        return _methods(source, tree.enclosing(callee, cst.ClassDef), last_name(callee))
    found: List[cst.FunctionDef] = []
    for binding in source.names.reaching(callee):
        definition = tree.parent[binding.node]
        if isinstance(definition, cst.FunctionDef):
            found.append(definition)
        elif isinstance(definition, cst.ClassDef):
            found += _methods(source, definition, "__init__")
    return found


def _methods(source: Source, owner: Optional[cst.ClassDef], name: str) -> List[cst.FunctionDef]:
    return [function for function in source.tree.all(cst.FunctionDef)
            if function.name.value == name and source.names.scope_of(function) is owner]


def _next_holders(source: Source, node: cst.CSTNode) -> Optional[List[cst.CSTNode]]:
    """Returns the expressions that get the node's value next, or None if it is used where it stands."""
    tree, names = source.tree, source.names
    parent, taker = tree.parent[node], tree.call_taking(node)
    if isinstance(parent, cst.BooleanOperation) or (isinstance(parent, cst.IfExp) and parent.test is not node):
        return [parent]
    if isinstance(parent, (cst.Assign, cst.AnnAssign)) and all(map(dotted, _targets(parent))):
        return [use for target in _targets(parent) for use in names.uses(Binding(dotted(target), parent, parent.value))]
    if isinstance(parent, cst.Param):
        return list(names.uses(Binding(parent.name.value, parent)))
    if isinstance(parent, cst.Return):
        function = tree.enclosing(parent, cst.FunctionDef)
        return [call for call in tree.all(cst.Call)
                if last_name(call.func) == function.name.value and function in local_functions(source, call.func)]
    if isinstance(parent, cst.DictElement) and parent.value is node:
        return _lookups(source, tree.parent[parent], literal(parent.key))
    return _passed_on(source, taker, parent) if taker else None


def _targets(statement: cst.CSTNode) -> List[cst.BaseExpression]:
    return [each.target for each in getattr(statement, "targets", [statement])]


def _lookups(source: Source, table: cst.CSTNode, key: object) -> List[cst.CSTNode]:
    """Returns `table[key]` wherever it is read, and the table itself where it is used whole."""
    binding = source.names.assigned_from(table)
    found: List[cst.CSTNode] = []
    uses: List[cst.CSTNode] = [*source.names.uses(binding)] if binding else [table]
    for use in uses:
        parent = source.tree.parent[use]
        if not (isinstance(parent, cst.Subscript) and parent.value is use):
            found.append(use)
        elif literal(getattr(parent.slice[0].slice, "value", None)) == key:
            found.append(parent)
    return found


def _passed_on(source: Source, call: cst.Call, arg: cst.Arg) -> Optional[List[cst.CSTNode]]:
    flag = flag_name(call)
    if flag and dotted(arg.keyword) == "default":
        return [node for node in source.tree.all(cst.Attribute) if last_name(node) == flag
                and source.names.is_read(node) and may_be_flags(source, node.value)]
    if last_name(call.func) in ("get", "getenv") and arg is not call.args[0]:
        return [call]
    functions = [] if arg.star else local_functions(source, call.func)
    found: List[cst.CSTNode] = []
    for function in functions:
        positional = [each for each in function.params.params if each.name.value != "self"]
        taking = [each for each in [*positional, *function.params.kwonly_params] if arg.value is argument(
            call, each.name.value, positional.index(each) if each in positional else None)]
        if not taking:
            return None
        found += source.names.uses(Binding(taking[0].name.value, taking[0]))
    return found if functions else None


def may_be_flags(source: Source, node: cst.BaseExpression) -> bool:
    """Returns whether the expression is what `parse_args` gave, or has the name that this file gave to that."""
    parsed = [call for call in source.tree.all(cst.Call) if last_name(call.func) in ("parse_args", "parse_known_args")]
    ends = [end for call in parsed for end in follow(source, call).ends]
    unpacked = [target.elements[0].value for end in ends if isinstance(source.tree.parent[end], cst.Assign)
                for target in _targets(source.tree.parent[end]) if isinstance(target, cst.Tuple)]
    return node in ends or bool(last_name(node)) and last_name(node) in map(last_name, [*ends, *unpacked])
