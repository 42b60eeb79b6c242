"""A bare number as a device means a CUDA card: `.to(rank)` becomes `.to(tf_ascend.torch.device(rank))`."""
import re
from typing import Iterator, Optional

import libcst as cst

from tf_ascend.migrate.edits import surround
from tf_ascend.migrate.reading.expressions import argument, dotted, last_name
from tf_ascend.migrate.reading.flow import flag_name, may_be_flags
from tf_ascend.migrate.reading.names import Binding
from tf_ascend.migrate.reading.source import TORCH_USERS, Api, Source
from tf_ascend.migrate.rewrites import TORCH_DEVICE, Proposal, cuda_rule, leave, port

WORDS = r"\.to\(|(?s:\A(?=.*\btorch\b).*\bdevice *[(=])"
_MAYBE_NUMBER = re.compile(
    r"(?i)(?:\w*_)?(?:rank|gpu(?:_?(?:id|idx|index|no|num))?|(?:device|cuda)_?(?:id|idx|index))")
_GIVES_NUMBER = Api(["torch", "horovod"], ["get_rank", "local_rank", "current_device"])
_SPAWN = Api(["torch"], ["multiprocessing.spawn"])


@cuda_rule
def apply(source: Source) -> Iterator[Proposal]:
    if not source.works_with(*TORCH_USERS):
        return
    for call in source.tree.all(cst.Call):
        device = _device_of(source, call)
        if device is None:
            continue
        origins = source.names.origins(device)
        numbers = [_is_number(source, origin) for origin in origins]
        if numbers and all(numbers):
            yield port(device, *surround(source, device, f"{TORCH_DEVICE}(", ")"))
        elif any(numbers) or any(_is_named_like_number(origin) for origin in origins):
            yield leave(device, f"if this is a card's number, it means CUDA; use {TORCH_DEVICE}(number)")


def _device_of(source: Source, call: cst.Call) -> Optional[cst.BaseExpression]:
    if isinstance(call.func, cst.Attribute) and last_name(call.func) == "to":
        return argument(call, "device", 0)
    names = source.full_names(call.func)
    if names & {"torch.device", "torch.set_default_device"}:
        return argument(call, "device", 0)
    is_torch = any(re.fullmatch(r"torch\.(?!cuda\.)[\w.]+", name) for name in names)
    return argument(call, "device") if is_torch else None


def _is_named_like_number(node: cst.BaseExpression) -> bool:
    node = node.left if isinstance(node, cst.BinaryOperation) else node.func if isinstance(node, cst.Call) else node
    return _MAYBE_NUMBER.fullmatch(last_name(node)) is not None


def _is_number(source: Source, node: cst.BaseExpression) -> bool:
    """Whether the source proves it. A name proves nothing: a `rank` may hold "cpu"."""
    if isinstance(node, cst.BinaryOperation):  # As in `rank % cards`. A tensor can stand in `.to()` too.
        return isinstance(node.operator, cst.Modulo) and all(
            not isinstance(origin, cst.BinaryOperation) and _is_number(source, origin)
            for origin in source.names.origins(node.left))
    if isinstance(node, cst.Call):
        return dotted(node.func) == "int" or source.is_call(node, _GIVES_NUMBER)
    bindings = source.names.reaching(node)
    if bindings:
        return all(isinstance(each.node, cst.Param) and _takes_number(source, each.node) for each in bindings)
    if isinstance(node, cst.Attribute):
        flags = [call for call in source.tree.all(cst.Call) if flag_name(call) == last_name(node)]
        return bool(flags) and may_be_flags(source, node.value) and all(
            dotted(argument(call, "type")) == "int" and isinstance(argument(call, "default"), cst.Integer)
            for call in flags)
    return isinstance(node, cst.Integer)


def _takes_number(source: Source, parameter: cst.Param) -> bool:
    """It is declared an int, or it is the rank that `spawn` passes to a function which nothing else calls."""
    if parameter.annotation:
        return dotted(parameter.annotation.annotation) == "int"
    function = source.tree.enclosing(parameter, cst.FunctionDef, cst.Lambda)
    if isinstance(function, cst.Lambda) or parameter not in function.params.params[:1]:
        return False
    uses = source.names.uses(Binding(function.name.value, function.name))
    return bool(uses) and all(source.is_call(source.tree.call_taking(use), _SPAWN) for use in uses)
