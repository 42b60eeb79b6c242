"""Tries the packages and a training step in a child process, where an abort or a hang does no harm."""
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional

from tf_ascend.base.files import read_bytes
from tf_ascend.device.ranks import CM_VARIABLES, TABLE_VARIABLES
from tf_ascend.diagnose.explain import explain_log, explain_stream
from tf_ascend.findings import ERROR, Finding, finding
from tf_ascend.target.installation import ADAPTERS

TIMEOUT_S = 600  # The first compilation on a chip takes minutes.
# The step runs on one card, so it must not wait for other ranks; nor may it replace a job's report.
_NOT_INHERITED = (*TABLE_VARIABLES, *CM_VARIABLES, "HOROVOD_SIZE", "TF_ASCEND_REPORT")


class Package(NamedTuple):
    version: Optional[str] = None
    fault: Optional[Finding] = None  # Why it is installed and yet does not load.


class Trial(NamedTuple):
    packages: Dict[str, Package]  # Without those that the child did not live to try.
    losses: List[float]
    offloaded: Optional[bool]
    fault: Optional[Finding]


def run_trial() -> Trial:
    with tempfile.TemporaryDirectory(prefix="tf-ascend-") as folder:  # CANN leaves files in the working folder.
        results, log = Path(folder, "results.json"), Path(folder, "log")
        with log.open("wb") as output:
            try:
                status = subprocess.run(
                    [sys.executable, "-m", "tf_ascend.diagnose.first_step", str(results)], env=_environment(),
                    cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=TIMEOUT_S).returncode
                fault = _cause(explain_log(log, status), "step-failed") if status else None
            except subprocess.TimeoutExpired:
                fault = finding("step-failed", f"The step did not end within {TIMEOUT_S} s.",
                                mend="Check with `tf-ascend smi` that the card is healthy and free.")
        learnt = json.loads(read_bytes(results, limit_mb=16)) if results.exists() else {}
    step = learnt.pop("step", {})
    packages = {module: _package(module, result, fault) for module, result in learnt.items()}
    return Trial(packages, step.get("losses", []), step.get("offloaded"), fault)


def _environment() -> Dict[str, str]:
    folders = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)), str(Path(__file__).parents[2])]
    inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    # With GPUs hidden, a step that is not offloaded can only have run on the CPU.
    return {**inherited, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, folders)), "CUDA_VISIBLE_DEVICES": "-1"}


def _package(module: str, result: Dict[str, Optional[str]], death: Optional[Finding]) -> Package:
    error = result.get("error")
    if error is None:
        return Package(result.get("version"))
    stream = io.BufferedReader(io.BytesIO(error.encode("utf-8", "replace")))  # type: ignore[arg-type]
    causes = explain_stream(stream, module) if error or death is None else [death]
    return Package(fault=_cause(causes, "adapter-broken" if module in ADAPTERS else "package-broken"))


def _cause(explained: List[Finding], fallback: str) -> Finding:
    """The root cause, without its place in a log that is gone. Where none is known, `fallback` has the better fix."""
    cause = next((found for found in explained if found.severity == ERROR), None)
    if cause is None or cause.code in ("python-error", "job-failed", "step-failed"):
        return finding(fallback, cause.message if cause else "It failed and left no cause.")
    return cause._replace(where=None)
