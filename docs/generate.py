"""Rewrites the generated part of each reference page from the code: `python -m docs.generate`."""
from pathlib import Path
from typing import Dict

from docs.generators import api, commands, errors, tables
from tf_ascend.base.files import write_text

MARK = "<!-- The rest of this page is written by `python -m docs.generate`. -->\n"
GENERATORS = {"api.md": api.lines, "commands.md": commands.lines, "errors.md": errors.lines,
              "findings.md": tables.findings, "options.md": tables.options}


def pages() -> Dict[Path, str]:
    """Returns each page as it should be."""
    paths = {Path(__file__).with_name(name): lines for name, lines in GENERATORS.items()}
    return {path: path.read_text("utf-8").partition(MARK)[0] + MARK + "\n".join(lines()) + "\n"
            for path, lines in paths.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        write_text(page, text)
