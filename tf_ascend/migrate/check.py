"""`check`: the faults that the rules in checks/ find in a set of files."""
from pathlib import Path
from typing import List, NamedTuple, Sequence

from tf_ascend.findings import Finding
from tf_ascend.migrate import checks
from tf_ascend.migrate.checks import Fault
from tf_ascend.migrate.files import map_files
from tf_ascend.migrate.reading.parsing import bare
from tf_ascend.migrate.reading.source import Source
from tf_ascend.migrate.registry import locate, run_rules


class Checked(NamedTuple):
    findings: List[Finding]
    files_read: int


def check(files: Sequence[Path]) -> Checked:
    parts = map_files(_check_file, files)
    return Checked([item for part in parts for item in part.findings], sum(part.files_read for part in parts))


def _check_file(path: Path) -> Checked:
    outcome = run_rules(checks.__name__, path, _report)
    script = outcome.script
    was_read = outcome.was_read and script is not None and (not script.unread or bool(bare(script.code).strip()))
    return Checked(outcome.skipped + (outcome.result or []), int(was_read))


def _report(source: Source, faults: List[Fault]) -> List[Finding]:
    audible = {(source.tree.line(node), item) for node, item in faults if not source.is_silenced(node, item.code)}
    return [locate(source.path, source.script, line, item) for line, item in sorted(audible)]
