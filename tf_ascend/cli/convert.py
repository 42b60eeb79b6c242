"""Port Python files and notebooks to tf_ascend. Prints a diff, and lists what it left on stderr."""
import argparse
import sys

from tf_ascend.cli.output import add_json_flag, print_json, status_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a file, or a folder to search")
    parser.add_argument("--write", action="store_true", help="change the files instead of printing the diff")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from tf_ascend.migrate.convert import LEFT, convert, write
    from tf_ascend.migrate.files import find_files

    files, unseen = find_files(args.paths)
    sites, changes, findings = convert(files)
    findings += unseen
    if args.write:
        findings += write(changes)
    if args.json:
        print_json(findings, sites=[site._asdict() for site in sites],
                   changes=[{"file": str(change.path), "diff": change.diff()} for change in changes])
        return status_of(findings)
    if not args.write:
        print("".join(change.diff() for change in changes), end="", flush=True)
    left = [site for site in sites if site.status == LEFT]
    for line in [*left, *findings]:
        print(line, file=sys.stderr)
    hint = " Add --write to apply the diff." if changes and not args.write else ""
    print(f"Sites converted: {len(sites) - len(left)}, left: {len(left)}. Files with changes: {len(changes)}.{hint}",
          file=sys.stderr)
    return status_of(findings)
