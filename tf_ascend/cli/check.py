"""List the porting faults in Python files and notebooks, without running them.

End a line in `# tf-ascend: ignore` or `# tf-ascend: ignore[code]` to silence it.
"""
import argparse
import collections
import sys
from typing import Dict, List, Sequence, Tuple

from tf_ascend.base.errors import UserError
from tf_ascend.cli.output import add_json_flag, print_json, status_of
from tf_ascend.findings import ERROR, WARNING, Finding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a file, or a folder to search")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from tf_ascend.migrate.check import check
    from tf_ascend.migrate.files import find_files
    from tf_ascend.target.release import target_release

    release = target_release().name
    files, unseen = find_files(args.paths)
    findings, files_read = check(files)
    findings += unseen
    if args.json:
        print_json(findings, cann=release, files=len(files), files_read=files_read)
    else:
        groups = _grouped(findings)
        for group in groups:
            print(_as_text(group))
        counts = collections.Counter(group[0].severity for group in groups)
        print(f"Checked against CANN {release}. Files read: {files_read} of {len(files)}, errors: {counts[ERROR]}, "
              f"warnings: {counts[WARNING]}.", file=sys.stderr)
    if not files_read:
        raise UserError("no file could be read, so nothing was checked. Remove the causes that are named above.")
    return status_of(findings)


def _grouped(findings: Sequence[Finding]) -> List[List[Finding]]:
    """Returns the errors one by one, and then the other findings by their code and fix."""
    others: Dict[Tuple[str, str, str], List[Finding]] = {}
    for item in findings:
        if item.severity != ERROR:
            others.setdefault((item.code, item.severity, item.mend), []).append(item)
    return [*([item] for item in findings if item.severity == ERROR), *others.values()]


def _as_text(group: Sequence[Finding]) -> str:
    """Says each message once, with its places, and the fix once."""
    places: Dict[str, List[str]] = {}
    for item in group[1:]:
        places.setdefault(item.message, []).append(str(item.where))
    first = group[0]
    lines = [first.message]
    if first.message in places:
        lines.append(f"Also at {', '.join(places.pop(first.message))}")
    lines += [f"{', '.join(where)}: {message}" for message, where in places.items()]
    return str(first._replace(message="\n    ".join(lines)))
