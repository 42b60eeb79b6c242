"""Streams a log of any size, encoding and line length as overlapping blocks of plain bytes."""
import codecs
import collections
import gzip
import io
import itertools
import re
import string
from typing import AbstractSet, FrozenSet, Iterable, Iterator, List, Match, Optional, Pattern, Tuple

from tf_ascend.base.files import decode
from tf_ascend.device.terminal import LONGEST_ESCAPE, strip_escapes

Matches = Iterator[Match[bytes]]
Words = FrozenSet[bytes]

BLOCK_BYTES = 2**19
MARGIN_BYTES = 2**14  # How far before and after a match a reader may look.
_SHOWN_BEFORE, _SHOWN_AFTER = 200, 500  # Bytes of a long line that count, around the match.

_LINE = re.compile(rb"[^\r\n]+")
_LINE_END = re.compile(rb"[\r\n]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NOT_IN_TEXT = bytes([*range(1, 7), *range(16, 27), *range(28, 32)])  # A twelfth of random bytes, and rare in logs.
_HIGH_BYTES = bytes(range(128, 256))
_DIGITS = string.digits.encode()
_LETTERS_AND_LINES = bytes(
    ord(chr(byte).lower() if chr(byte) in string.ascii_letters else "\n" if chr(byte) in "\r\n" else " ")
    for byte in range(256))


class Block:
    """A stretch of the log from `start` to `end` of `text`, with a margin of its neighbours on each side."""

    def __init__(self, text: bytes, start: int, end: int, offset: int, first_line: int, wanted: Words,
                 encoding: Optional[str] = None) -> None:
        self._encoding = encoding
        self.text, self.start, self.end = text, start, end
        self.offset = offset  # Of `text` in the whole log.
        self.lower = text.lower()
        # Without digits and punctuation most lines are alike, so what is left tells cheaply what the block lacks.
        lines = set(text.translate(_LETTERS_AND_LINES, _DIGITS).split(b"\n"))
        self._digest = b" ".join(lines)
        self._lacks: List[bytes] = []
        self.words = wanted.intersection(itertools.chain.from_iterable(map(bytes.split, lines)))
        self._first_line = first_line
        self.last_line = self.line_number(end)

    def holds(self, letters: bytes) -> bool:
        """Whether some word has these lower-case letters in it. Without "killed" there is no "oomkilled" either."""
        if any(lacking in letters for lacking in self._lacks):
            return False
        held = letters in self._digest
        if not held:
            self._lacks.append(letters)
        return held

    def matches(self, pattern: Pattern[bytes], text: bytes, *, but: AbstractSet[bytes] = frozenset()) -> Matches:
        """The matches in `text` or `lower` that start in this block's own stretch, other than those in `but`."""
        if but and set(pattern.findall(text, self.start)) <= but:
            return
        for match in pattern.finditer(text, self.start):
            if match.start() < self.end and match.group() not in but:
                yield match

    def latest(self, pattern: Pattern[bytes], text: bytes) -> Matches:
        """The last few matches, backwards, so that a block that is full of them costs little more than any other."""
        last = collections.deque(pattern.finditer(text, self.start), maxlen=100)
        return (match for match in reversed(last) if match.start() < self.end)

    def line_number(self, at: int) -> int:
        return self._first_line + self.text.count(b"\n", self.start, at)

    def line_span(self, at: int) -> Tuple[int, int]:
        """A progress bar's carriage return ends a line too."""
        first = max(at - _SHOWN_BEFORE, 0)
        first = max(first, self.text.rfind(b"\n", first, at) + 1, self.text.rfind(b"\r", first, at) + 1)
        end = _LINE_END.search(self.text, at, at + _SHOWN_AFTER)
        return first, end.start() if end else at + _SHOWN_AFTER

    def line(self, at: int) -> str:
        first, end = self.line_span(at)
        if self.text[first - 1:first] not in b"\r\n":  # A long line may have been cut inside a character.
            first = len(self.text[:first].rstrip(_HIGH_BYTES))
        end = len(self.text) - len(self.text[end:].lstrip(_HIGH_BYTES))
        cut = len(self.readable(self.text[first:at], most=at)) - _SHOWN_BEFORE
        return self.readable(self.text[first:end], most=end)[max(cut, 0):][:_SHOWN_BEFORE + _SHOWN_AFTER]

    def readable(self, line: bytes, most: int = _SHOWN_BEFORE + _SHOWN_AFTER) -> str:
        """Decodes one line, since the programs that share a log need not share an encoding."""
        text = line.decode(self._encoding, "replace") if self._encoding else decode(line).text
        return _CONTROL.sub("", text).strip()[:most]

    def is_text(self) -> bool:
        return len(self.text) - len(self.text.translate(None, _NOT_IN_TEXT)) <= len(self.text) // 40

    def lines_after(self, at: int, most: int) -> Matches:
        """The lines below that of `at`, without the empty ones."""
        return itertools.islice(_LINE.finditer(self.text, at, at + MARGIN_BYTES), 1, 1 + most)

    def before(self, at: int) -> bytes:
        return self.text[max(at - MARGIN_BYTES, 0):at]


def blocks(stream: io.BufferedReader, wanted: Words, encoding: Optional[str]) -> Iterator[Block]:
    """Yields the log's blocks. Each tells which of the `wanted` words it holds."""
    text, start, offset, line = b"", 0, 0, 1
    for chunk in _without_escapes(_chunks(stream, encoding)):
        text += chunk
        if len(text) - start >= 2 * MARGIN_BYTES:
            end = len(text) - MARGIN_BYTES
            block = Block(text, start, end, offset, line, wanted, encoding)
            yield block
            offset, line = offset + end - MARGIN_BYTES, block.last_line
            text, start = text[end - MARGIN_BYTES:], MARGIN_BYTES
    yield Block(text, start, len(text), offset, line, wanted, encoding)


def _chunks(stream: io.BufferedReader, encoding: Optional[str]) -> Iterator[bytes]:
    """Yields the log in an encoding that keeps ASCII as it is."""
    read = gzip.GzipFile(fileobj=stream).read if stream.peek(2).startswith(b"\x1f\x8b") else stream.read
    head = read(BLOCK_BYTES)
    chunks: Iterable[bytes] = itertools.chain([head], iter(lambda: read(BLOCK_BYTES), b""))
    encoding = encoding or decode(head[:8]).encoding  # Enough for a byte order mark and a character.
    if "a".encode(encoding) != b"a":
        chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
    for chunk in chunks:
        if len(head) < BLOCK_BYTES and b"\n" not in chunk:
            chunk = chunk.replace(b"\r", b"\n")
        # NULs come from UTF-16 without its mark, and from files that a crash left with holes. Logs that were joined
        # have a byte order mark each.
        yield (chunk.translate(None, b"\0") if b"\0" in chunk else chunk).replace(codecs.BOM_UTF8, b"")


def _without_escapes(chunks: Iterable[bytes]) -> Iterator[bytes]:
    held = b""  # An escape that may go on in the next chunk.
    for chunk in chunks:
        chunk = held + chunk
        cut = chunk.rfind(b"\x1b", -LONGEST_ESCAPE)
        chunk, held = (chunk, b"") if cut < 0 else (chunk[:cut], chunk[cut:])
        yield strip_escapes(chunk)
    yield strip_escapes(held)
