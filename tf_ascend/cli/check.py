"""List the porting faults in Python files and notebooks, without running them.

End a line in `# tf-ascend: ignore` or `# tf-ascend: ignore[code]` to silence it.
"""
import argparse
import collections
import sys

from tf_ascend.cli.output import add_json_flag, print_json, status_of
from tf_ascend.findings import ERROR, WARNING


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a file, or a folder to search")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from tf_ascend.migrate.check import check
    from tf_ascend.migrate.files import find_files
    from tf_ascend.target.release import target_release

    release = target_release().name
    files = find_files(args.paths)
    findings = check(files)
    if args.json:
        print_json(findings, cann=release, files=len(files))
    else:
        for finding in findings:
            print(finding)
        counts = collections.Counter(finding.severity for finding in findings)
        print(f"Checked against CANN {release}. Files: {len(files)}, errors: {counts[ERROR]}, "
              f"warnings: {counts[WARNING]}.", file=sys.stderr)
    return status_of(findings)
