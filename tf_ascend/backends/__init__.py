"""The three back ends. Importing this package loads no TensorFlow."""
import importlib
import sys
from typing import TYPE_CHECKING, Any, Dict, Optional

from tf_ascend.target import Target, find_target

if TYPE_CHECKING:
    from tf_ascend.backends.base import Backend

_started: Dict[Target, "Backend"] = {}


def current(target: Optional[Target] = None) -> "Backend":
    """Returns the back end of `target`, or of the one that the environment gives. Its first use is told on stderr."""
    target = target or find_target()
    if target not in _started:
        module: Any = importlib.import_module(f"{__name__}.{target.backend}")
        backend = _started[target] = getattr(module, target.backend.capitalize())(target)
        print(f"tf_ascend: back end {target.backend}: {backend.describe()}.", file=sys.stderr)
    return _started[target]
