"""The tables of options and findings."""
from typing import Iterable, Iterator

from tf_ascend.findings.catalogue import SUBJECTS
from tf_ascend.options.option import Option
from tf_ascend.options.table import DEPRECATED, SECTIONS
from tf_ascend.target.release import RELEASES


def options() -> Iterator[str]:
    for title, section in SECTIONS.items():
        yield from table(title, ["option", "meaning", "values", "adapter's default", "scope", "CANN"], (
            [f"`{option.name}`", option.meaning, option.allowed(), _default(option), option.scope, _releases(option)]
            for option in section))


def _default(option: Option) -> str:
    first, *later = ("" if value in ("", None) else f"`{value}`" for value in (option.default, *option.later_default))
    return f"{first}; {later[0] or 'none'} from 7.0.0" if later else first


def _releases(option: Option) -> str:
    span = option.releases().replace(f"from {RELEASES[0]} on", "all")
    return f"{span}; deprecated in {DEPRECATED[option.name][0]}" if option.name in DEPRECATED else span


def findings() -> Iterator[str]:
    for subject in SUBJECTS:
        yield from table(str(subject.__doc__).split("\n")[0].rstrip("."), ["code", "severity", "meaning", "fix"], (
            [f"`{kind.code}`", kind.severity, kind.meaning, kind.mend] for kind in subject.KINDS))


def table(title: str, header: Iterable[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    yield f"\n## {title}\n"
    for row in [header, ["---" for _ in header], *rows]:
        yield "| " + " | ".join(cell.replace("|", "\\|").replace("<", "&lt;") for cell in row) + " |"
