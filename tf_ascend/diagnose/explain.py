"""Finds the root cause in the log of a failed job.

Four readers go through the log once and keep a few clues each. The clues are then merged and ranked here.
"""
import io
import zlib
from typing import Dict, List, Optional, Tuple

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import PathLike
from tf_ascend.diagnose.clues import Clue, Rank
from tf_ascend.diagnose.course import Course, status_clue
from tf_ascend.diagnose.error_codes import ErrorCodes
from tf_ascend.diagnose.log_patterns import LogPatterns
from tf_ascend.diagnose.log_reader import blocks
from tf_ascend.diagnose.tracebacks import Tracebacks
from tf_ascend.findings import CATALOGUE, ERROR, WARNING, Finding, finding
from tf_ascend.findings.catalogue import logs

MOST_FINDINGS = 10
_BLANK = b" \t\r\n\xff\xfe"  # PowerShell writes a byte order mark into an empty file too.
_FORMS = "plain text, or text in gzip"
_CATCH_ALL = "cann-inner-error"
_ONE_REPORT_LINES = 30  # Codes this near to each other tell of one failure.
# Other subjects' warnings are predictions; a log shows that they came true.
_WARNINGS = {kind.code for kind in logs.KINDS if kind.severity == WARNING}


def explain_log(path: PathLike, status: Optional[int] = None, encoding: Optional[str] = "utf-8") -> List[Finding]:
    """Returns the causes that a log shows, root cause first.

    Args:
        path: The log.
        status: The exit status of the process that wrote it, if known.
        encoding: None for a file that a user brings. Its encoding is then detected, which needs a library, and it is
            refused if "no cause" would only mean that it could not be read.
    """
    try:
        with open(path, "rb") as stream:
            return explain_stream(stream, str(path), status, encoding)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}. Give the path of one log file.") from None


def explain_stream(stream: io.BufferedReader, name: str, status: Optional[int] = None,
                   encoding: Optional[str] = "utf-8") -> List[Finding]:
    patterns, codes, tracebacks, course = LogPatterns(), ErrorCodes(), Tracebacks(), Course()
    words = frozenset(word for marker in patterns.markers + codes.markers + course.markers for word in marker.words)
    is_empty, binary_line = True, None
    try:
        for block in blocks(stream, words, encoding):
            if encoding is None and binary_line is None and not block.is_text():
                binary_line = block.line_number(block.start)
                if is_empty:
                    raise UserError(f"{name} is not text. Unpack it if it is an archive, and give one log: {_FORMS}.")
            is_empty = is_empty and not block.text.strip(_BLANK)
            patterns.read(block)
            codes.read(block)
            tracebacks.read(block)
            course.read(block)
    except (EOFError, zlib.error):
        raise UserError(f"{name} is a damaged gzip file. Copy it again, or unpack what is left with zcat.") from None
    if is_empty and encoding is None:
        raise UserError(f"{name} is empty. If the job has just failed, give the log of its standard error (2>&1).")
    found = [_finding(clue, name) for clue in _weigh(patterns, codes, tracebacks, course, status)[:MOST_FINDINGS]]
    if binary_line and not any(item.severity == ERROR for item in found):
        raise UserError(f"{name} holds data that is not text, after line {binary_line}. Give one log: {_FORMS}.")
    return found


def _weigh(patterns: LogPatterns, codes: ErrorCodes, tracebacks: Tracebacks, course: Course, status: Optional[int],
           ) -> List[Clue]:
    """Returns the clues that count, root cause first."""
    seen = patterns.clues()
    clues = _merge(codes.clues(), seen)
    errors = [error for error in tracebacks.clues() if not _repeats(error, [*seen, *codes.clues()])]
    # Where a peer was lost, the training that follows an error is that of another rank's log.
    alone = not any(clue.code == "hccl-peer-lost" for clue in clues)
    clues = [
        clue._replace(code="error-survived")
        if (clue in errors or _may_be_retried(clue)) and alone and course.trained_after(clue) else clue
        for clue in clues + errors]
    clues += course.clues([clue for clue in clues if clue.rank is not Rank.SUSPECT])
    if status:
        clues.append(status_clue(status))
    ends = [clue for clue in clues if clue.rank is Rank.STATUS]
    clues = [clue for clue in clues if clue.rank is not Rank.SUSPECT or course.ends_on(clue, ends)]
    return _ranked(clues, codes.clues())


