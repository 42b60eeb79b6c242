"""Checks a machine's set-up, from Python to a training step."""
import os
import platform
import re
import sys
from typing import Dict, List, NamedTuple, Optional, Tuple

from tf_ascend.base.errors import UserError
from tf_ascend.device import rank_table, ranks
from tf_ascend.diagnose.ascend_checks import any_trace, ascend_checks
from tf_ascend.diagnose.check import NOT_TRIED, Check, check
from tf_ascend.diagnose.trial import Package, Trial, run_trial
from tf_ascend.findings import ERROR, WARNING, Finding, finding
from tf_ascend.options.machine_rules import environment_breaches
from tf_ascend.target import find_target, installation

_READY = {
    "npu": "This machine is ready to train on the NPU.",
    "rehearsal": "Rehearsal is ready: scripts run here on the CPU, under the adapter's rules.",
    "plain": "The plain back end is ready: scripts run on stock TensorFlow, as TF_ASCEND_BACKEND asks.",
}
_PLACES = {
    "npu": "ran on the NPU: the adapter offloaded it",
    "adapter": "was offloaded by the adapter, but no NPU is visible",
    "cpu": "ran on the CPU, not on an NPU",
}


class Diagnosis(NamedTuple):
    backend: str
    ran_on: Optional[str]  # A key of _PLACES, or None if the step did not run.
    checks: List[Check]
    findings: List[Finding]
    verdict: str


def diagnose() -> Diagnosis:
    backend = installation.backend_name()
    trial = run_trial()
    ran_on = _place(trial, backend)
    adapter = installation.adapter_for(trial.packages.get("tensorflow", Package()).version)
    ascend = ascend_checks(adapter, trial.packages.get(adapter))
    if backend != "npu":
        ascend = list(map(_as_warning if any_trace() else _not_needed, ascend))
    checks = [*_package_checks(trial.packages, backend), *ascend, _target(), _variables(), _rank_table(backend)]
    checks.append(_step(trial, backend, ran_on))
    findings: List[Finding] = []
    for one in checks:  # A fault that several checks meet is told once.
        told = {(fault.code, fault.severity) for fault in findings}
        findings += [fault for fault in one.faults if (fault.code, fault.severity) not in told]
    failed = any(fault.severity == ERROR for fault in findings)
    verdict = f"Not ready for the {backend} back end: fix the errors above." if failed else _READY[backend]
    return Diagnosis(backend, ran_on, checks, findings, verdict)


def _place(trial: Trial, backend: str) -> Optional[str]:
    if not trial.losses:
        return None
    if backend == "npu" and trial.offloaded:
        return "npu" if installation.device_nodes() else "adapter"
    return "cpu"


def _not_needed(absent: Check) -> Check:
    return check(absent.name, f"{absent.found} (needed only with an NPU)" if absent.faults else absent.found)


def _as_warning(unused: Check) -> Check:
    return check(unused.name, unused.found, *(
        fault._replace(severity=WARNING) if fault.severity == ERROR else fault for fault in unused.faults))


def _package_checks(packages: Dict[str, Package], backend: str) -> List[Check]:
    def numbers(module: str) -> Tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", packages.get(module, Package()).version or "")[:2]))

    def row(name: str, module: str, code: str, why: str, wrong: bool, severity: Optional[str] = None) -> Check:
        package = packages.get(module)
        if package is None:
            return check(name, NOT_TRIED)
        found = package.version or ("does not load" if package.fault else "not installed")
        return check(name, found, package.fault or (
            finding(code, f"{name} is {found}{why}.", severity=severity) if wrong else None))

    tensorflow = packages.get("tensorflow", Package())
    series = installation.series(tensorflow.version)
    suits = bool(installation.TENSORFLOWS.get(series)) if backend == "npu" else (
        series in installation.TENSORFLOWS or backend == "plain" and bool(series))
    is_first = series == "1.15"
    version = platform.python_version()
    pythons = [(3, 7), (3, 8), (3, 9)] + [(3, 10), (3, 11)] * (backend != "npu")
    wrong_python = finding("python-version", f"Python is {version}, for which no TensorFlow that we can train with "
                           "exists. Commands that train nothing, such as check, compare and explain, work here.")
    too_new_for_cann = backend == "npu" and numbers("numpy") >= (2, 0)
    return [
        check("Python", f"{version} ({sys.executable})",
              None if suits or sys.version_info[:2] in pythons else wrong_python),
        row("TensorFlow", "tensorflow", "tensorflow-version" if tensorflow.version else "tensorflow-missing",
            ", and the NPU needs 1.15 or 2.6.5" if backend == "npu" else ", and training needs 1.15, 2.6.5 or 2.15",
            not suits),
        row("protobuf", "google.protobuf", "protobuf-version", ", which TensorFlow 1.15 cannot use",
            numbers("google.protobuf") >= (3, 21) and bool(is_first or tensorflow.fault),
            WARNING if is_first else ERROR),
        row("NumPy", "numpy", "numpy-version",
            ", on which CANN's op compiler fails" if too_new_for_cann else ", which breaks Keras's LSTM layers",
            too_new_for_cann or is_first and numbers("numpy") >= (1, 20), ERROR if too_new_for_cann else WARNING),
        row("h5py", "h5py", "h5py-version", ", with which TensorFlow 1.15's Keras cannot load .h5 models",
            is_first and numbers("h5py") >= (3, 0)),
    ]


def _target() -> Check:
    try:
        return check("target", find_target().describe())
    except UserError as error:
        return check("target", "wrong", finding("bad-environment", str(error)))


def _variables() -> Check:
    faults = [breach.finding for breach in environment_breaches({})]
    try:
        found = f"device {ranks.device_id()}, rank {ranks.rank()} of {ranks.size()}"
    except UserError as error:
        found, faults = "wrong", faults or [finding("bad-environment", str(error))]
    return check("job variables", found, *faults)


def _rank_table(backend: str) -> Check:
    path, size = os.environ.get("RANK_TABLE_FILE"), os.environ.get("RANK_SIZE", "").strip()
    try:
        if not path:
            if backend == "npu" and size not in ("", "1") and "CM_CHIEF_IP" not in os.environ:
                raise UserError(f"RANK_SIZE is {size}, but RANK_TABLE_FILE is not set.")
            return check("rank table", "none (needed only for several cards)")
        table = rank_table.read(path)
        if size not in ("", "1", str(table.size)):
            raise UserError(f"RANK_SIZE is {size}, but {path} lists {table.size} devices.")
    except UserError as error:
        return check("rank table", path or "none", finding("bad-rank-table", str(error)))
    return check("rank table", f"{table.size} devices on {len(table.servers)} server(s) in {path}")


def _step(trial: Trial, backend: str, ran_on: Optional[str]) -> Check:
    if ran_on is None:
        return check("training step", "failed" if trial.fault else NOT_TRIED, trial.fault)
    before, after = trial.losses
    faults = [trial.fault]
    if not after < before:
        faults.append(finding("step-failed", f"The loss went from {before} to {after}, so the step learnt nothing."))
    if backend == "npu" and ran_on == "cpu":
        faults.append(finding("session-on-cpu", "The adapter loaded, but did not offload the step.",
                              mend="Check the op list, and that the adapter and CANN are of one release."))
    return check("training step", f"{_PLACES[ran_on]} ({backend} back end)", *faults)
