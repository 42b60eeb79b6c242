"""A `.py` file as text, and the way back to its bytes."""
import contextlib
import io
import re
import tokenize
from typing import List, Optional

from tf_ascend.base.files import Decoded, decode
from tf_ascend.migrate.reading.parsing import Unreadable

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def split_lines(text: str) -> List[str]:
    """Lines with their ends. Unlike `str.splitlines`, this breaks only where Python does."""
    return _LINE.findall(text)


def with_unix_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Script:
    """`text` is what edits apply to. `code` is what is parsed: the same lines and columns, with Unix line ends."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.text, self._encoding = _decode_source(data)
        self._saved_text = self.text
        if "\0" in self.text:
            raise Unreadable("it is not text")
        self.code = with_unix_ends(self.text)
        self.unread: List[Unreadable] = []  # Parts that `code` leaves out.

    def encode(self, text: str) -> bytes:
        with contextlib.suppress(UnicodeError):
            body = self._saved_text.encode(self._encoding)
            if self.data.endswith(body):  # What is left in front is the byte order mark.
                return self.data[:len(self.data) - len(body)] + text.encode(self._encoding)
        raise Unreadable(f"it cannot be written back as {self._encoding} without loss; save it as UTF-8")

    def diff_text(self, data: bytes) -> str:
        """Returns this file's bytes, old or new, as `patch` sees them: a UTF-8 mark is part of the first line."""
        return data.decode(self._encoding.replace("-sig", ""), "replace")

    def file_line(self, line: int) -> int:
        """Where a line of `text` stands in the file."""
        return line

    def cell(self, line: int) -> Optional[int]:
        return None


def _decode_source(data: bytes) -> Decoded:
    """Decodes as Python does. What Python would refuse, such as GBK with no coding line, is a text like any other."""
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        return Decoded(data.decode(encoding), encoding)
    except (SyntaxError, UnicodeError, LookupError):
        return decode(data)
