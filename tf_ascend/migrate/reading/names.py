"""What a name holds at the place where it is used.

LibCST's ScopeProvider costs six times the parse, and does not tell which of two assignments is still in force.
"""
import builtins
import collections
from typing import Any, Dict, FrozenSet, Iterator, List, NamedTuple, Optional, Set, Tuple

import libcst as cst

from tf_ascend.migrate.reading.expressions import dotted, literal
from tf_ascend.migrate.reading.tree import Tree

OPAQUE = "?"  # The meaning of whatever comes from no import.
STARRED = "*."  # Starts the meaning of a name that only a star import can have bound.
_FUNCTIONS = (cst.FunctionDef, cst.Lambda)
_COMPREHENSIONS = (cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp)
_MAX_BINDINGS = 200  # A name that one scope sets more often is in generated code, and too costly to follow.
_BUILTINS = {*vars(builtins), "__file__"}
_ALIASES = {
    "tensorflow_core": "tensorflow", "tensorflow_estimator": "tensorflow", "tf_slim": "tensorflow.contrib.slim"}


class Binding(NamedTuple):
    name: str  # `self.config` counts as a name too.
    node: cst.CSTNode  # It takes effect once this node has been evaluated.
    value: Optional[cst.BaseExpression] = None
    imported: str = ""


