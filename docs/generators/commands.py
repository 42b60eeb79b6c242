"""Every command's flags and details, as its --help gives them."""
import argparse
import importlib
from typing import Iterator

from docs.generators.tables import table
from tf_ascend.cli import COMMANDS
from tf_ascend.cli.parser import Parser


def lines() -> Iterator[str]:
    yield from table("Overview", ["command", "what it does"], (
        [f"[`{name}`](#{name})", summary] for name, summary in COMMANDS.items()))
    for name in COMMANDS:
        module = importlib.import_module(f"tf_ascend.cli.{name.replace('-', '_')}")
        parser = Parser(prog=f"tf-ascend {name}", description=module.__doc__, add_help=False)
        module.add_arguments(parser)
        yield from _command(parser)


def _command(parser: Parser) -> Iterator[str]:
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    rows = [[f"`{_usage(action)}`", (action.help or "") % vars(action)] for action in parser._actions
            if action not in groups and action.dest != "help" and action.help != argparse.SUPPRESS]
    heading, *flags = table(parser.prog.partition(" ")[2], ["argument", "meaning"], rows)
    description = str(parser.description).rstrip(".")
    yield f"{heading}\n{description[0].upper()}{description[1:]}."
    if rows:
        yield from ["", *flags]
    yield from (f"\n{text.rstrip()}" for text in (parser.epilog, parser.details()) if text)
    for group in groups:
        for action in group.choices.values():
            yield from _command(action)


def _usage(action: argparse.Action) -> str:
    value = "" if action.nargs == 0 else str(action.metavar or action.dest.upper())
    return f"{', '.join(action.option_strings)} {value}".strip()
