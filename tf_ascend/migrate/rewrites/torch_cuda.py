"""`torch.cuda.*` and its amp answer for the device in use. `torch.npu` mirrors them, but `torch.cpu` does not."""
import re
from typing import Iterator, Tuple

import libcst as cst

from tf_ascend.migrate.edits import replace, surround
from tf_ascend.migrate.reading.optional import is_loaded
from tf_ascend.migrate.reading.source import TORCH_USERS, Source
from tf_ascend.migrate.rewrites import TORCH_ACCELERATOR, TORCH_KIND, Proposal, cuda_rule, leave, port

WORDS = r"(?s)\A(?=.*\btorch\b).*\bcuda\b"
_HARMLESS_ON_CPU = re.compile(
    r"amp(\.\w+)*|(random\.)?(manual_)?seed(_all)?|empty_cache|device_count|is_initialized"
    r"|(max_)?memory_(allocated|reserved)")
# These raise without CUDA, so on a CPU they are not called, and this stands for their result.
_ON_CPU = {
    "synchronize": "None", "set_device": "None", "reset_peak_memory_stats": "None",
    "reset_max_memory_allocated": "None", "get_device_name": '"cpu"', "current_device": "0",
}
PORTABLE = "|".join(["is_available", _HARMLESS_ON_CPU.pattern, *_ON_CPU])
_HAS_ACCELERATOR = f'{TORCH_KIND} != "cpu"'
_LOOSE_PLACES = (cst.Arg, cst.Assert, cst.Assign, cst.Return, cst.Expr)  # Any expression stands here bare.


@cuda_rule
def apply(source: Source) -> Iterator[Proposal]:
    tree = source.tree
    for node, name in source.references("torch.cuda"):
        member, call = name[len("torch.cuda."):], tree.call_of(node)
        if not member or tree.enclosing(node, cst.Annotation):
            continue
        if tree.enclosing(node, cst.Decorator):
            yield leave(node, "a decorator must be a plain name; for autocast, use torch.autocast(device.type)")
        elif not source.names.reaching(node, "torch") and not is_loaded(source, tree.module, TORCH_USERS):
            yield leave(node, "the port needs the name torch, which is optional here; add `import torch` beside this")
        elif member == "is_available" and call:
            is_bare = isinstance(tree.parent[call], (*_LOOSE_PLACES, cst.If, cst.IfExp, cst.BooleanOperation))
            test = _HAS_ACCELERATOR if is_bare else f"({_HAS_ACCELERATOR})"
            yield port(node, replace(source, call, test))._replace(guard=call)
        elif _HARMLESS_ON_CPU.fullmatch(member):
            edit = replace(source, node, f"getattr(torch, {TORCH_ACCELERATOR}).{member}")
            yield port(node, edit)._replace(guard=call if member in ("device_count", "is_initialized") else None)
        elif member in _ON_CPU and call:
            yield port(node, replace(source, node, f"getattr(torch, {TORCH_KIND}).{member}"),
                       *surround(source, call, *_guard(source, call, _ON_CPU[member]), instead_of=call))
        else:
            yield leave(node, f"{name} has no form that suits every device")


def _guard(source: Source, call: cst.Call, on_cpu: str) -> Tuple[str, str]:
    parent = source.tree.parent[call]
    line = source.tree.parent[parent]
    if isinstance(parent, cst.Expr) and isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1:
        return f"if {_HAS_ACCELERATOR}: ", ""
    choice = f" if {_HAS_ACCELERATOR} else {on_cpu}"
    return ("", choice) if isinstance(parent, _LOOSE_PLACES) else ("(", choice + ")")
