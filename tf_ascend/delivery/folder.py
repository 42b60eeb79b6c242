"""The folder that `port` writes. It replaces and deletes only what it wrote."""
import json
import os
from pathlib import Path
from typing import Any, Dict, Mapping

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import read_bytes, replacing, write_text
from tf_ascend.delivery.launchers import MIXLIST_FILE
from tf_ascend.jobs.modelarts.pack.folder import digest_of, packed_digests
from tf_ascend.jobs.workspace import RESULT_FILE

PAGE, LOG, PACKAGES, JOB = "port.html", "port.log", "packages.txt", "job"
_NAMES = (PAGE, LOG, PACKAGES, MIXLIST_FILE,
          *(f"test/train_{kind}_{cards}p.sh" for kind in ("full", "performance") for cards in (1, 8)))


class Folder:
    def __init__(self, path: Path) -> None:
        """Raises UserError if `port` would overwrite a file that is not as it left it."""
        self.path = path
        self._digests = _recorded(path / RESULT_FILE)
        theirs = [name for name in _NAMES if os.path.lexists(path / name) and (
            (path / name).is_symlink() or not (path / name).is_file()
            or digest_of(path / name) != self._digests.get(name))]
        if (path / JOB).exists() and any((path / JOB).iterdir()) and not packed_digests(path / JOB):
            theirs.append(JOB)
        if theirs:
            raise UserError(f"{', '.join(theirs)} in {path} would be replaced, but you have written or edited "
                            f"{'them' if theirs[1:] else 'it'}. Move that away, or name another --out.")
        path.mkdir(parents=True, exist_ok=True)

    def write(self, texts: Mapping[str, str], result: Mapping[str, Any], is_whole: bool) -> None:
        """An earlier delivery's other files are deleted only if this one `is_whole`."""
        try:
            for name, text in texts.items():
                content = text.encode("utf-8", "surrogateescape" if name.endswith(".sh") else "replace")
                (self.path / name).parent.mkdir(exist_ok=True)
                with replacing(self.path / name) as temporary:
                    temporary.write_bytes(content)
                    if name.endswith(".sh"):
                        temporary.chmod(temporary.stat().st_mode | 0o111)
                self._digests[name] = digest_of(content)
            for name in set(_NAMES) - texts.keys() if is_whole else ():
                if self._digests.pop(name, None) and (self.path / name).exists():
                    (self.path / name).unlink()
        finally:
            write_text(self.path / RESULT_FILE, json.dumps({**result, "sha256": self._digests}, indent=2) + "\n")


def _recorded(path: Path) -> Dict[str, str]:
    try:
        return dict(json.loads(read_bytes(path, limit_mb=64))["sha256"]) if os.path.lexists(path) else {}
    except (ValueError, LookupError, TypeError):
        raise UserError(f"{path} was not written by `port`. Move it away, or name another --out.") from None
