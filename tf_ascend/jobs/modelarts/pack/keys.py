"""Recognizes a file that holds a key, by its name or by its content."""
import contextlib
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, Iterator, Optional, Tuple

_KEY_FILE = re.compile(
    r"(?i)id_(rsa|dsa|ecdsa|ed25519)[\w-]*|.*\.(pem|key|ppk|p12|pfx|jks|keystore|kdbx|env)|\.env\..*|kaggle\.json"
    r"|[._]?(netrc|obsutilconfig|pgpass)|(.*[-_.])?(credentials?|secrets?|accesskeys?)([-_ (][^.]*)?"
    r"(\.(csv|json|ya?ml|toml|ini|cfg|conf|txt|xlsx?))?")
_CHUNK, _OVERLAP = 2**22, 2**10

# Patterns are for text in lower case. Each starts with plain letters, which `re` finds quickly.
_SHAPES = [re.compile(pattern) for pattern in (
    rb"-----begin [a-z ]*private key[a-z ]*-----(?:\s|\\[rn])+[\w+/-]", rb"putty-user-key-file-\d",
    rb"secret access key\"?[ \t]*[,;\t\r\n]",  # The head of the table that a cloud console hands out.
    rb"akia(?<!\wakia)(?=[a-z]*\d)[a-z2-7]{16}(?![\w+/])", rb"aiza(?<!\waiza)sy[\w-]{33}(?![\w+/])",
    rb"gh[pousr]_[a-z0-9]{36}\b", rb"github_pat_\w{40}", rb"glpat-[\w-]{20}", rb"hf_(?<!\whf_)[a-z0-9]{34}\b",
    rb"[\"'][a-z0-9]{20}[\"'],\s*[\"'][a-z0-9+/]{40}[\"']",  # A cloud's pair of keys, as two arguments.
    rb"xox[abp]-\d{6}", rb"sk-(?<![\w-]sk-)(?:[a-z]+-){0,2}[a-z0-9_]{32}")]
_SET_TO = rb"\\?[\"']?\]?[ \t]*(?:[:=]|: *str *=|\xef\xbc\x9a|\xa3\xba)[ \t]*b?(?P<quote>\\?[\"'])?"
_ANY_VALUE = rb"(?P<value>[^\s\"'\\,;()\[\]]{6,200})(?(quote)(?P=quote)|[ \t]*(?:[\r\n#]|\Z))"
_RANDOM_VALUE = rb"(?P<value>(?=[a-z+/=_.-]*\d)[\w+/=.-]{20,400})(?![\w(])"
_DEFAULTS_TO = rb"[\"'],\s*(?:(?:type=str,\s*)?default=)?(?P<quote>[\"'])"  # Of a flag, or of a variable's lookup.
_IN_XML = rb"(?:</name>\s*<value)?>\s*(?P<quote>)(?P<value>[^\s<]{6,200})\s*</"
_SECRET_KEY, _SK = rb"secret[ _-]?(?:access[ _-]?)?key", rb"sk(?<![a-z]sk)"
_SETTINGS = [re.compile(pattern) for pattern in (
    *(name + _SET_TO + _ANY_VALUE for name in (
        _SECRET_KEY, rb"secret(?:(?<=key.secret)|(?<=keysecret)|(?<=client.secret))", rb"api[_-]?key",
        rb"passw(?:or)?d")),
    *(name + _SET_TO + _RANDOM_VALUE for name in (_SK, rb"secret", rb"token", rb"access[_-]?key", rb"login\(key")),
    *(name + _DEFAULTS_TO + _RANDOM_VALUE for name in (_SECRET_KEY, _SK, rb"api[_-]?key")),
    *(name + _IN_XML for name in (rb"secret[ ._-]?(?:access[ ._-]?)?key", rb"api[._-]?key", rb"passw(?:or)?d")),
    rb"://[^\s/:@]{1,99}:(?P<quote>)(?P<value>[^\s/@]{3,200})@\w")]
_PLACEHOLDER = re.compile(
    rb"your|xxx|\*\*\*|\.\.\.|^[<{$%]|^[^!-~]|(?:key|passw(?:or)?d|secret|token)$|^(?:false|none)")
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


def is_key_name(name: str) -> bool:
    return _KEY_FILE.fullmatch(PurePosixPath(name).name) is not None


def find_key(path: Path) -> Optional[str]:
    """Returns where the file holds a key, as in "in line 3", or None. It never returns the key."""
    with open(path, "rb") as file:
        line = _key_line(path.name, file)
    if line:
        return f"in line {line}"
    with contextlib.suppress(*_DAMAGED):
        for name, member in _members(path):
            if is_key_name(name) or _key_line(name, member):
                return f"in its member {name}"
    return None


def _members(path: Path) -> Iterator[Tuple[str, IO[bytes]]]:
    name = path.name.lower()
    if name.endswith(".zip"):
        with zipfile.ZipFile(path) as zipped:
            yield from ((each.filename, zipped.open(each)) for each in zipped.infolist() if not each.is_dir())
    elif re.search(r"\.(tar(\.\w+)?|tgz)$", name):
        with tarfile.open(path, "r|*") as tar:
            yield from ((each.name, tar.extractfile(each)) for each in tar if each.isfile())  # type: ignore[misc]
    elif name.endswith(".gz"):
        with gzip.open(path) as unzipped:
            yield path.stem, unzipped  # type: ignore[misc]


def _key_line(name: str, file: IO[bytes]) -> Optional[int]:
    is_code = name.lower().endswith((".py", ".ipynb"))  # There, a value without quotes is a variable.
    text, line = b"", 1
    for chunk in iter(lambda: file.read(_CHUNK), b""):
        line += text[:-_OVERLAP].count(b"\n")
        text = text[-_OVERLAP:] + chunk.translate(None, b"\0").lower()  # Without NULs, UTF-16 reads as ASCII.
        places = [match.start() for pattern in _SHAPES for match in pattern.finditer(text)]
        places += [match.start() for pattern in _SETTINGS for match in pattern.finditer(text)
                   if (match["quote"] is not None or not is_code) and not _PLACEHOLDER.search(match["value"])]
        if places:
            return line + text.count(b"\n", 0, min(places))
    return None
