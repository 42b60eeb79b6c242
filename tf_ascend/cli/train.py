"""Train a shipped model in a child process, and keep its record. `train MODEL --help` adds that model's flags."""
import argparse
import contextlib
import sys
from typing import Any, Dict

from tf_ascend.cli.output import add_json_flag, print_json
from tf_ascend.cli.parser import Parser
from tf_ascend.findings import Finding
from tf_ascend.jobs import train
from tf_ascend.storage.addresses import local_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=str.lower, choices=train.MODELS, metavar="MODEL", help=", ".join(train.MODELS))
    parser.add_argument("flags", nargs=argparse.REMAINDER, help="the model's flags, and those below").required = False
    _add_own_flags(parser)


def run(args: argparse.Namespace) -> int:
    parser = Parser(prog="tf-ascend train", usage="%(prog)s MODEL [flags]", add_help=False)
    parser.add_argument("-h", "--help", action="store_true", help="show the flags; --help adds the details")
    parser.add_argument("--model", type=str.lower, choices=train.MODELS, help="in place of MODEL, for the launchers")
    _add_own_flags(parser)
    args, flags = parser.parse_known_args(args.flags, args)
    if args.help:
        details = [] if "-h" in args.flags else [parser.details()]
        print(parser.format_help(), train.model_help(args.model), *details, sep="\n", end="")
        return 0
    with contextlib.redirect_stdout(sys.stderr if args.json else sys.stdout):
        summary = train.train(args.model, flags, output_path=args.output_path, cards=args.cards,
                              performance=args.performance, pin=args.bind_core)
    if args.json:
        print_json([Finding(**fields) for fields in summary.pop("findings")], **summary)
    return summary["status"]


def _add_own_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output_path", type=local_folder, metavar="DIR",
                        help="default: a new dated folder in ./output; name that of a full run to resume it")
    parser.add_argument("--cards", type=int, metavar="N",
                        help="default: one, as the rank that RANK_ID and RANK_SIZE describe")
    either: Dict[str, Any] = {"type": switch, "nargs": "?", "const": True, "metavar": "BOOL"}
    parser.add_argument("--performance", default=False, help="a short run from fresh weights, for the throughput",
                        **either)
    parser.add_argument("--bind_core", default=True, help="pin each of several ranks to its own cores (default: on)",
                        **either)
    add_json_flag(parser)


def switch(text: str) -> bool:
    """As in the ModelZoo, whose scripts write --bind_core=1, nearly any value means on."""
    return text.lower() not in ("", "0", "false", "no", "off")
