"""The nccl back end follows the device in use, and DistributedDataParallel names no card on a CPU."""
from typing import Iterator

import libcst as cst

from tf_ascend.migrate.edits import replace, surround
from tf_ascend.migrate.reading.expressions import argument, last_name, literal
from tf_ascend.migrate.reading.source import Api, Source
from tf_ascend.migrate.rewrites import TORCH_BACKEND, TORCH_KIND, Proposal, cuda_rule, leave, port

WORDS = r"DistributedDataParallel|\bNCCL\b|is_nccl_available|version\.cuda|cudnn\.is_available|has_cud|is_built"
_PROBES = (".is_nccl_available", ".version.cuda", ".cudnn.is_available", ".has_cuda", ".has_cudnn", ".cuda.is_built")
_WRAPPER = Api(["torch"], ["DistributedDataParallel"])


@cuda_rule
def apply(source: Source) -> Iterator[Proposal]:
    for node, name in source.references("torch"):
        if name.endswith(_PROBES) and _decides(source, node):
            yield leave(node, f"{name} is false on an NPU; test {TORCH_KIND}, and take hccl for nccl there")
        elif name.endswith(".Backend.NCCL") and not source.tree.enclosing(node, cst.Comparison):
            yield port_backend(source, node)
    for call, _ in source.calls(_WRAPPER):
        for cards in (argument(call, "device_ids", 1), argument(call, "output_device", 2)):
            if cards and literal(cards) is not None and not isinstance(cards, cst.IfExp):
                yield port(cards, *surround(source, cards, "", f' if {TORCH_KIND} != "cpu" else None'))


def port_backend(source: Source, node: cst.BaseExpression) -> Proposal:
    if any(name.endswith(".is_nccl_available") for _, name in source.references("torch")):
        return leave(node, "the back end is chosen by is_nccl_available, which is false on an NPU; there it is hccl")
    return port(node, replace(source, node, TORCH_BACKEND))


def _decides(source: Source, probe: cst.BaseExpression) -> bool:
    """False where the answer is only shown."""
    call = source.tree.enclosing(source.tree.parent[source.tree.call_of(probe) or probe], cst.Call)
    return not (call and last_name(call.func) in ("print", "info", "format"))
