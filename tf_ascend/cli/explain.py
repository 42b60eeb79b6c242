"""Find the root cause in the log of a failed TensorFlow, CANN, HCCL, torch_npu, MoXing or ModelArts job."""
import argparse
import sys

from tf_ascend.cli.output import add_json_flag, print_json, status_of
from tf_ascend.diagnose.explain import explain_log, explain_stream


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="a log of any size, plain or in gzip; - reads standard input")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.log == "-":
        with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
            findings = explain_stream(stream, "<stdin>", encoding=None)
    else:
        findings = explain_log(args.log, encoding=None)
    if args.json:
        print_json(findings)
    else:
        print("\n\n".join(map(str, findings)) or "No failure found in this log.")
    return status_of(findings)
