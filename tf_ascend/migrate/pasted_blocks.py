"""Hand-written NpuOptimizer blocks, and whether keywords can say the same."""
import re
from typing import Iterator, List, NamedTuple, Optional

import libcst as cst

from tf_ascend.migrate.configs import OPTIMIZER, Entry, Setting, entries, handovers, own_bindings
from tf_ascend.migrate.option_values import faults_in, given
from tf_ascend.migrate.reading.expressions import UNKNOWN, dotted, last_name, literal
from tf_ascend.migrate.reading.source import Source
from tf_ascend.options.rules import check_combination
from tf_ascend.target.release import target_release

_WORST_CASE = {"b": True, "i": 2, "s": "?"}  # For a computed value, one that switches its option on.
_IMPLIED = re.compile(r"\.graph_options\.rewrite_options\.(?:remapping|memory_optimization)")


class Block(NamedTuple):
    entry: Entry
    statements: List[cst.BaseSmallStatement]  # In order; all that `config_proto` replaces.
    obstacle: Optional[str]


def blocks(source: Source) -> Iterator[Block]:
    found = [entry for entry in entries(source) if entry.is_meant_for_npu]
    for entry in found:
        nodes = [entry.call, *entry.names, *(setting.statement for setting in entry.settings)]
        statements = {source.tree.enclosing(node, cst.BaseSmallStatement) for node in nodes}
        bindings = own_bindings(source, entry.config)
        suite = _suite_of(source, entry.call)
        if any(other is not entry and bindings and own_bindings(source, other.config) == bindings for other in found):
            yield Block(entry, [], "the config gets more than one entry")
        elif not bindings or any(source.names.scope_of(each.node) is not source.names.scope_of(entry.call)
                                 for each in bindings):
            yield Block(entry, [], "its config is made elsewhere, and config_proto would change only a copy")
        elif not entry.is_closed or any(_suite_of(source, statement) is not suite for statement in statements):
            yield Block(entry, [], "some of its options are set under a condition, or elsewhere")
        else:
            statements.update(
                each for each in source.tree.all(cst.Assign) if _suite_of(source, each) is suite
                and _is_implied(source, entry, each))
            ordered = sorted(statements, key=source.tree.order.__getitem__)
            yield Block(entry, ordered, _obstacle(source, entry, ordered))


def is_folded(source: Source, config: Optional[cst.BaseExpression]) -> bool:
    """Whether `convert` makes this config with `config_proto` anyway."""
    bindings = own_bindings(source, config)
    return config is not None and bool(bindings) and any(
        not block.obstacle and own_bindings(source, block.entry.config) == bindings
        and source.tree.contains(_suite_of(source, block.entry.call), config)
        and not source.is_silenced(block.entry.call) for block in blocks(source))


def keyword_value(source: Source, setting: Setting) -> Optional[str]:
    """The setting's value as the source of a keyword argument; None if it cannot be written as one."""
    node = setting.text or setting.statement.value
    code, value = source.tree.code(node), given(setting).value
    if setting.text and not isinstance(literal(node), bytes):
        return code
    if literal(node) is UNKNOWN:
        return {"b": f"bool({code})", "i": f"int({code})"}.get(setting.field)
    return None if value is UNKNOWN else repr(value)


def _obstacle(source: Source, entry: Entry, statements: List[cst.BaseSmallStatement]) -> Optional[str]:
    if [literal(name) for name in entry.names] != [OPTIMIZER]:
        return f"the optimizer is not named {OPTIMIZER}; see `tf-ascend check`"
    release = target_release()
    values = {}
    for setting in entry.settings:
        if not isinstance(setting.key, str) or setting.key in values or setting.field not in _WORST_CASE:
            return "a key is computed or set twice, or its field is unknown"
        option = given(setting)
        faults = faults_in(option, release)
        if faults:
            return faults[0].message.rstrip(".")
        if keyword_value(source, setting) is None:
            return f"the value of {setting.key} is not known to be encoded text"
        values[setting.key] = _WORST_CASE[setting.field] if option.value is UNKNOWN else option.value
    conflicts = check_combination(values, release)  # Keywords that conflict raise.
    return conflicts[0].message.rstrip(".") if conflicts else _interruption(source, entry, statements)


def _interruption(source: Source, entry: Entry, statements: List[cst.BaseSmallStatement]) -> Optional[str]:
    """The call takes the last statement's place, so nothing before it may see the config or change a value."""
    order = source.tree.order
    last = statements[-1]
    for binding in own_bindings(source, entry.config):
        early = [use for use in source.names.uses(binding) if order[use] < order[last]]
        if any(order[use] < order[last] for use, _ in handovers(source, binding)) or any(
                source.names.assigned_from(source.tree.outermost_attribute(use)) for use in early):
            return "the config is used before the block ends"
    nodes: List[cst.CSTNode] = [*source.tree.all(cst.Name), *source.tree.all(cst.Attribute)]
    for node in filter(dotted, nodes):
        if any(source.tree.contains(setting.statement.value, node) for setting in entry.settings) and any(
                order[node] < order[each.node] < order[last] for each in source.names.reaching(last, dotted(node))):
            return f"{dotted(node)} changes before the block ends"
    return None


def _is_implied(source: Source, entry: Entry, statement: cst.Assign) -> bool:
    """`config_proto` switches these two off by itself."""
    config, target = dotted(entry.config), dotted(statement.targets[0].target)
    return (
        target.startswith(config) and _IMPLIED.fullmatch(target[len(config):]) is not None
        and last_name(statement.value) == "OFF"
        and source.names.reaching(statement, config) == own_bindings(source, entry.config))


def _suite_of(source: Source, node: cst.CSTNode) -> cst.CSTNode:
    return source.tree.enclosing(node, cst.BaseSuite, cst.Module)
