"""The rules that depend on this machine: its folders and its environment."""
import contextlib
import json
import os
import re
from typing import Dict, Iterator

from tf_ascend.findings import ABORT, Reaction, finding
from tf_ascend.options.rules import Breach, Values
from tf_ascend.options.table import OPTIONS
from tf_ascend.target.release import Release


def output_folders(values: Values) -> Dict[str, str]:
    """The folders that must exist, by the key that names them."""
    folders = {}
    if (values.get("enable_dump") or values.get("enable_dump_debug")) and "dump_path" in values:
        folders["dump_path"] = values["dump_path"]
    if values.get("aoe_mode") or values.get("mstune_mode") or os.environ.get("AOE_MODE"):
        folders["work_path"] = values.get("work_path", ".")
    if values.get("profiling_mode"):
        with contextlib.suppress(ValueError, LookupError, TypeError):  # The oldest releases take no JSON.
            folders["profiling_options"] = os.fspath(json.loads(values["profiling_options"])["output"])
    return folders


def create_folders(values: Values) -> None:
    for folder in output_folders(values).values():
        with contextlib.suppress(OSError, ValueError):  # folder_breaches names what is still missing.
            os.makedirs(folder, exist_ok=True)


def folder_breaches(values: Values, release: Release) -> Iterator[Breach]:
    for key, folder in output_folders(values).items():
        if "\0" in folder or not (os.path.isdir(folder) and os.access(folder, os.R_OK | os.W_OK)):
            found = finding("bad-option-value", f"{key} names {folder!r}, which is not a writable folder.",
                            mend="Name a folder that exists or can be created.")
            raised = Reaction("InternalError", f"the path {folder} is not directory.")
            reaction = raised if key == "dump_path" and release.since("7.0.0") else ABORT
            yield Breach((key,), found, None if key == "profiling_options" else reaction)


def environment_breaches(values: Values, starts_device: bool = True) -> Iterator[Breach]:
    def wrong(name: str, expected: str) -> Breach:
        return Breach((), finding("bad-environment", f"{name} is {os.environ[name]!r}, but {expected}."), ABORT)

    device = next((name for name in ("ASCEND_DEVICE_ID", "DEVICE_ID") if os.environ.get(name)), None)
    if starts_device and device and not re.fullmatch(r"\s*[0-9]+\s*", os.environ[device]):
        yield wrong(device, "it must be the number of one device")
    tuner = OPTIONS["aoe_mode"]
    if os.environ.get("AOE_MODE") and "aoe_mode" not in values and not tuner.allows(os.environ["AOE_MODE"]):
        yield wrong("AOE_MODE", f"it must be {tuner.allowed()}")
    if values.get("enable_data_pre_proc") and os.environ.get("ASCEND_TDT_UNINIT", "").strip() == "1":
        yield wrong("ASCEND_TDT_UNINIT", "enable_data_pre_proc needs the device queue that this turns off")
