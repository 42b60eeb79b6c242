"""What the source says of its configs: their NpuOptimizer entries, and whether they offload."""
import difflib
from typing import Any, Iterator, List, NamedTuple, Optional, Tuple

import libcst as cst

from tf_ascend.migrate.reading.expressions import UNKNOWN, argument, dotted, keywords, last_name, literal, unpacked
from tf_ascend.migrate.reading.names import Binding
from tf_ascend.migrate.reading.source import TENSORFLOW, Api, Source
from tf_ascend.options.table import OPTIONS

OPTIMIZER = "NpuOptimizer"
CONFIG_PROTO = Api(TENSORFLOW, ["ConfigProto"])
RUN_CONFIG = Api(TENSORFLOW, ["RunConfig"])
NPU_RUN_CONFIG = Api(["npu_bridge"], ["NPURunConfig"])
OUR_CONFIGS = Api(["tf_ascend"], ["config_proto", "RunConfig"])
_AS_BYTES = Api(TENSORFLOW, ["as_bytes"])


class Setting(NamedTuple):
    """`owner.parameter_map[key].field = value`."""

    statement: cst.Assign
    owner: cst.BaseExpression
    key: Any
    field: str
    text: Optional[cst.BaseExpression]  # The text that `value` encodes.
    value: Any  # UNKNOWN unless it is a literal.


class Entry(NamedTuple):
    """`config.graph_options.rewrite_options.custom_optimizers.add()`, and what is set on the result."""

    call: cst.Call
    config: Optional[cst.BaseExpression]
    names: List[cst.BaseExpression]
    settings: List[Setting]
    is_closed: bool  # Nothing else is done with it.

    @property
    def is_meant_for_npu(self) -> bool:
        names = [name for name in map(literal, self.names) if isinstance(name, str) and name]
        return not names or any(
            "npu" in name.lower().replace("input", "") or difflib.get_close_matches(name, [OPTIMIZER], cutoff=0.9)
            for name in names) or any(each.key in OPTIONS.keys() - {"precision_mode"} for each in self.settings)


def settings(source: Source) -> Iterator[Setting]:
    for statement in source.tree.all(cst.Assign):
        target = statement.targets[0].target
        if not (isinstance(target, cst.Attribute) and isinstance(target.value, cst.Subscript)):
            continue
        owner, index = _owner(source, target.value.value, "parameter_map"), target.value.slice[0].slice
        if owner:
            text = _encoded_text(source, statement.value)
            value = constant(source, text or statement.value)
            yield Setting(statement, owner, constant(source, getattr(index, "value", None)),
                          target.attr.value, text, value.encode() if text and isinstance(value, str) else value)


def entries(source: Source) -> Iterator[Entry]:
    every_setting = list(settings(source))
    for call in source.tree.all(cst.Call):
        rewrites = _owner(source, call.func, "custom_optimizers", "add")
        if not rewrites:
            continue
        binding = source.names.assigned_from(call)
        is_dropped = isinstance(source.tree.parent[call], cst.Expr)
        uses = source.names.uses(binding) if binding else [] if is_dropped else [call]
        names = [source.tree.enclosing(use, cst.Assign).value for use in uses if _sets(source, use, "name")]
        own = [setting for setting in every_setting if setting.owner in uses]
        direct = [setting for setting in own if source.tree.contains(setting.statement, setting.owner)]
        is_closed = len(names) + len(direct) == len(uses) and "custom_optimizers[" not in source.script.code
        config = _owner(source, rewrites, "graph_options", "rewrite_options")
        yield Entry(call, config, [*filter(None, [argument(call, "name")]), *names], own, is_closed)


def constant(source: Source, node: Optional[cst.BaseExpression]) -> Any:
    """The value of a literal, or of a name that can hold only that one. An attribute may be set from anywhere."""
    if not isinstance(node, cst.Name):
        return literal(node)
    origins = source.names.origins(node)
    return literal(origins[0]) if len(origins) == 1 else UNKNOWN


def new_bindings(source: Source, config: Optional[cst.BaseExpression]) -> List[Binding]:
    """Where a config's name or attribute was given a new ConfigProto; empty if it may come from elsewhere."""
    bindings = source.names.reaching(config) if config else []
    return bindings if all(source.is_call(binding.value, CONFIG_PROTO) for binding in bindings) else []


def own_bindings(source: Source, config: Optional[cst.BaseExpression]) -> List[Binding]:
    """The same for a plain name only, all of whose uses can be seen. An attribute may be read from anywhere."""
    return new_bindings(source, config) if isinstance(config, cst.Name) else []


