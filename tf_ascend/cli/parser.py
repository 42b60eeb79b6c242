"""The argument parser of every command."""
import argparse
from pathlib import Path
from typing import Any, NoReturn


class _Help(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        details = parser.details() if option_string == "--help" else ""
        print(parser.format_help() + (details and f"\n{details}"), end="")
        parser.exit()


class Parser(argparse.ArgumentParser):
    """Takes each flag with `-` or `_`, guesses no abbreviation, and reports a wrong call in one line."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**{"allow_abbrev": False, **settings, "add_help": False})
        if settings.get("add_help", True):
            self.add_argument("-h", "--help", action=_Help, nargs=0, default=argparse.SUPPRESS,
                              help="show the flags; --help adds the details" if self.details() else "show this help")

    def details(self) -> str:
        """Returns the command's rules, limits and formats. `tf-ascend modelarts pack` has help/modelarts-pack.md."""
        page = Path(__file__).with_name("help") / ("-".join(self.prog.split()[1:]) + ".md")
        return page.read_text("utf-8") if page.is_file() else ""

    def _parse_optional(self, word: str) -> Any:
        name, equals, value = word.partition("=")
        if name.startswith("--"):
            known = {flag.replace("_", "-"): flag for flag in self._option_string_actions}
            word = known.get(name.replace("_", "-"), name) + equals + value
        return super()._parse_optional(word)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")
