"""What this process has met so far: findings, and the graphs that its sessions ran."""
import sys
import threading
from typing import Any, Dict, Iterable, List, Optional, Sequence, Set, Tuple

from tf_ascend.findings.model import NOTE, Finding

FORMAT_VERSION = 1
MOST_SHAPES = 32  # Per input, so that memory stays flat however the shapes vary.
MOST_PER_PLACE = 5  # Findings of one code at one line.


class GraphRecord:
    """One signature of one session. A count that the back end cannot know stays None."""

    def __init__(self, feeds: Sequence[str], fetches: Sequence[str]) -> None:
        self.feeds, self.fetches = sorted(feeds), sorted(fetches)
        self.input_shapes: Optional[Dict[str, List[Tuple[int, ...]]]] = None
        self.host_ops: Optional[List[str]] = None
        self.offloaded: Optional[bool] = None
        self.collectives: Optional[List[str]] = None
        self.runs = self.builds = self.evictions = self.device_runs = 0

    def saw(self, name: str, shape: Tuple[int, ...]) -> None:
        if self.input_shapes is None:
            self.input_shapes = {}
        shapes = self.input_shapes.setdefault(name, [])
        if shape not in shapes and len(shapes) < MOST_SHAPES:
            shapes.append(shape)


_lock = threading.RLock()  # A signal handler may ask for the report.
_findings: Dict[Tuple[str, Optional[str]], List[Finding]] = {}
_graphs: List[GraphRecord] = []
_passes: Set[str] = set()


def reset() -> None:
    with _lock:
        for collection in (_findings, _graphs, _passes):
            collection.clear()  # type: ignore


def record(finding: Finding, quietly: bool = False) -> None:
    """Adds a finding to the report, once. Warnings and errors also go to stderr, unless they are about to be raised."""
    with _lock:
        same_place = _findings.setdefault((finding.code, finding.where), [])
        if finding in same_place or len(same_place) >= MOST_PER_PLACE:
            return
        same_place.append(finding)
    if finding.severity != NOTE and not quietly:
        print(f"tf_ascend: {finding}", file=sys.stderr)


def add_graph(graph: GraphRecord) -> None:
    _graphs.append(graph)


def add_passes(names: Iterable[str]) -> None:
    _passes.update(names)


def findings() -> List[Finding]:
    with _lock:
        return [finding for same_place in _findings.values() for finding in same_place]


def snapshot(target: Dict[str, str], known_counts: Sequence[str]) -> Dict[str, Any]:
    graphs = list(_graphs)
    totals = {
        count: sum(getattr(graph, count) for graph in graphs) if count in known_counts else None
        for count in ("builds", "evictions", "device_runs")}
    return {
        "format_version": FORMAT_VERSION, **target, "passes": sorted(_passes), **totals,
        "findings": [dict(finding._asdict()) for finding in findings()],
        "graphs": [_describe(graph, "builds" in known_counts) for graph in graphs],
    }


def _describe(graph: GraphRecord, knows_builds: bool) -> Dict[str, Any]:
    shapes: Any = graph.input_shapes
    return {
        "feeds": list(graph.feeds),
        "fetches": list(graph.fetches),
        "input_shapes": shapes and {name: [list(shape) for shape in seen] for name, seen in list(shapes.items())},
        "builds": graph.builds if knows_builds else None,
        "runs": graph.runs,
        "host_ops": graph.host_ops and list(graph.host_ops),
        "offloaded": graph.offloaded,
        "collectives": graph.collectives and list(graph.collectives),
    }
