"""Which op types the device supports."""
import functools
import json
from pathlib import Path
from typing import Any, Dict, FrozenSet, NamedTuple, Tuple

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import read_bytes
from tf_ascend.target import installation
from tf_ascend.target.builtin_ops import BUILTIN_OPS


class OpList(NamedTuple):
    supported: FrozenSet[str]
    gray: FrozenSet[str] = frozenset()  # Supported, but left on the host under mixed compilation.
    caveat: str = ""  # Ends a finding that rests on this list.

    def has(self, op_type: str, mixed: bool = False) -> bool:
        if op_type.startswith("Horovod"):  # Without NPUs, these stand for HCCL's ops.
            return True
        never = op_type.endswith(("Dataset", "DatasetV2")) or op_type == "StringJoin"
        return op_type in self.supported and not never and not (mixed and op_type in self.gray)


BUILTIN = OpList(BUILTIN_OPS, caveat=" This rests on the built-in op list (CANN 8.1's); your release's may differ.")


def device_ops() -> OpList:
    """Returns the ops of this machine's lists, or the built-in list where there are none."""
    return _merged(tuple(installation.op_list_paths())) if installation.op_list_path() else BUILTIN


@functools.lru_cache(maxsize=None)
def _merged(paths: Tuple[Path, ...]) -> OpList:
    listed = {name: info for path in paths for name, info in _read(path).items()}
    return OpList(frozenset(listed), frozenset(name for name, info in listed.items() if info.get("isGray")))


def _read(path: Path) -> Dict[str, Any]:
    try:
        return {name: info for name, info in json.loads(read_bytes(path, limit_mb=16)).items() if type(info) is dict}
    except (ValueError, AttributeError):
        raise UserError(f"{path} is not a JSON object of ops, so the adapter would run everything on the CPU. "
                        "Reinstall CANN's opp package, or correct ASCEND_OPP_PATH.") from None
