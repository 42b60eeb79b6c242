"""What of CANN this machine has, and which back end follows from that."""
import contextlib
import importlib.util
import os
import re
import sys
from pathlib import Path
from typing import List, Optional

from tf_ascend.base.errors import UserError, VersionError

BACKENDS = ("npu", "rehearsal", "plain")
ADAPTERS = ("npu_bridge", "npu_device")
# The TensorFlows that train, by their first two numbers, each with the vendor's adapter for it.
TENSORFLOWS = {"1.15": "npu_bridge", "2.6": "npu_device", "2.15": None}

_OP_LIST = "npu_supported_ops.json"
_OP_LISTS = ("framework/built-in/tensorflow", "built-in/framework/tensorflow")
_VERSION_FILES = (
    "../ascend_toolkit_install.info", "../*-linux/ascend_toolkit_install.info", "../ascend_*_install.info",
    "../*-linux/ascend_*_install.info", "version.info")


def backend_name() -> str:
    name = os.environ.get("TF_ASCEND_BACKEND", "").strip().lower() or "auto"
    if name == "auto":
        return "npu" if any(map(adapter_installed, ADAPTERS)) or device_nodes() else "rehearsal"
    if name not in BACKENDS:
        raise UserError(f"TF_ASCEND_BACKEND is {name!r}. Set it to auto, npu, rehearsal or plain.")
    return name


def series(version: Optional[str]) -> str:
    """Returns the first two numbers of a version, such as "2.6"."""
    return ".".join((version or "").split(".")[:2])


def is_supported(tensorflow: Optional[str]) -> bool:
    return series(tensorflow) in TENSORFLOWS


def require_supported(tensorflow: str, feature: Optional[str] = None) -> None:
    """Raises unless we support this version of TensorFlow. `feature` is one that even `plain` lacks then."""
    if not is_supported(tensorflow):
        use = "Use TensorFlow 1.15, 2.6.5 or 2.15"
        raise VersionError(f"{feature} does not work on TensorFlow {tensorflow}. {use}." if feature else
                           f"TensorFlow {tensorflow} is not supported. {use}, or set TF_ASCEND_BACKEND=plain to run "
                           "with no NPU and no rehearsal.")


def adapter_for(tensorflow: Optional[str]) -> str:
    """Returns the name of the adapter that goes with this version of TensorFlow."""
    return "npu_device" if series(tensorflow).startswith("2.") else "npu_bridge"


def adapter_installed(name: str = "npu_bridge") -> bool:
    """Returns whether this package of the vendor can be found. Our shim does not count."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # Loaded, but not by the import system.
        return sys.modules.get(name) is not None
    if spec is None or spec.origin in (None, "namespace"):
        return False
    return Path(__file__).parents[1] not in Path(str(spec.origin)).parents


def inf_nan_enabled() -> Optional[bool]:
    """Returns whether the chip gives inf and NaN now, or None if no adapter is loaded that can tell."""
    for adapter, module in (("npu_bridge", "npu_bridge.estimator.npu.npu_plugin"), ("npu_device", "npu_device")):
        if sys.modules.get(adapter) and adapter_installed(adapter):
            with contextlib.suppress(ImportError, AttributeError):
                return bool(importlib.import_module(module).is_inf_nan_enabled())
    return None


def device_nodes() -> List[Path]:
    return sorted(Path("/dev").glob("davinci*"))


def opp_root() -> Path:
    return Path(os.environ.get("ASCEND_OPP_PATH", "/usr/local/Ascend/opp"))


def op_list_path() -> Optional[Path]:
    """Returns the built-in list of supported ops that the adapter would read."""
    paths = (opp_root() / folder / _OP_LIST for folder in _OP_LISTS)
    return next((path for path in paths if os.path.isfile(path)), None)


def op_list_paths() -> List[Path]:
    """Returns every list of supported ops that the adapter would merge: the built-in one, then custom ones.

    An op's entry in a later list replaces the earlier one. The adapter skips a list that is not JSON.
    """
    root, built_in = opp_root(), op_list_path()
    packages: List[Path] = []
    vendors: List[str] = []
    if os.path.isdir(root / "built-in"):
        packages = [Path(folder) for folder in os.environ.get("ASCEND_CUSTOM_OPP_PATH", "").split(":") if folder]
        with contextlib.suppress(OSError, ValueError):
            _, names = os.fsdecode((root / "vendors/config.ini").read_bytes()).split("\n")[0].split("=")
            vendors = names.split(",")
    packages += [root / "vendors" / vendor.strip(" ") for vendor in vendors]
    custom = [package / "framework/tensorflow" / _OP_LIST for package in packages]
    if not vendors:
        custom.append(root / "framework/custom/tensorflow" / _OP_LIST)
    return [path for path in (built_in, *custom) if path and os.path.isfile(path)]


def installed_cann() -> Optional[str]:
    """Returns the toolkit's release. The adapter cannot tell: every one of its releases calls itself 1.15.0."""
    root = Path(os.path.realpath(opp_root()))
    for pattern in _VERSION_FILES:
        with contextlib.suppress(OSError):
            for path in sorted(root.glob(pattern)):
                text = path.read_text(errors="replace")
                # The capitalised `Version` of version.info numbers the component, not the release.
                match = re.search(r"^version(?:_dir)?=\s*(\d\S*)", text, re.MULTILINE)
                if match:
                    return match.group(1)
    folders = (re.match(r"(?:cann-)?(\d+\.\d+.*)", part) for part in reversed(root.parts))
    return next((match.group(1) for match in folders if match), None)