class Names:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.imports: List[Binding] = []
        self.stars: List[Binding] = []
        self._bindings: Dict[str, Dict[cst.CSTNode, List[Binding]]] = collections.defaultdict(dict)
        self._declared: Dict[Tuple[cst.CSTNode, str], cst.CSTNode] = {}  # By `global` and `nonlocal`.
        self._meanings: Dict[cst.CSTNode, FrozenSet[str]] = {}
        self._collect()

    def meanings(self, node: cst.CSTNode) -> FrozenSet[str]:
        """The full names that an expression may stand for, such as `tensorflow.train.Supervisor().saver`."""
        if node not in self._meanings:
            self._meanings[node] = frozenset()  # Ends the cycle of `x = x.next` in a loop.
            self._meanings[node] = frozenset(self._resolve(node))
        return self._meanings[node]

    def exported(self, name: str) -> Set[str]:
        """The meanings of a name for a module that imports it from this one."""
        bindings = self.bindings(name, self._tree.module)
        return self.meanings_of(bindings) if bindings else _unbound(name)

    def bindings(self, name: str, scope: cst.CSTNode) -> List[Binding]:
        return self._bindings[name].get(scope, [])

    def home_of(self, binding: Binding) -> cst.CSTNode:
        """The scope that the name lives in, which `global` and `nonlocal` change."""
        scope = self.scope_of(binding.node)
        return self._declared.get((scope, binding.name), scope)

    def origins(self, node: cst.BaseExpression) -> List[cst.BaseExpression]:
        """The expressions whose value this one may have. A parameter or an import is its own origin."""
        found, seen, pending = [], set(), [node]
        while pending:
            node = pending.pop()
            if node in seen:
                continue
            seen.add(node)
            values = [binding.value for binding in self.reaching(node)]
            if isinstance(node, cst.IfExp):
                pending += [node.orelse, node.body]
            elif not values or None in values:
                found.append(node)
            pending += filter(None, values)
        return found

    def reaching(self, use: cst.CSTNode, name: str = "") -> List[Binding]:
        """The bindings that may be in force when `use` is evaluated: of its own name, unless one is given."""
        name = name or dotted(use)
        scopes = self._bindings.get(name)
        if not scopes:
            return []
        scope = innermost = self.scope_of(use)
        deferred = False  # A function may run at any time after its definition.
        while True:
            if scope in scopes and isinstance(scope, _COMPREHENSIONS):  # Bound after the use, yet evaluated first.
                return scopes[scope]
            if scope in scopes and (scope is innermost or not isinstance(scope, cst.ClassDef)):
                live = self._live(scopes[scope], use, deferred)
                if live:
                    return live
            if scope is self._tree.module:  # Attributes are shared between functions.
                return [binding for bindings in scopes.values() for binding in bindings] if "." in name else []
            deferred = deferred or isinstance(scope, _FUNCTIONS)
            scope = self.scope_of(scope)

    def uses(self, binding: Binding) -> List[cst.BaseExpression]:
        nodes: Any = self._tree.all(cst.Attribute) if "." in binding.name else self._tree.all(cst.Name)
        return [
            node for node in nodes
            if dotted(node) == binding.name and self.is_read(node) and binding in self.reaching(node)]

    def assigned_from(self, value: cst.CSTNode) -> Optional[Binding]:
        """The binding made by `name = value`."""
        statement = self._tree.parent[value]
        if isinstance(statement, cst.Assign) and len(statement.targets) == 1 and dotted(statement.targets[0].target):
            return Binding(dotted(statement.targets[0].target), statement, statement.value)
        return None

    def is_alias(self, node: cst.CSTNode) -> bool:
        """Whether a name got its value from an assignment in this file, on every path."""
        bindings = self.reaching(node)
        return bool(bindings) and all(binding.value for binding in bindings)

    def is_read(self, node: cst.CSTNode) -> bool:
        """Whether a name is looked up here, rather than being set, or labelling an attribute or argument."""
        parent = self._tree.parent[node]
        if any(getattr(parent, label, None) is node for label in ("attr", "keyword", "name", "target")):
            return False
        return self._tree.enclosing(node, cst.Import, cst.ImportFrom) is None

    def is_unbound(self, node: cst.Name) -> bool:
        return node.value not in _BUILTINS and self.is_read(node) and not self.reaching(node)

    def scope_of(self, node: cst.CSTNode) -> cst.CSTNode:
        parent = self._tree.parent[node]
        while parent is not None:
            if isinstance(parent, _COMPREHENSIONS) or (
                    isinstance(parent, (*_FUNCTIONS, cst.ClassDef)) and parent.body is node):
                return parent
            node, parent = parent, self._tree.parent[parent]
        return node

    def _resolve(self, node: cst.CSTNode) -> Set[str]:
        bindings = self.reaching(node)
        if bindings:
            return self.meanings_of(bindings)
        if isinstance(node, cst.Name):
            return {OPAQUE if name.startswith(STARRED) and not self.stars else name for name in _unbound(node.value)}
        if isinstance(node, cst.Attribute):
            return {_extend(name, "." + node.attr.value) for name in self.meanings(node.value)}
        if isinstance(node, cst.Call):
            return {result for name in self.meanings(node.func) for result in self._result(name, node)}
        if isinstance(node, cst.IfExp):
            return {*self.meanings(node.body), *self.meanings(node.orelse)}
        return {OPAQUE}

    def _result(self, function: str, call: cst.Call) -> Set[str]:
        """A few calls only look up a name that is given as text."""
        first, second, *_ = [*(arg.value for arg in call.args), None, None]
        if function == "builtins.getattr" and first and isinstance(literal(second), str):
            return {_extend(name, "." + literal(second)) for name in self.meanings(first)}
        if function == "importlib.import_module" and isinstance(literal(first), str):
            return {_canonical(literal(first))}
        if function == "builtins.__import__" and isinstance(literal(first), str) and not second:
            return {_canonical(literal(first).partition(".")[0])}
        return {_extend(function, "()")}

    def meanings_of(self, bindings: List[Binding]) -> Set[str]:
        return {
            name for binding in bindings
            for name in (self.meanings(binding.value) if binding.value else [_canonical(binding.imported)])}

    def _live(self, bindings: List[Binding], use: cst.CSTNode, deferred: bool) -> List[Binding]:
        if len(bindings) > _MAX_BINDINGS:
            return [Binding(bindings[0].name, bindings[0].node)]
        tree = self._tree
        around = set(tree.ancestors(use))
        earlier: List[Binding] = []
        later: List[Binding] = []
        for each in sorted(bindings, key=lambda each: tree.order[each.node]):
            (earlier if tree.order[each.node] < tree.order[use] and each.node not in around else later).append(each)
        certain = next((each for each in reversed(earlier) if self._block_of(each.node) in around), None)
        loops = [node for node in around if isinstance(node, (cst.For, cst.While))
                 and not (certain and tree.contains(node, certain.node))]
        live = earlier[earlier.index(certain) if certain else 0:]
        live += [each for each in later if deferred or any(tree.contains(loop, each.node) for loop in loops)]
        if self._declared:  # A function that declares the name global may have run at any time.
            live += [each for each in bindings if (self.scope_of(each.node), each.name) in self._declared
                     and each not in live]
        return live

    def _block_of(self, node: cst.CSTNode) -> cst.CSTNode:
        """The block whose later statements run only after this node has."""
        return next(
            block for block in self._tree.ancestors(node)
            if isinstance(block, (cst.Module, cst.BaseSuite)) and not isinstance(self._tree.parent[block], cst.With))

    def _collect(self) -> None:
        tree = self._tree
        for declaration in [*tree.all(cst.Global), *tree.all(cst.Nonlocal)]:
            scope = self.scope_of(declaration)
            home = tree.module if isinstance(declaration, cst.Global) else self.scope_of(scope)
            self._declared.update({(scope, item.name.value): home for item in declaration.names})  # type: ignore
        for binding in [*self._imported(), *self._assigned()]:
            self._add(self.home_of(binding), binding)
        for param in tree.all(cst.Param):
            self._add(tree.enclosing(param, *_FUNCTIONS), Binding(param.name.value, param))

    def _add(self, scope: cst.CSTNode, binding: Binding) -> None:
        self._bindings[binding.name].setdefault(scope, []).append(binding)

    def _imported(self) -> List[Binding]:
        for statement in self._tree.all(cst.Import):
            for alias in statement.names:
                module = dotted(alias.name)
                target = module if alias.asname else module.partition(".")[0]
                self.imports.append(Binding(dotted(alias.asname.name) if alias.asname else target, alias, None, target))
        for origin in self._tree.all(cst.ImportFrom):
            prefix = "." * len(origin.relative) + (dotted(origin.module) + "." if origin.module else "")
            if isinstance(origin.names, cst.ImportStar):
                self.stars.append(Binding("*", origin.names, None, _canonical(prefix)))
                continue
            for alias in origin.names:
                name = dotted(alias.asname.name if alias.asname else alias.name)
                self.imports.append(Binding(name, alias, None, prefix + dotted(alias.name)))
        return self.imports

    def _assigned(self) -> Iterator[Binding]:
        tree = self._tree
        node: Any
        for node in tree.all(cst.Assign):
            for target in node.targets:
                yield from _unpack(target.target, node, node.value)
        for node in [*tree.all(cst.AnnAssign), *tree.all(cst.NamedExpr)]:
            yield from _unpack(node.target, node, node.value)
        for node in tree.all(cst.AugAssign):
            yield from _unpack(node.target, node, None)
        for node in [*tree.all(cst.For), *tree.all(cst.CompFor)]:
            yield from _unpack(node.target, node.target, None)
        for node in tree.all(cst.AsName):
            if not isinstance(tree.parent[node], cst.ImportAlias):
                yield from _unpack(node.name, node, None)
        for node in [*tree.all(cst.FunctionDef), *tree.all(cst.ClassDef)]:
            yield Binding(node.name.value, node.name)


def _unpack(target: cst.CSTNode, node: cst.CSTNode, value: Optional[cst.BaseExpression]) -> Iterator[Binding]:
    if dotted(target):
        yield Binding(dotted(target), node, value)
    elif isinstance(target, (cst.Tuple, cst.List)):
        values = value.elements if isinstance(value, (cst.Tuple, cst.List)) else []
        paired = len(values) == len(target.elements) and all(isinstance(each, cst.Element) for each in values)
        for index, element in enumerate(target.elements):
            yield from _unpack(element.value, node, values[index].value if paired else None)


def _unbound(name: str) -> Set[str]:
    if name == "None":
        return set()  # A placeholder for the real value, as in `except ImportError: tf = None`.
    if name == "tf":
        return {"tensorflow"}  # From a star import such as npu_init's, or a notebook's %run.
    return {("builtins." if name in _BUILTINS else STARRED) + name}


def _canonical(imported: str) -> str:
    package, dot, rest = imported.partition(".")
    return _ALIASES.get(package, package) + dot + rest or OPAQUE


def _extend(name: str, step: str) -> str:
    """Long chains name no API, and branches would multiply them without end."""
    return OPAQUE if name == OPAQUE or name.count("()") > 2 else name + step
