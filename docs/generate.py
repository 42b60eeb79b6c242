"""Rewrites the tables of options.md and findings.md from the code: `python -m docs.generate`."""
from pathlib import Path
from typing import Dict, Iterable, Iterator

from tf_ascend.base.files import write_text
from tf_ascend.findings.catalogue import SUBJECTS
from tf_ascend.options.option import Option
from tf_ascend.options.table import DEPRECATED, SECTIONS
from tf_ascend.target.release import RELEASES

MARK = "<!-- The rest of this page is written by `python -m docs.generate`. -->\n"


def pages() -> Dict[Path, str]:
    """Each page as it should be."""
    tables = {"options.md": _options(), "findings.md": _findings()}
    paths = {Path(__file__).with_name(name): lines for name, lines in tables.items()}
    return {path: path.read_text("utf-8").partition(MARK)[0] + MARK + "\n".join(lines) + "\n"
            for path, lines in paths.items()}


def _options() -> Iterator[str]:
    for title, options in SECTIONS.items():
        yield from _table(title, ["option", "meaning", "values", "adapter's default", "scope", "CANN"], (
            [f"`{option.name}`", option.meaning, option.allowed(), _default(option), option.scope, _releases(option)]
            for option in options))


def _default(option: Option) -> str:
    first, *later = ("" if value in ("", None) else f"`{value}`" for value in (option.default, *option.later_default))
    return f"{first}; {later[0] or 'none'} from 7.0.0" if later else first


def _releases(option: Option) -> str:
    span = option.releases().replace(f"from {RELEASES[0]} on", "all")
    return f"{span}; deprecated in {DEPRECATED[option.name][0]}" if option.name in DEPRECATED else span


def _findings() -> Iterator[str]:
    for subject in SUBJECTS:
        yield from _table(str(subject.__doc__).split("\n")[0].rstrip("."), ["code", "severity", "meaning", "mend"], (
            [f"`{kind.code}`", kind.severity, kind.meaning, kind.mend] for kind in subject.KINDS))


def _table(title: str, header: Iterable[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    yield f"\n## {title}\n"
    for row in [header, ["---" for _ in header], *rows]:
        yield "| " + " | ".join(cell.replace("|", "\\|").replace("<", "&lt;") for cell in row) + " |"


if __name__ == "__main__":
    for page, text in pages().items():
        write_text(page, text)
