"""Strings that name a CUDA device or the nccl back end. One is ported only if it is seen to reach PyTorch."""
import re
from typing import Any, Dict, Iterator, Optional, Tuple

import libcst as cst

from tf_ascend.migrate.checks.pytorch import is_compared
from tf_ascend.migrate.edits import Edit, replace, surround
from tf_ascend.migrate.reading.expressions import argument, last_name, literal
from tf_ascend.migrate.reading.flow import follow
from tf_ascend.migrate.reading.names import OPAQUE
from tf_ascend.migrate.reading.optional import is_loaded
from tf_ascend.migrate.reading.source import TORCH_USERS, Api, Source
from tf_ascend.migrate.rewrites import TORCH_ACCELERATOR, TORCH_DEVICE, TORCH_KIND, Proposal, cuda_rule, leave, port
from tf_ascend.migrate.rewrites.torch_cuda import PORTABLE
from tf_ascend.migrate.rewrites.torch_distributed import port_backend

WORDS = r"""["'](?:cuda|nccl|NCCL|torch\.cuda)\b|cuda:nccl"""
# Where PyTorch takes a device or a back end: by keyword, and by a function's name and the position.
_DEVICE_SLOTS = (("device", "device_type", "map_location", "output_device"), {
    "to": 0, "device": 0, "autocast": 0, "GradScaler": 0, "Generator": 0, "set_default_device": 0, "set_device": 0,
    "synchronize": 0, "cuda": 0, "load": 1, "DistributedDataParallel": 2})
_BACKEND_SLOTS = (("backend",), {"init_process_group": 0, "new_group": 2})
_INDIFFERENT = ("builtins", "logging", "warnings")  # These take any string.
_PORTED = re.compile(r"""["'](?:npu|hccl)["']|\.replace\(["']cpu""")
_ITEMS = (cst.Arg, cst.Element, cst.DictElement)
_CUDA_ONLY = re.compile(rf"torch\.cuda\.(?!(?:{PORTABLE})\b)")
_DEVICE_CLASS = Api(["torch"], ["device"])
_IS_AVAILABLE = Api(["torch"], ["cuda.is_available"])

Slots = Tuple[Tuple[str, ...], Dict[str, int]]


@cuda_rule
def apply(source: Source) -> Iterator[Proposal]:
    if not source.works_with(*TORCH_USERS):
        return
    texts: Dict[cst.BaseExpression, Any] = {string: literal(string) for string in source.tree.all(cst.SimpleString)}
    texts.update((string, getattr(string.parts[0], "value", None))
                 for string in source.tree.all(cst.FormattedString) if string.parts)
    for string, text in texts.items():
        if text in ("nccl", "NCCL"):
            if _is_for_torch(source, string, _BACKEND_SLOTS):
                yield port_backend(source, string)
            elif _may_matter(source, string):
                yield leave(string, "this may name the back end, which is hccl on an NPU")
        elif isinstance(text, str) and re.fullmatch(r"cuda(:(\d*|%[ds]|\{\w*\}))?", text):
            yield from _device(source, string, text)
        elif isinstance(text, str) and re.fullmatch(r"torch\.cuda\.\w+Tensor|\S*cuda:nccl\S*", text):
            yield leave(string, f"{text} has no form that suits every device")


def _device(source: Source, string: cst.BaseExpression, text: str) -> Iterator[Proposal]:
    whole, index = _with_index(source, string)
    if is_compared(source, string):
        return  # Listed by torch_leftovers.py.
    callee = last_name(getattr(source.tree.call_taking(whole), "func", None))
    if not _is_for_torch(source, whole, _DEVICE_SLOTS):
        if text != "cuda" or _may_matter(source, whole):
            yield leave(string, f"this may name a device; if only PyTorch gets it, use {TORCH_KIND}")
    elif callee in ("autocast", "GradScaler"):
        yield port(string, replace(source, whole, TORCH_ACCELERATOR))
    elif index is not None:
        is_taken = _takes_device(source, whole)
        before, after = (f"{TORCH_DEVICE}(", ")") if is_taken else (f"str({TORCH_DEVICE}(", "))")
        yield port(string, *surround(source, index, before, after, instead_of=whole))
    elif isinstance(string, cst.SimpleString) and re.fullmatch(r"cuda(:\d+)?", text):
        yield port(string, _plain_device(source, string, text[len("cuda:"):]))
    else:
        yield leave(string, f"the card's number cannot be told; use {TORCH_DEVICE}(number)")


