"""Train your own script in a copy of its project, and keep the record. The launchers that `port` writes call this."""
import argparse
import contextlib
import os
import shlex
import sys
from pathlib import Path

from tf_ascend.base.errors import UserError
from tf_ascend.cli.output import add_json_flag, print_json
from tf_ascend.cli.parser import Parser
from tf_ascend.cli.train import switch
from tf_ascend.findings import Finding
from tf_ascend.jobs import train
from tf_ascend.jobs.train_script import PERFORMANCE_STEPS, train_script
from tf_ascend.jobs.workspace import Workspace, absolute, split_path
from tf_ascend.options.run_flags import RunFlags, add_run_flags
from tf_ascend.storage.addresses import local_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", required=True, help="the record's Network")
    parser.add_argument("--home", required=True, type=Path, metavar="DIR", help="the folder that `port` wrote")
    parser.add_argument("--project", required=True, type=Path, metavar="DIR",
                        help="where it is missing, as on another machine, the packed job's copy is taken")
    parser.add_argument("--part", action="append", default=[], metavar="NAME", help="take only these of its entries")
    parser.add_argument("--start", default=".", metavar="DIR", help="the folder in it where the script starts")
    parser.add_argument("--python-path", action="append", default=[], metavar="DIR", help="one to import from")
    parser.add_argument("--fresh", action="store_true", help="hide the project's old checkpoints")
    parser.add_argument("--command", required=True, type=shlex.split, help="the script and its arguments")
    parser.add_argument("--cards", type=int, default=1, metavar="N")
    parser.add_argument("--performance", action="store_true", help="a short run that keeps no checkpoint")
    add_run_flags(parser)
    parser.add_argument("words", nargs=argparse.REMAINDER, help="after --, what the launcher was given")


def run(args: argparse.Namespace) -> int:
    parser = Parser(prog="the launcher", description=f"Trains {args.command[0]}. Other flags go to that script.")
    parser.add_argument("--output_path", type=local_folder, metavar="DIR",
                        help="default: a new dated folder in test/output; name that of a full run to resume it")
    parser.add_argument("--train_steps", type=int, metavar="N", help="end after N steps (default: " + (
        f"{PERFORMANCE_STEPS})" if args.performance else "the script's own end)"))
    parser.add_argument("--bind_core", type=switch, nargs="?", const=True, default=True, metavar="BOOL",
                        help="pin each of several ranks to its own cores (default: on)")
    add_json_flag(parser)
    own, words = parser.parse_known_args(args.words[args.words[:1] == ["--"]:])
    if own.train_steps is not None and own.train_steps < 1:
        raise UserError(f"--train_steps takes a whole number from 1, not {own.train_steps}.")
    script = Path(args.start, args.command[0])
    root = next((root for root in (args.project, args.home / "job" / "project") if os.path.isfile(root / script)), None)
    if root is None:
        raise UserError(f"there is no {args.project / script}. Correct --project in the launcher, or run `port` again.")
    workspace = Workspace(root.resolve(), args.start, args.part, args.python_path, args.fresh)
    # A relative path is the script's if the project has it, and else the caller's.
    words = [word if os.path.exists(root / args.start / split_path(word)[1]) else absolute(word) for word in words]
    with contextlib.redirect_stdout(sys.stderr if own.json else sys.stdout):
        summary = train_script(
            args.name, workspace, [*args.command, *words], RunFlags().updated(args.run_flags),
            own.output_path or train.new_folder(args.home / "test" / "output", args.name), steps=own.train_steps,
            cards=args.cards, performance=args.performance, pin=own.bind_core)
    if own.json:
        print_json([Finding(**fields) for fields in summary.pop("findings")], **summary)
    return summary["status"]