def field_uses(source: Source, binding: Binding) -> Iterator[Tuple[cst.BaseExpression, str]]:
    """Each use of a config or of a part, under any name, with the part's path: `.gpu_options`, or "" for the whole."""
    pending, seen = [(binding, "")], {binding}
    while pending:
        binding, prefix = pending.pop()
        for use in source.names.uses(binding):
            field = source.tree.outermost_attribute(use)
            path, alias = prefix + dotted(field)[len(binding.name):], source.names.assigned_from(field)
            if alias and alias not in seen:
                seen.add(alias)
                pending.append((alias, path))
            if not (alias and path and "." not in alias.name):
                yield field, path


def handovers(source: Source, binding: Binding) -> List[Tuple[cst.BaseExpression, str]]:
    """The uses of a config that do more than set its fields."""
    return [
        (field, path) for field, path in field_uses(source, binding) if not path or not (
            isinstance(source.tree.parent[field], cst.AssignTarget) or last_name(field) in ("add", "append", "extend"))]


def is_ours(source: Source, config: Optional[cst.BaseExpression]) -> bool:
    """Whether tf_ascend has a hand in the config on every path."""
    calls = [call for call, _ in source.calls(OUR_CONFIGS)]

    def holds(node: cst.BaseExpression) -> bool:
        inner = argument(node, "session_config") if isinstance(node, cst.Call) else None
        return any(source.tree.contains(node, call) for call in calls) or is_ours(source, inner)

    return config is not None and (holds(config) or all(map(holds, source.names.origins(config))))


def hides_gpus(source: Source, config: Optional[cst.BaseExpression]) -> bool:
    """Whether the config is made with `device_count={"GPU": 0}`, and with no entry for the NPU."""
    origins = source.names.origins(config) if config else []
    counts = [argument(origin, "device_count") for origin in origins if isinstance(origin, cst.Call)]
    return "custom_optimizers" not in source.script.code and any(
        literal(getattr(item, "key", None)) == "GPU" and literal(item.value) == 0
        for count in counts if isinstance(count, cst.Dict) for item in count.elements)


def stays_on_cpu(source: Source, call: cst.Call, config: Optional[cst.BaseExpression]) -> bool:
    """Whether the config that `call` is given certainly has no NpuOptimizer entry."""
    if config is None:
        return not unpacked(call)
    return all(_is_plain(source, origin) for origin in source.names.origins(config))


def _is_plain(source: Source, origin: cst.BaseExpression) -> bool:
    if not isinstance(origin, cst.Call):
        return literal(origin) is None
    binding = source.names.assigned_from(origin)
    if binding and not all(_leaves_plain(source, use) for use in source.names.uses(binding)):
        return False
    if source.is_call(origin, RUN_CONFIG):
        return stays_on_cpu(source, origin, argument(origin, "session_config", 5))
    if isinstance(origin.func, cst.Attribute) and last_name(origin.func) == "replace":
        return _is_plain(source, origin.func.value) and stays_on_cpu(source, origin, argument(origin, "session_config"))
    return source.is_call(origin, CONFIG_PROTO) and not unpacked(origin) and "graph_options" not in keywords(origin)


def _leaves_plain(source: Source, use: cst.BaseExpression) -> bool:
    field = source.tree.outermost_attribute(use)
    if field is use:
        taker = source.tree.call_taking(use)
        return taker is not None and source.comes_from(taker.func, "tensorflow")
    is_assigned = isinstance(source.tree.parent[field], cst.AssignTarget)
    return is_assigned and "session_config" not in dotted(field).partition(dotted(use))[2]


def _owner(source: Source, node: cst.BaseExpression, *path: str) -> Optional[cst.BaseExpression]:
    """The `x` if the node is `x.<path>`. Any part of the way may have been given a name."""
    for field in reversed(path):
        is_spelt_out = isinstance(node, cst.Attribute) and last_name(node) == field
        origins: List[Any] = [node] if is_spelt_out else source.names.origins(node)
        if not (len(origins) == 1 and isinstance(origins[0], cst.Attribute) and last_name(origins[0]) == field):
            return None
        node = origins[0].value
    return node


def _sets(source: Source, use: cst.BaseExpression, field: str) -> bool:
    attribute = source.tree.parent[use]
    return last_name(attribute) == field and isinstance(source.tree.parent[attribute], cst.AssignTarget)


def _encoded_text(source: Source, value: cst.BaseExpression) -> Optional[cst.BaseExpression]:
    """The `x` of `tf.compat.as_bytes(x)` or `x.encode()`."""
    if not isinstance(value, cst.Call):
        return None
    if source.is_call(value, _AS_BYTES):
        return argument(value, "bytes_or_text", 0)
    if isinstance(value.func, cst.Attribute) and last_name(value.func) == "encode":
        return value.args[0].value if dotted(value.func.value) == "str" and value.args else value.func.value
    return None
