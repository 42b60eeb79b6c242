"""`.cuda()` becomes `.to(tf_ascend.torch.device())`."""
import re
from typing import Any, Iterator

import libcst as cst

from tf_ascend.migrate.edits import Edit, add_argument, replace, start_of, surround
from tf_ascend.migrate.reading.expressions import argument, last_name
from tf_ascend.migrate.reading.project import imported_modules
from tf_ascend.migrate.reading.source import TORCH_USERS, Source
from tf_ascend.migrate.rewrites import TORCH_DEVICE, Proposal, cuda_rule, leave, port

WORDS = r"\.cuda\s*\(|(?:Tensor|Module)\.cuda\b"
_OTHER_FRAMEWORKS = ("paddle", "oneflow", "jittor", "megengine")  # Their tensors have a cuda() too.
_UNBOUND = (".Tensor.cuda", ".Module.cuda")


@cuda_rule
def apply(source: Source) -> Iterator[Proposal]:
    codes = [source.script.code, *imported_modules(source.path, source.script.code).values()]
    overridden = any(re.search(r"^\s*def cuda\(", code, re.M) for code in codes)
    is_torch = source.works_with(*TORCH_USERS) and not any(map(source.imports, _OTHER_FRAMEWORKS))
    unbound = [node for node, name in source.references("torch") if name.endswith(_UNBOUND)]
    for node in unbound:
        yield leave(node, f"the method is taken from its class; call .to({TORCH_DEVICE}()) on each object")
    for call in source.tree.all(cst.Call):
        if not (isinstance(call.func, cst.Attribute) and last_name(call.func) == "cuda") or call.func in unbound:
            continue
        if overridden or not is_torch:
            yield leave(call.func.attr, "this may not be PyTorch's cuda()")
        elif _may_be_storage(source, call.func.value):
            yield leave(call.func.attr, f"a storage has no `to` that takes a device; use map_location={TORCH_DEVICE}()")
        elif any(arg.star for arg in call.args):
            yield leave(call.func.attr, "its arguments cannot be seen")
        else:
            yield port(call.func.attr, replace(source, call.func.attr, "to"), *_target(source, call))


def _may_be_storage(source: Source, receiver: cst.BaseExpression) -> bool:
    """`torch.load` hands a storage and its place to `map_location`, so any function that has that shape counts."""
    for origin in source.names.origins(receiver):
        if "storage" in last_name(origin.func if isinstance(origin, cst.Call) else origin).lower():
            return True
        for binding in source.names.reaching(origin):
            function = source.tree.enclosing(binding.node, cst.Lambda, cst.FunctionDef)
            if isinstance(binding.node, cst.Param) and _maps_location(source, function):
                return True
    return False


def _maps_location(source: Source, function: Any) -> bool:
    if len([each for each in function.params.params if each.name.value != "self"]) != 2:
        return False
    if isinstance(function, cst.Lambda):
        return True
    given = [argument(call, "map_location", 1 if last_name(call.func) == "load" else None)
             for call in source.tree.all(cst.Call)]
    return function.name.value in (last_name(origin) for each in given if each for origin in source.names.origins(each))


def _target(source: Source, call: cst.Call) -> Iterator[Edit]:
    index = argument(call, "device", 0)
    if index is not None:
        yield from surround(source, index, f"{TORCH_DEVICE}(", ")")
    elif call.args:
        place = start_of(source, call.args[0])
        yield Edit(place, place, f"{TORCH_DEVICE}(), ")
    else:
        yield add_argument(source, call, f"{TORCH_DEVICE}()")
    for arg in call.args[1:2]:
        if not arg.keyword:  # The second place of `to` is the dtype.
            yield from surround(source, arg, "non_blocking=", "")
