"""The public names, from their signatures and docstrings."""
import functools
import inspect
import re
from typing import Any, Dict, Iterator

import tf_ascend
from tf_ascend.precision.dumper import Dumper

# The names in reading order. A test holds this list against what the package exports.
NAMES = [
    "Session", "InteractiveSession", "config_proto", "host_only", "RunConfig", "Estimator", "device_loop",
    "padded_batches", "report", "OptionError", "keep_float32", "LossScaleOptimizer", "ops.dropout", "ops.gelu",
    "DistributedOptimizer", "broadcast_variables", "size", "rank", "local_rank", "modelarts.job", "storage.copy",
    "storage.walk", "torch.device", "torch.dumper", "dumper",
]


def find(name: str) -> Any:
    return functools.reduce(getattr, name.split("."), tf_ascend)


def lines() -> Iterator[str]:
    members: Dict[str, Any] = {**{f"tf_ascend.{name}": find(name) for name in NAMES}, "Dumper": Dumper}
    for name, member in members.items():
        yield f"\n## {name}\n\n`{name}{_signature(member)}`"
        for block in str(inspect.getdoc(member)).split("\n\n"):
            yield "\n" + _markdown(block)


def _signature(member: Any) -> str:
    """Returns the parameters without their types, and `...` for a default that is no plain value."""
    if inspect.isclass(member) and issubclass(member, Exception):
        return ""
    function = member.__init__ if inspect.isclass(member) and "__new__" not in vars(member) else member
    parameters = [parameter.replace(annotation=parameter.empty)
                  for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"]
    return re.sub(r"<object object at \w+>", "...", str(inspect.Signature(parameters)))


def _markdown(block: str) -> str:
    if block.startswith(">>>"):
        return f"```pycon\n{block}\n```"
    title, _, body = block.partition(":\n")
    if title not in ("Args", "Returns", "Yields", "Raises"):
        return block
    items = [" ".join(item.split()) for item in re.split(r"\n(?= {4}\S)", body)]
    if title in ("Returns", "Yields"):
        return f"**{title}:** {' '.join(items)}"
    return f"**{title}:**\n\n" + "\n".join("- `{}`: {}".format(*item.split(": ", 1)) for item in items)
