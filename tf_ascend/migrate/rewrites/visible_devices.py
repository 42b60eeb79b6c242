"""CUDA_VISIBLE_DEVICES means nothing to an NPU. A fixed list of cards is given to both; any other use is listed."""
import re
from typing import Iterator, Optional

import libcst as cst

from tf_ascend.migrate.edits import Edit, start_of
from tf_ascend.migrate.reading.expressions import literal
from tf_ascend.migrate.reading.project import related_modules
from tf_ascend.migrate.reading.source import TORCH_USERS, Source
from tf_ascend.migrate.rewrites import Proposal, leave, port

WORDS = _CUDA = "CUDA_VISIBLE_DEVICES"
_ASCEND = "ASCEND_RT_VISIBLE_DEVICES"
_NOT_IGNORED = r"(?!.*tf[-_]ascend:\s*ignore)"
_USE = re.compile(rf"""^{_NOT_IGNORED}[^#\n]*(?:["']{_CUDA}["']|\b{_CUDA}=["']|cuda\.is_available *=[^=]).*""", re.M)
_FIXED = re.compile(rf"""\s*[\w.]+\[["']{_CUDA}["']\] *= *["'](\d+(?:,\d+)*)["']\s*(?:#.*)?""")
_OFF = re.compile(rf"""(?<!get\(.)(?<!getenv\(.)(?<!pop\(.){_CUDA}["']?\]? *[=,:] *["'] *(?:-1)?["']""")
_FIX = f"set {_ASCEND} beside it, or end that line in `# tf-ascend: ignore`"


def apply(source: Source) -> Iterator[Proposal]:
    strings = [string for string in source.tree.all(cst.SimpleString) if literal(string) == _CUDA]
    if _ASCEND in source.script.code or not source.works_with(*TORCH_USERS):
        return
    for string in strings:
        statement = source.tree.enclosing(string, cst.Assign)
        if statement and _is_fixed(source.lines[source.tree.line(string) - 1]):
            place, target = start_of(source, statement), source.tree.code(statement.targets[0].target)
            yield port(string, Edit(place, place, f"{target.replace(_CUDA, _ASCEND)} = "))
        elif not source.is_silenced(string):
            yield leave(string, f"an NPU ignores {_CUDA}; {_FIX}")


def unported_choice(source: Source, for_torch: bool) -> Optional[str]:
    """Returns why the file's sites must stay, if the script chooses its devices in a way that an NPU would ignore.

    TensorFlow's card is chosen by whoever starts the job, so there only the wish for no accelerator counts.
    """
    codes = {source.path: source.script.code}
    if for_torch:
        codes.update(related_modules(source.path, source.script.code))
    for path, code in codes.items():
        for line in _USE.findall(code) if _CUDA in code or "is_available" in code else ():
            if _OFF.search(line) or "is_available" in line:
                return (f"{path.name} turns the GPU off, and this would still use the NPU; if that is wanted, end that "
                        "line in `# tf-ascend: ignore`")
            if for_torch and _ASCEND not in code and not _is_fixed(line):
                return f"{path.name} chooses its cards by {_CUDA}, which an NPU ignores; {_FIX}"
    return None


def _is_fixed(line: str) -> bool:
    match = _FIXED.fullmatch(line)
    cards = [int(card) for card in match.group(1).split(",")] if match else []
    return bool(cards) and cards == sorted(cards)  # The NPU's variable cannot reorder cards.
