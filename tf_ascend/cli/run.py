"""Run an unedited script as `python` would, with every session configured for the NPU or rehearsed for it."""
import argparse
import os

from tf_ascend.base.errors import UserError
from tf_ascend.options.run_flags import RunFlags, add_run_flags
from tf_ascend.runner import head, script


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [flags] (SCRIPT | -m MODULE) [args]"
    add_run_flags(parser)
    parser.add_argument("--report", metavar="FILE", help="write the report there as JSON, after a failure too")
    parser.add_argument("-m", dest="is_module", action="store_true", help="the target is a module")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="a .py or .sh file or a module, and its arguments")


def run(args: argparse.Namespace) -> int:
    command = args.command[args.command[:1] == ["--"]:]
    if not command:
        raise UserError("name a script, or a module after -m.")
    flags = RunFlags().updated(args.run_flags)
    if args.report:
        os.environ["TF_ASCEND_REPORT"] = _writable(args.report)
    return head.run_script(script.prepare(command[0], command[1:], args.is_module), flags)


def _writable(path: str) -> str:
    path = os.path.abspath(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if (os.path.exists(path) and not os.path.isfile(path)) or not os.access(os.path.dirname(path), os.W_OK):
        raise UserError(f"cannot write the report to {path}. Name a file in a writable folder.")
    return path
