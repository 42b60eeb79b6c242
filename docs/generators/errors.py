"""The index from an error's text or number to its fix, from the patterns that `explain` searches for."""
import re
from collections import defaultdict
from typing import Dict, Iterator, List, Optional

from docs.generators.tables import table
from tf_ascend.diagnose.error_codes import KNOWN
from tf_ascend.diagnose.log_patterns import FIXES, LOG_PATTERNS
from tf_ascend.findings import CATALOGUE

# What turns a pattern into one text that it matches, in order. "…" stands for any words, as it does in a pattern.
_STEPS = [
    (r"\(\?<?!(?:\\.|[^()\\])*\)|\\b", ""),  # What must not stand beside it.
    (r"\(\?:[^()]*\)\?|\bu\?|\\S\*", ""),  # What may be absent.
    (r"\(\?:([^()|]*)[^()]*\)", r"\1"),  # The first of several choices.
    (r"(?:\\[Swd]|(?<!\\)\[[^]]*\])(?:\+|\{\d\})", "…"),
    (r"(?:\\w|(?<!\\)\[[^]]*\])\*", ""),
    (r"(?<!\\)\[\\?(.)[^]]*\]\??", r"\1"),
    (r"(?<!\\)\?", ""),
    (r"\\([^\w])", r"\1"),
]


def example(pattern: str) -> Optional[str]:
    """Returns a text that the pattern matches, or None if these steps find none."""
    text = pattern
    for old, new in _STEPS:
        text = re.sub(old, new, text)
    is_example = text.isprintable() and re.search(pattern.replace("…", ".*"), text.replace("…", "1"))
    return (text + "'" * ("named '" in text)).strip() if is_example else None


def lines() -> Iterator[str]:
    texts: Dict[str, List[str]] = defaultdict(list)
    for patterns in LOG_PATTERNS.values():
        for code, listed in patterns.items():
            texts[code] += filter(None, map(example, listed))
    numbers: Dict[str, List[str]] = defaultdict(list)
    for number, (code, _) in KNOWN.items():
        numbers[code].append(number)
    for title, index, joint in (("By text", texts, "; "), ("By error code", numbers, ", ")):
        yield from table(title, ["the log says", "finding", "cause", "fix"], (
            [joint.join(f"`{key}`" for key in keys), f"`{code}`", CATALOGUE[code].meaning,
             FIXES.get(code, CATALOGUE[code].mend)] for code, keys in index.items() if keys))
