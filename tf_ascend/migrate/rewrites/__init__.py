"""The rules of `convert`, one to a module, and what they yield."""
from typing import Callable, Iterator, NamedTuple, Optional, Tuple

import libcst as cst

from tf_ascend.migrate.edits import Edit, replace
from tf_ascend.migrate.entry_points import is_only_a_type
from tf_ascend.migrate.reading.expressions import last_name
from tf_ascend.migrate.reading.source import Match, Source

UNCERTAIN = "this name may stand for several things; if one is TensorFlow's, configure it by hand"
NO_GPU = "its config asks for no GPU; put it inside `with tf_ascend.host_only():`, or remove device_count"
SILENCED = "the line is marked `tf-ascend: ignore`"
TORCH_DEVICE = "tf_ascend.torch.device"
TORCH_KIND = f"{TORCH_DEVICE}().type"
# On a CPU this is "cuda", whose seeds, caches and amp do nothing there, as in the original script.
TORCH_ACCELERATOR = f'{TORCH_KIND}.replace("cpu", "cuda")'
TORCH_BACKEND = f'{{"npu": "hccl", "cuda": "nccl", "cpu": "gloo"}}[{TORCH_KIND}]'


class Proposal(NamedTuple):
    """A site, with either its edits or the reason for leaving it."""

    node: cst.CSTNode
    edits: Tuple[Edit, ...]
    reason: Optional[str]
    is_cuda: bool = False  # As it stands, the site works only with CUDA.
    guard: Optional[cst.CSTNode] = None  # The site's expression, if it is a test for CUDA.


Rule = Callable[[Source], Iterator[Proposal]]


def port(node: cst.CSTNode, *edits: Edit) -> Proposal:
    return Proposal(node, edits, None)


def leave(node: cst.CSTNode, reason: str) -> Proposal:
    return Proposal(node, (), reason)


def cuda_rule(apply: Rule) -> Rule:
    """Marks a rule whose sites need CUDA until they are ported."""
    return lambda source: (each._replace(is_cuda=True) for each in apply(source))


def swap(source: Source, node: cst.CSTNode, match: Match) -> Proposal:
    """Our class of the same name takes the place of TensorFlow's."""
    return port(node, replace(source, node, f"tf_ascend.{match.ending}")) if match.certain else leave(node, UNCERTAIN)


def call_twin(source: Source, callee: cst.BaseExpression, match: Match) -> Proposal:
    """An alias, a base class or a branch of `if ... else` is swapped where it is named, by handed_on.py."""
    names = source.names
    is_inherited = not isinstance(callee, cst.Call) and last_name(callee) in ("__init__", "")
    is_alias = names.is_alias(callee) and not any(
        is_only_a_type(source, use) for binding in names.reaching(callee) for use in names.uses(binding))
    return port(callee) if is_inherited or is_alias else swap(source, callee, match)
