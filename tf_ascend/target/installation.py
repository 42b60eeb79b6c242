"""What of CANN this machine has, and which back end follows from that."""
import contextlib
import importlib.util
import os
import re
import sys
from pathlib import Path
from typing import List, Optional

from tf_ascend.base.errors import UserError

BACKENDS = ("npu", "rehearsal", "plain")

_OP_LISTS = ("framework/built-in/tensorflow", "built-in/framework/tensorflow")
_VERSION_FILES = ("../ascend_toolkit_install.info", "../*-linux/ascend_toolkit_install.info", "version.info")


def backend_name() -> str:
    name = os.environ.get("TF_ASCEND_BACKEND", "").strip().lower() or "auto"
    if name == "auto":
        return "npu" if adapter_installed() or device_nodes() else "rehearsal"
    if name not in BACKENDS:
        raise UserError(f"TF_ASCEND_BACKEND is {name!r}. Set it to auto, npu, rehearsal or plain.")
    return name


def adapter_installed() -> bool:
    """Whether the vendor's npu_bridge can be found. Our stand-in does not count."""
    try:
        spec = importlib.util.find_spec("npu_bridge")
    except ValueError:  # Loaded, but not by the import system.
        return sys.modules.get("npu_bridge") is not None
    if spec is None or spec.origin in (None, "namespace"):
        return False
    return Path(__file__).parents[1] not in Path(str(spec.origin)).parents


def device_nodes() -> List[Path]:
    return sorted(Path("/dev").glob("davinci*"))


def opp_root() -> Path:
    return Path(os.environ.get("ASCEND_OPP_PATH", "/usr/local/Ascend/opp"))


def op_list_path() -> Optional[Path]:
    """The list of supported ops that the adapter would read."""
    paths = (opp_root() / folder / "npu_supported_ops.json" for folder in _OP_LISTS)
    return next((path for path in paths if os.path.isfile(path)), None)


def installed_cann() -> Optional[str]:
    """The toolkit's release. The adapter cannot tell: every one of its releases calls itself 1.15.0."""
    root = Path(os.path.realpath(opp_root()))
    for pattern in _VERSION_FILES:
        with contextlib.suppress(OSError):
            for path in sorted(root.glob(pattern)):
                text = path.read_text(errors="replace")
                # The capitalised `Version` of version.info numbers the component, not the release.
                match = re.search(r"^version(?:_dir)?=\s*(\d\S*)", text, re.MULTILINE)
                if match:
                    return match.group(1)
    return next((part for part in reversed(root.parts) if re.match(r"\d+\.\d+", part)), None)
