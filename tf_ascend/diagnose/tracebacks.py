"""The Python exception that a log ends on."""
import itertools
import re
from typing import Dict, List, Match, Optional

from tf_ascend.diagnose.clues import Clue, Rank, clue_at, is_talk
from tf_ascend.diagnose.log_reader import Block, Matches

# These are too common in healthy logs to be log patterns, but not as the message of the last exception.
MEANINGS = {
    "bad-option-value": r"OptionError",
    "obs-unstable": r"BrokenPipeError",
    "host-out-of-memory": r"\bMemoryError|Cannot allocate memory",
    "moxing-missing": r"No module named '?moxing\b",
    "module-missing": r"No module named|ImportError: .*(?:\brequires \w|is required|not installed|[Ii]nstall \W?\w)",
    "library-missing": r"cannot open shared object",
    "file-missing": r"No such file or directory|FileNotFoundError",
    "permission-denied": r"Permission denied|Read-only file system",
    "no-network": r"Network is unreachable|urlopen error|name resolution|Name or service not known|URL fetch failure",
    "h5py-version": r"'str' object has no attribute 'decode'",
    "stopped": r"KeyboardInterrupt",
}
# An exception that only passes on what went wrong elsewhere.
_ECHO = re.compile(
    r"CalledProcessError|ChildFailedError|ProcessExitedException|EOFError|ConnectionResetError|KeyboardInterrupt"
    r"|DoRunAsync|reported as above|(?:NPU|HCCL|ACL)(?: function| stream synchronize)? (?:error|failed)")

_AFTER_A_NAME = rb"(?: \(see above for traceback\))?(?::|(?=[\r\n])|\Z)"
_ENDINGS = {
    b"error": re.compile(rb"Error(?<=[A-Za-z]Error)" + _AFTER_A_NAME),
    b"exception": re.compile(b"Exception" + _AFTER_A_NAME),
}
_HEADER = re.compile(rb"Traceback \(most recent call last\)")
_ANY_NAME = re.compile(rb"(?:\w+\.[\w.]*[A-Za-z]|[A-Z][a-z]+[A-Z]\w+)(?:: |(?=[\r\n])|\Z)")
_MOST_FRAME_LINES = 200
_NAME_START = re.compile(rb"[\w.]*$")
_FRAME = re.compile(rb'File "([^"\r\n]{1,300})", line (\d+)')
_LIBRARY = re.compile(rb"(?:site|dist)-packages|[/\\][Ll]ib[/\\](?:python\d|\w+\.py)|^<|[/\\]tf_ascend[/\\]"
                      rb"|/local/Ascend/|/op_impl/")
_CANN_LOG_LINE = re.compile(rb"\[ERROR\] [A-Z_]+\(\d+")
_CANN_WORKER = re.compile(rb"/(?:te_fusion|repository_manager|multiprocessing)/")
_CONNECTION_LOST = re.compile(r"BrokenPipeError|ConnectionRefusedError|FileNotFoundError: \[Errno 2\] [\w ]+$")
_SURVIVED = re.compile(rb"Exception ignored in|--- Logging error ---|Error in atexit|Error in sys\.exit")
_LONG_MESSAGE = re.compile(r"RuntimeError|InternalError|errors_impl|tf_ascend")  # These carry CANN's reports.
_WORTH_QUOTING = re.compile(r"ERR\d{5}|\(\d\) [A-Z]")


class Tracebacks:
    """Keeps the last exception that says something itself, and the last that does not."""

    def __init__(self) -> None:
        self._last: Dict[Rank, Clue] = {}

    def read(self, block: Block) -> None:
        by_name = [block.latest(ending, block.text) for word, ending in _ENDINGS.items() if block.holds(word)]
        for matches in (*by_name, _below_frames(block)):
            for match in matches:
                clue = _exception(block, match)
                if clue and clue.start >= self._last.get(clue.rank, clue).start:
                    self._last[clue.rank] = clue
                if clue and clue.rank is Rank.ERROR:
                    break

    def clues(self) -> List[Clue]:
        return list(self._last.values())


def _below_frames(block: Block) -> Matches:
    """Exceptions of any name, such as socket.timeout: the first line of a traceback that is not indented."""
    headers = block.latest(_HEADER, block.text) if block.holds(b"traceback") else ()
    for header in itertools.islice(headers, 8):
        column = header.start() - block.line_span(header.start())[0]
        starts = (line.start() + column for line in block.lines_after(header.start(), _MOST_FRAME_LINES))
        name = _ANY_NAME.match(block.text, next((at for at in starts if block.text[at:at + 1] != b" "), header.start()))
        if name:
            yield name


def _is_message(line: str) -> bool:
    # torch_npu closes every exception that is not its own with ERR99999.
    return "Traceback (most" not in line and "ERR99999" not in line


def _exception(block: Block, match: Match[bytes]) -> Optional[Clue]:
    first, end = block.line_span(match.start())
    name = _NAME_START.search(block.text, first, match.start())
    start = name.start() if name else match.start()
    prefix, said = block.text[first:start], block.readable(block.text[start:end])
    above = block.text[max(first - 1000, 0):first].splitlines()[-5:]
    _, frame_above, since_frame = b"\n".join(above).rpartition(b'File "')
    has_frames = frame_above and not re.search(rb"(?:Error|Exception):", since_frame)
    code = next((code for code, pattern in MEANINGS.items() if re.search(pattern, said)), "python-error")
    # Without its traceback, the name may be that of a metric ("MeanSquaredError: 0.3") or of a retried fault.
    stands_alone = re.search(r":\s*[^\s\d]", said) and (not prefix.strip() or code != "python-error" or len(above) < 2)
    if not (has_frames or stands_alone) or is_talk(block, match.start()) or prefix.endswith(b"except "):
        return None
    ahead, header, frames = block.before(first).rpartition(b"Traceback (most recent call last)")
    if has_frames and header and _SURVIVED.search(b"".join(ahead[-1000:].splitlines()[-2:])):
        return None
    own = [frame for frame in _FRAME.finditer(frames) if has_frames and not _LIBRARY.search(frame.group(1))]
    rank = Rank.HEADLINE if _ECHO.search(said) else Rank.ERROR
    if _CANN_LOG_LINE.search(prefix):  # Raised in CANN's own Python, which also fails in this way as a job ends.
        code, rank = ("cann-python-import", Rank.CODE) if code == "module-missing" else (code, Rank.LOGGED)
    elif has_frames and not own and _CONNECTION_LOST.search(said) and _CANN_WORKER.search(frames):
        return None  # The op compiler's workers all say this once the job is dead.
    clue = clue_at(block, match, code, rank)
    lines = block.lines_after(start, 6 if _LONG_MESSAGE.search(said) else 0)
    below = list(itertools.takewhile(_is_message, (block.readable(line.group()) for line in lines)))
    place = f"Raised from {block.readable(own[-1].group(1))}:{own[-1].group(2).decode()}" if own else ""
    return clue._replace(
        key="\n".join([said, *below]), quote=(*clue.quote, *filter(_WORTH_QUOTING.search, below)), label=place)
