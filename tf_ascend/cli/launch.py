"""Start a script once per device, with a log per rank. When one rank fails, the others are ended."""
import argparse
import os
import shutil
import sys
import time
from pathlib import Path
from typing import List

from tf_ascend.base.errors import UserError
from tf_ascend.storage.addresses import local_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", "--cards", type=int, required=True, metavar="N", help="the number of devices")
    parser.add_argument("--devices", type=_ids, metavar="I,J", help="their logical ids (default: the first N)")
    parser.add_argument("--rank-table", metavar="FILE", help="default: RANK_TABLE_FILE, else a generated table")
    parser.add_argument("--server", metavar="ID", help="this server's server_id (default: found by its address)")
    parser.add_argument("--log-dir", type=local_folder, metavar="DIR", help="default: a new dated folder in ./output")
    parser.add_argument("--no-pin", action="store_true", help="do not give each rank its own share of the cores")
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="SCRIPT [args]",
        help="a Python script, or a command such as `tf-ascend run SCRIPT`")


def run(args: argparse.Namespace) -> int:
    from tf_ascend.jobs.assignment import assign_ranks
    from tf_ascend.jobs.launch import Rank, run_ranks
    from tf_ascend.jobs.process import importing_environment

    command = _command(args.command[1:] if args.command[:1] == ["--"] else args.command)
    folder = args.log_dir or Path("output", f"launch_{time.strftime('%Y%m%d_%H%M%S')}_{os.getpid()}")
    env = importing_environment()
    assigned = assign_ranks(args.cards, folder, args.rank_table, device_ids=args.devices, server=args.server)
    ranks = [Rank(one, command, folder / f"rank_{one.rank}.log", folder / f"report_{one.rank}.json", env)
             for one in assigned]
    folder.mkdir(parents=True, exist_ok=True)
    print(f"tf-ascend launch: starting {len(ranks)} of {assigned[0].size} ranks; logs in {folder}", file=sys.stderr)
    return run_ranks(ranks, pin=not args.no_pin, show_all=True, explain=True)


def _ids(text: str) -> List[int]:
    words = text.replace(",", " ").split()
    if not words or not all(word.isdecimal() for word in words):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of device ids such as 4,5")
    return [int(word) for word in words]


def _command(words: List[str]) -> List[str]:
    if not words:
        raise UserError("no script was given. Try `tf-ascend launch -n 2 train.py`.")
    program = Path(words[0])
    if words[0] == "tf-ascend":  # A bare checkout has no such program.
        return [sys.executable, "-m", "tf_ascend", *words[1:]]
    if program.suffix.lower() != ".py" and shutil.which(words[0]):
        return words
    if program.is_file():
        return ["bash" if program.suffix.lower() == ".sh" else sys.executable, *words]
    raise UserError(f"{program} is neither a script nor a program on PATH. Check the name.")
