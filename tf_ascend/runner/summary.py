"""Summing up at the end of a script."""
import atexit
import collections
import os
import sys
from typing import Any, Dict

from tf_ascend.findings import ERROR, NOTE, WARNING, finding
from tf_ascend.findings.report import record
from tf_ascend.runner.speed import describe_training
from tf_ascend.runtime.process import PROCESS, report
from tf_ascend.target.installation import backend_name


def sum_up_at_exit() -> None:
    PROCESS.report_at_exit()
    exit_at_once = os._exit

    def sum_up() -> None:
        if PROCESS.owns_report:
            _notice_eager_execution()
            print(_summary(PROCESS.whole_report()), file=sys.stderr, flush=True)

    def sum_up_and_exit(status: int) -> None:
        """Scripts whose threads never end leave by `os._exit`, which skips exit handlers."""
        try:
            sum_up()
            PROCESS.write_report()
        finally:
            exit_at_once(status)

    atexit.register(sum_up)
    os._exit = sum_up_and_exit  # type: ignore


def _notice_eager_execution() -> None:
    tf: Any = sys.modules.get("tensorflow")
    if not (hasattr(tf, "executing_eagerly") and tf.executing_eagerly()) or backend_name() == "plain":
        return
    is_default = not tf.__version__.startswith("1.")
    if is_default and report()["graphs"]:  # An Estimator, or a graph of the script's own, needs no switch.
        return
    fix = "Call tf.compat.v1.disable_v2_behavior() first" if is_default else "Remove enable_eager_execution"
    record(finding("session-on-cpu", "Eager execution is on. It uses no session, so its work stays on the CPU.",
                   mend=f"{fix}, and run a graph in a Session, an Estimator or Keras."))


def _summary(report: Dict[str, Any]) -> str:
    graphs, backend = report["graphs"], report["backend"]
    runs = sum(graph["runs"] for graph in graphs)
    offloaded = sum(graph["runs"] for graph in graphs if graph["offloaded"])
    place = {"npu": f"{offloaded} used the NPU", "plain": "none used an NPU",
             "rehearsal": f"{offloaded} would use the NPU, and none did"}[backend]
    lines = [f"tf_ascend: back end {backend}, CANN {report['cann']}, chip {report['chip']}.",
             f"  Of {runs} runs of {len(graphs)} signatures, {place}." if graphs else "  No session ran."]
    if graphs and report["builds"] is not None:
        lines.append(f"  Device graphs built: {report['builds']}; evicted: {report['evictions']}.")
    if report["training"]["steps"]:
        lines.append(f"  {describe_training(report)}")
    counts = collections.Counter(found["severity"] for found in report["findings"])
    lines.append("  Findings: " + ", ".join(
        f"{counts[kind]} {kind}{'s' * (counts[kind] != 1)}" for kind in (ERROR, WARNING, NOTE)) + ".")
    places = dict.fromkeys((found["severity"], found["code"], found["where"]) for found in report["findings"])
    lines += [f"    {severity} {code}" + (f" at {where}" if where else "") for severity, code, where in places]
    return "\n".join(lines)
