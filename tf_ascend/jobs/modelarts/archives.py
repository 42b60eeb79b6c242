"""Unpacking tar and zip files, with every member kept inside the target."""
import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, Dict, Optional

from tf_ascend.base.errors import UserError
from tf_ascend.storage.addresses import inside

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_ZIP_NAME_IS_UTF8 = 0x800
# zipfile raises RuntimeError for a password or a method that it lacks, and gzip a bare OSError for a bad checksum.
_FAULTS = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError, OSError)


def is_archive(path: Path) -> bool:
    """Whether a file is to be unpacked. PyTorch's weights are often named .tar, and are a pickle or a zip."""
    name = path.name.lower()
    if not name.endswith(SUFFIXES) or name.startswith(".") or not path.is_file():  # macOS leaves ._x.zip beside x.zip.
        return False
    with open(path, "rb") as file:
        weights = name.endswith(".tar") and file.read(4).startswith((b"\x80", b"PK\x03\x04"))
    return not weights and not name.endswith((".pth.tar", ".pt.tar"))


def stem(archive: Path) -> str:
    return archive.name[:-max(len(suffix) for suffix in SUFFIXES if archive.name.lower().endswith(suffix))]


def unpack(archive: Path, root: Path) -> None:
    try:
        (_unzip if archive.suffix.lower() == ".zip" else _untar)(archive, root)
    except FileExistsError as error:
        raise UserError(f"{archive.name} holds {os.path.relpath(error.filename2 or error.filename, root)} twice. "
                        "Make the archive and upload it again.") from None
    except (UserError, *_FAULTS) as error:
        fix = "" if isinstance(error, UserError) else ". Make the archive and upload it again."
        raise UserError(f"cannot unpack {archive.name}: {error}{fix}") from None


def _unzip(archive: Path, root: Path) -> None:
    with zipfile.ZipFile(archive) as zipped:
        # Unmarked names are UTF-8 from Linux and macOS, or GBK from Chinese Windows. One alone is too short to tell.
        unmarked = {member: member.orig_filename.encode("cp437")
                    for member in zipped.infolist() if not member.flag_bits & _ZIP_NAME_IS_UTF8}
        encoding = "gb18030" if "\ufffd" in b"/".join(unmarked.values()).decode("utf-8", "replace") else "utf-8"
        for member in zipped.infolist():
            name = unmarked[member].decode(encoding, "surrogateescape") if member in unmarked else member.filename
            name = name.replace("\\", "/")
            with zipped.open(member) as source:
                _write(root, name, None if name.endswith("/") else source, member.file_size)


class _WholeHeader(tarfile.TarInfo):
    """tarfile takes a header that is cut off or garbled for the end of the archive."""

    @classmethod
    def frombuf(cls, buf: Any, encoding: str, errors: str) -> Any:
        try:
            return super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError:
            if buf == bytes(tarfile.BLOCKSIZE):
                raise
            raise tarfile.ReadError("it is cut off or damaged") from None


def _untar(archive: Path, root: Path) -> None:
    links: Dict[Path, tarfile.TarInfo] = {}
    with tarfile.open(archive, tarinfo=_WholeHeader) as tar:
        for member in tar:
            name = member.name
            if member.issym():
                links[_place(root, name)] = member
            elif member.islnk():
                os.link(_place(root, member.linkname), _place(root, name))
            elif member.isfile() or member.isdir():
                _write(root, name, tar.extractfile(member), member.size)
            else:
                raise UserError(f"{name!r} is a device or a pipe. Leave it out.")
        while tar.fileobj and tar.fileobj.read(2**20):  # A compressed stream's checksum comes last.
            pass
    # Links come last and are judged together, since one can change where another leads.
    for path, member in links.items():
        _place(root, member.name)
        path.symlink_to(member.linkname)
    for path, member in links.items():
        if root not in Path(os.path.realpath(path), "_").parents:
            raise UserError(f"the link {member.name!r} leads out of the archive. Pack the file itself (tar -h).")


def _place(root: Path, name: str) -> Path:
    if name.startswith("/"):
        raise UserError(f"the name {name!r} leads out of {root}. Pack relative paths.")
    path = inside(root, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write(root: Path, name: str, source: Optional[IO[bytes]], size: int) -> None:
    """Writes a file, or without a `source` makes a folder."""
    path = _place(root, name)
    if source is None:
        path.mkdir(exist_ok=True)
    elif size > shutil.disk_usage(root).free:
        raise UserError(f"{name!r} needs {size / 1e9:,.1f} GB, more than is free in {root}. Choose a larger flavour.")
    elif path.name != ".DS_Store":  # Archives that merge would all bring one.
        with open(path, "xb") as target:
            shutil.copyfileobj(source, target)
