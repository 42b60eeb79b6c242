"""Calls that only CUDA serves: all of them before a port, and those that `convert` left after it."""
import re
from typing import Iterator, List, Tuple

import libcst as cst

from tf_ascend.findings import finding
from tf_ascend.migrate.checks import Fault
from tf_ascend.migrate.reading.expressions import last_name, literal
from tf_ascend.migrate.reading.project import related_modules
from tf_ascend.migrate.reading.source import TORCH_USERS, Source

WORDS = r"\.cuda\b|import .*\bcuda\b|is_nccl_available"
_NPU = re.compile(r"""torch[._]npu|["']npu["']""")


def apply(source: Source) -> Iterator[Fault]:
    tree = source.tree
    found: List[Tuple[cst.CSTNode, str]] = [
        (node, name) for node, name in source.references("torch")
        if name.startswith("torch.cuda.") or name.endswith((".is_nccl_available", ".Tensor.cuda", ".Module.cuda"))]
    found += [(string, literal(string)) for string in tree.all(cst.SimpleString)
              if "torch.cuda." in string.value and str(literal(string)).startswith("torch.cuda.")]
    moves = [call.func for call in tree.all(cst.Call)
             if isinstance(call.func, cst.Attribute) and last_name(call.func) == "cuda"]
    if moves and source.works_with(*TORCH_USERS):
        found += [(move.attr, ".cuda()") for move in moves if move not in dict(found)]
    codes = [source.script.code, *related_modules(source.path, source.script.code).values()] if found else []
    if any("transfer_to_npu" in code for code in codes):
        return  # torch_npu then redirects them.
    for node, name in found:
        if not tree.enclosing(node, cst.Annotation) and not _has_npu_branch(source, node):
            yield node, finding("torch-cuda-call", f"{name} is for CUDA only.")


def _has_npu_branch(source: Source, node: cst.CSTNode) -> bool:
    choices = [each for each in source.tree.ancestors(node) if isinstance(each, (cst.If, cst.IfExp))]
    codes = [source.tree.code(each.test) for each in choices]
    codes += [source.tree.code(each.orelse) for each in choices if each.orelse]
    return any(_NPU.search(code) and "tf_ascend" not in code for code in codes)
