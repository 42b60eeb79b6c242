"""One report from those of several processes."""
from typing import Any, Dict, Iterable, List, Optional, Sequence

Report = Dict[str, Any]


def merge_reports(reports: Sequence[Report], ranks: Sequence[int]) -> Report:
    """Returns the sum of reports that are given oldest first.

    Ranks train the same steps side by side, so `training` is that of the lowest rank.
    """
    active = [report for report in reports if report["graphs"]] or [reports[-1]]
    trained = [(rank, report) for rank, report in zip(ranks, reports) if report["training"]["steps"]]
    lowest = [report for rank, report in trained if rank == min(rank for rank, _ in trained)]
    findings = {tuple(map(str, found.values())): found for report in reports for found in report["findings"]}
    return {
        **(lowest or active)[-1],
        **{count: _total(report[count] for report in active) for count in ("builds", "evictions", "device_runs")},
        "passes": sorted({name for report in reports for name in report["passes"]}),
        "training": _merge_training([report["training"] for report in lowest or active[-1:]]),
        "findings": list(findings.values()),
        "graphs": [graph for report in reports for graph in report["graphs"]],
    }


def _merge_training(sections: List[Report]) -> Report:
    if len(sections) == 1:
        return sections[0]
    timed = [(section, section["timed_steps"] * section["milliseconds_per_step"] / 1000)
             for section in sections if section["timed_steps"]]
    steps, seconds = sum(section["timed_steps"] for section in sections), sum(time for _, time in timed)
    samples = _total(section["samples_per_second"] and section["samples_per_second"] * time for section, time in timed)
    return {
        **sections[-1],
        **{count: _total(section[count] for section in sections)
           for count in ("steps", "timed_steps", "skipped_steps", "overflowed_steps")},
        "device": "npu" if all(section["device"] == "npu" for section in sections) else "cpu",
        "milliseconds_per_step": 1000 * seconds / steps if steps else None,
        "samples_per_second": samples / seconds if samples else None,
        "first_loss": sections[0]["first_loss"],
    }


def _total(values: Iterable[Any]) -> Optional[Any]:
    """Returns the sum, or None if a part is not known."""
    listed = list(values)
    return None if None in listed else sum(listed)
