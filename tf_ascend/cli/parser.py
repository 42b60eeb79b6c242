"""The argument parser of every command."""
import argparse
from pathlib import Path
from typing import Any, NoReturn


class Parser(argparse.ArgumentParser):
    """Takes each flag with `-` or `_`, guesses no abbreviation, and reports a wrong call in one line."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**{"allow_abbrev": False, **settings})

    def details(self) -> str:
        """Returns the command's rules, limits and formats. `tf-ascend modelarts pack` has help/modelarts-pack.md."""
        page = Path(__file__).with_name("help") / ("-".join(self.prog.split()[1:]) + ".md")
        return page.read_text("utf-8") if page.is_file() else ""

    def print_help(self, file: Any = None) -> None:
        """Prints the details after the flags."""
        print("\n".join(filter(None, [self.format_help(), self.details()])), end="", file=file)

    def _parse_optional(self, word: str) -> Any:
        name, equals, value = word.partition("=")
        if name.startswith("--"):
            known = {flag.replace("_", "-"): flag for flag in self._option_string_actions}
            word = known.get(name.replace("_", "-"), name) + equals + value
        return super()._parse_optional(word)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")