def _may_be_retried(clue: Clue) -> bool:
    return clue.rank is Rank.LOGGED or (
        clue.rank is Rank.GENERAL and clue.code in ("op-compile-failed", "device-out-of-memory"))


def _merge(reports: List[Clue], matched: List[Clue]) -> List[Clue]:
    """A pattern's match inside a code's report is part of it, and names the cause if it is the more specific."""
    merged = []
    for report in reports:
        inside = [clue for clue in matched if report.start <= clue.start < report.end]
        matched = [clue for clue in matched if clue not in inside]
        best = min(inside, key=_order, default=report)
        if best.rank < report.rank or report.code == _CATCH_ALL and best.rank <= Rank.SYMPTOM:
            line = best.line if report.code == _CATCH_ALL else report.line
            quote = tuple(dict.fromkeys([*report.quote, *best.quote]))
            label = ", ".join(filter(None, [report.label, best.label[:1].lower() + best.label[1:]]))
            report = report._replace(code=best.code, rank=best.rank, line=line, quote=quote, label=label)
        merged.append(report)
    return merged + matched


def _repeats(error: Clue, others: List[Clue]) -> bool:
    """Whether an exception's message holds another clue that says as much, or is quoted by one."""
    return any(other.key in error.key or (error.code == "python-error" and error.quote[0] in other.quote[1:])
               for other in others if other.rank <= max(Rank.SYMPTOM, error.rank))


def _ranked(clues: List[Clue], reports: List[Clue]) -> List[Clue]:
    """Errors, best first and each once, and then warnings."""
    errors = sorted((clue for clue in clues if _severity(clue) == ERROR), key=_order)
    errors = [clue for clue in errors if clue.code != _CATCH_ALL or not any(_accounts_for(o, clue) for o in errors)]
    errors = [_named(clue, reports) for clue in errors if clue.rank <= Rank.SYMPTOM] or errors[:1]
    causes: Dict[Tuple[str, str], Clue] = {}
    for clue in errors + sorted((clue for clue in clues if _severity(clue) != ERROR), key=_order):
        if not any(kept.quote == clue.quote for kept in causes.values()):
            causes.setdefault((clue.code, clue.key if clue.code in ("cann-error", "cann-warning") else ""), clue)
    return list(causes.values())


def _named(clue: Clue, reports: List[Clue]) -> Clue:
    """A catch-all means what the runtime status in its report means."""
    inside = (status for status in reports if status.rank is Rank.AFTERMATH and clue.start <= status.start < clue.end)
    return clue._replace(code=next(inside, clue).code) if clue.code == _CATCH_ALL else clue


def _accounts_for(clue: Clue, catch_all: Clue) -> bool:
    """A catch-all adds nothing to a specific cause, nor to a code that came before it or with it."""
    if clue.rank <= Rank.GENERAL:
        return True
    if clue.code == _CATCH_ALL:
        return clue.start < catch_all.start
    return clue.code.startswith(("hccl", "stream")) and clue.rank is Rank.SYMPTOM and (
        (clue.line or 0) < (catch_all.line or 0) + _ONE_REPORT_LINES)


def _order(clue: Clue) -> Tuple[Rank, bool, int]:
    # The first fault sets off the others; but of a job's last words, the last count.
    return clue.rank, clue.line is None, -clue.end if clue.rank is Rank.SUSPECT else clue.start


def _severity(clue: Clue) -> str:
    return WARNING if clue.code in _WARNINGS else ERROR


def _finding(clue: Clue, name: str) -> Finding:
    cause = CATALOGUE[clue.code].meaning
    message = "\n    | ".join([f"{clue.label}: {cause}" if clue.label else cause, *clue.quote])
    where = None if clue.line is None else f"{name}:{clue.line}"
    return finding(clue.code, message, where, severity=_severity(clue), mend=clue.mend)
