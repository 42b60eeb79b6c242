"""Checks of what only the npu back end needs: CANN, the driver and the devices."""
import glob
import json
import os
import re
import shlex
from pathlib import Path
from typing import List, Optional

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import read_bytes
from tf_ascend.device import npu_smi, ranks
from tf_ascend.diagnose.check import NOT_TRIED, Check, check
from tf_ascend.diagnose.trial import Package
from tf_ascend.findings import WARNING, finding
from tf_ascend.target import installation
from tf_ascend.target.release import release_named

_HOMES = ("/usr/local/Ascend", "~/Ascend")
_TOOLKITS = ("cann", "ascend-toolkit", "nnae", "cann-*")


def any_trace() -> bool:
    """Whether this machine looks as if it was meant to have an NPU."""
    has_adapter = any(map(installation.adapter_installed, installation.ADAPTERS))
    return bool(has_adapter or npu_smi.program() or installation.device_nodes() or _script())


def ascend_checks(name: str, adapter: Optional[Package]) -> List[Check]:
    loads = bool(adapter and adapter.version)
    return [_adapter(name, adapter), _release(), _environment(loads), _op_list(), _driver(), _nodes()]


def _adapter(name: str, adapter: Optional[Package]) -> Check:
    if adapter is None:
        return check(name, NOT_TRIED)
    if adapter.version or adapter.fault:
        return check(name, "loads" if adapter.version else "does not load", adapter.fault)
    found = _in_homes(f"tfplugin/{name}")  # From CANN 8 on it is a wheel in a folder, with no script to source.
    fix = f"Run `export PYTHONPATH={shlex.quote(str(found[0].parent))}:$PYTHONPATH`." if found else None
    return check(name, "not installed", finding("adapter-missing", f"{name} is not on this Python's path.", mend=fix))


def _in_homes(pattern: str) -> List[Path]:
    return [Path(path) for home in _HOMES
            for path in sorted(glob.glob(f"{glob.escape(os.path.expanduser(home))}/{pattern}"), reverse=True)]


def _script() -> Optional[Path]:
    """The toolkit's set_env.sh: that of the toolkit in use, or else of one in a usual place."""
    in_use = list(installation.opp_root().absolute().parents)[:3] if "ASCEND_OPP_PATH" in os.environ else []
    usual = [folder for toolkit in _TOOLKITS for folder in _in_homes(toolkit)]
    return next((folder / "set_env.sh" for folder in in_use + usual if os.path.isfile(folder / "set_env.sh")), None)


def _release() -> Check:
    name = installation.installed_cann()
    if name:
        unknown = finding("unknown-release", f"CANN {name} is not in tf_ascend's table of options.")
        return check("CANN", name, None if release_named(name).known else unknown)
    if _script() or os.path.isdir(installation.opp_root()):
        unknown = finding("unknown-release", "The toolkit does not say which release it is.")
        return check("CANN", "installed, release unknown", None if os.environ.get("TF_ASCEND_CANN") else unknown)
    return check("CANN", "not installed", finding(
        "cann-missing", f"There is no toolkit at {installation.opp_root()}, nor under {' or '.join(_HOMES)}."))


def _environment(adapter_loads: bool) -> Check:
    script = _script()
    libraries = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    lacks = []
    if not (os.environ.get("ASCEND_OPP_PATH") or installation.op_list_path()):
        lacks.append("ASCEND_OPP_PATH is not set")
    if not (adapter_loads or any(os.path.isfile(Path(folder, "libge_runner.so")) for folder in libraries)):
        lacks.append("libge_runner.so is not on LD_LIBRARY_PATH")
    if not lacks:
        return check("CANN environment", f"set ({script})" if script else "set")
    fix = f"Run `source {script}` in the shell that starts the job." if script else None
    return check("CANN environment", "not set", finding("cann-environment", f"{', and '.join(lacks)}.", mend=fix))


def _op_list() -> Check:
    path = installation.op_list_path()
    if path is None:
        return check("op list", "not found", finding(
            "op-list-missing", f"There is no npu_supported_ops.json under {installation.opp_root()}, so the adapter "
            "would leave every op on the CPU."))
    try:
        ops = json.loads(read_bytes(path, limit_mb=16))
    except (UserError, ValueError, RecursionError) as error:
        return check("op list", "unreadable", finding("op-list-missing", f"{path} is unreadable: {error}"))
    if not (isinstance(ops, dict) and ops):
        return check("op list", "empty", finding("op-list-missing", f"{path} lists no op."))
    custom = "".join(f"; more in {other}" for other in installation.op_list_paths()[1:])
    return check("op list", f"{len(ops)} ops in {path}{custom}")


def _driver() -> Check:
    if npu_smi.program() is None:
        # A container may have the driver's libraries and devices without its tool.
        severity = WARNING if installation.device_nodes() else None
        return check("driver", "no npu-smi", finding("driver-missing", "npu-smi was not found.", severity=severity))
    try:
        reading = npu_smi.Call().reading()
    except (UserError, OSError) as error:
        code = "device-busy" if "is used" in str(error) else "device-missing" if "dcmi" in str(error) else None
        return check("driver", "npu-smi fails", finding(code or "driver-missing", str(error)))
    names = ", ".join(sorted({device.name or "unnamed" for device in reading.devices}))
    found = f"{reading.driver or 'version unknown'}, {len(reading.devices)} x {names}"
    return check("driver", found, *npu_smi.health_findings(reading.devices))


def _nodes() -> Check:
    cards = [node for node in installation.device_nodes() if re.fullmatch(r"davinci\d+", node.name)]
    if not cards:
        return check("device nodes", "none", finding("device-missing", "There is no /dev/davinciN."))
    shared = [cards[0].with_name(name) for name in ("davinci_manager", "devmm_svm", "hisi_hdc")]
    absent = [str(node) for node in shared if not node.exists()]
    denied = [str(node) for node in cards + shared if node.exists() and not os.access(node, os.R_OK | os.W_OK)]
    faults = []
    if absent:  # Every chip needs the manager; some have other nodes in place of the rest.
        severity = WARNING if shared[0].exists() else None
        faults.append(finding("device-missing", f"The driver's {', '.join(absent)} is missing.", severity=severity))
    if denied:
        faults.append(finding("device-permission", f"This user may not read and write {', '.join(denied)}."))
    try:
        if ranks.device_id() >= len(cards):
            faults.append(finding(
                "bad-device-id", f"The device id is {ranks.device_id()}, and {len(cards)} devices are visible."))
    except UserError:
        pass  # The check of the variables names it.
    return check("device nodes", ", ".join(map(str, cards)), *faults)