def _may_matter(source: Source, string: cst.BaseExpression) -> bool:
    """False for a key, a text to print, and a string that stands beside its twin for the NPU."""
    tree = source.tree
    parent, taker = tree.parent[string], tree.call_taking(string)
    if isinstance(parent, cst.Index) or getattr(parent, "key", None) is string:
        return False
    if taker and last_name(taker.func) in ("print", "hasattr"):
        return False
    return not _PORTED.search(tree.code(tree.parent[parent] if isinstance(parent, _ITEMS) else parent))


def _plain_device(source: Source, node: cst.BaseExpression, number: str) -> Edit:
    node = _usual_choice(source, node) or node
    device, taker = f"{TORCH_DEVICE}({number})", source.tree.call_taking(node)
    if taker and len(taker.args) == 1 and source.is_call(taker, _DEVICE_CLASS):
        return replace(source, taker, device)
    if _takes_device(source, node):
        return replace(source, node, device)
    return replace(source, node, f"str({device})" if number else TORCH_KIND)


def _usual_choice(source: Source, string: cst.BaseExpression) -> Optional[cst.IfExp]:
    """Returns `"cuda" if torch.cuda.is_available() else "cpu"` for its first string. That is what `device` does."""
    choice = source.tree.parent[string]
    is_usual = (isinstance(choice, cst.IfExp) and choice.body is string and literal(choice.orelse) == "cpu"
                and source.is_call(choice.test, _IS_AVAILABLE))
    return choice if is_usual else None


def _takes_device(source: Source, node: cst.BaseExpression) -> bool:
    """Whether the value goes straight to PyTorch itself, which takes a device as well as its name."""
    call = source.tree.call_taking(node)
    if call is None or source.is_call(call, _DEVICE_CLASS):
        return False
    return last_name(call.func) == "to" or source.comes_from(call.func, "torch")


def _with_index(source: Source, string: cst.BaseExpression) -> Tuple[cst.BaseExpression, Optional[cst.BaseExpression]]:
    """The expression that builds "cuda:N" from a string, and its N."""
    parent = source.tree.parent[string]
    if isinstance(string, cst.FormattedString):
        field = string.parts[-1]
        return string, field.expression if len(string.parts) == 2 and isinstance(
            field, cst.FormattedStringExpression) else None
    if isinstance(parent, cst.BinaryOperation) and parent.left is string:
        return parent, None if isinstance(parent.right, cst.Tuple) else parent.right
    call = source.tree.call_of(parent)
    if call and last_name(parent) == "format":
        return call, call.args[0].value if len(call.args) == 1 and not call.args[0].star else None
    return string, None


def _is_for_torch(source: Source, value: cst.BaseExpression, slots: Slots) -> bool:
    """Whether PyTorch gets the value or has chosen it, and nothing gets it that may know only "cuda"."""
    ends = follow(source, value).ends
    taken = [end for end in ends if _fills(source, end, slots)]
    if value not in taken and not is_loaded(source, value, TORCH_USERS):
        return False  # The new expression would need torch sooner than the script does.
    return bool(taken or _usual_choice(source, value)) and not any(
        _may_need_cuda(source, end) for end in ends if end not in taken)


def _fills(source: Source, node: cst.CSTNode, slots: Slots) -> bool:
    call = source.tree.call_taking(node)
    if call is None:
        return False
    keywords, positions = slots
    names = [name for name in source.full_names(call.func) if name.partition(".")[0] in TORCH_USERS]
    function = min(names, default=last_name(call.func)).rpartition(".")[2]
    if not (names or function in ("to", "cuda")) or any(map(_CUDA_ONLY.match, names)):
        return False
    return any(argument(call, keyword, positions.get(function)) is node for keyword in keywords)


def _may_need_cuda(source: Source, node: cst.CSTNode) -> bool:
    """Whether another library gets the value, or it is looked up in a table, where "npu" is not."""
    parent, call = source.tree.parent[node], source.tree.call_taking(node)
    if call is None:
        return isinstance(parent, cst.Index) or getattr(parent, "key", None) is node
    packages = {name.partition(".")[0] for name in source.full_names(call.func)} - {OPAQUE, *_INDIFFERENT}
    return bool(packages) and not source.is_in_project(call.func)
