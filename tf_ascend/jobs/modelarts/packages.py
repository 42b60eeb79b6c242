"""Finds the packages that the platform would install for a job, and that this machine lacks."""
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Optional

from tf_ascend.base.files import read_bytes
from tf_ascend.jobs.modelarts.pack.requirements import FILE

# A name, alone or before a version, or at the start of a wheel's file name. Lines with a marker may not apply here.
_LISTED = re.compile(r"(\w[\w.]*)-[^ ]*\.whl|(\w[\w.-]*) *(?:[\[(<>=!~][^;]*)?", re.ASCII)


def missing_packages(code: Path, python: str) -> Optional[str]:
    """Returns a sentence on what `python` lacks of the code folder's list, with the fix, or None."""
    if not (code / FILE).is_file():
        return None
    if sys.version_info >= (3, 10):
        from importlib import metadata
    else:
        import importlib_metadata as metadata

    asked = subprocess.run([python, "-c", "import json, sys; print(json.dumps(sys.path[1:]))"], capture_output=True)
    if asked.returncode:  # The job's own start will say what is wrong with this Python.
        return None
    path = json.loads(asked.stdout.splitlines()[-1])
    installed = {_family(each.metadata["Name"] or "") for each in metadata.distributions(path=path)}
    missing = {}
    for line in read_bytes(code / FILE, limit_mb=1).decode("utf-8-sig", "replace").splitlines():
        listed = _LISTED.fullmatch(line.partition("#")[0].strip())
        if listed and _family(listed[1] or listed[2]) not in installed:
            missing[listed[1] or listed[2]] = str(code / listed[0]) if listed[1] else listed[0]
    if not missing:
        return None
    command = " ".join(map(shlex.quote, [python, "-m", "pip", "install", *missing.values()]))
    return (f"this Python lacks {', '.join(missing)}, which {FILE} lists. The platform installs that list, but `try` "
            f"does not. Fix: {command}")


def _family(name: str) -> str:
    """Returns the name as pip compares it. Every build of OpenCV gives the same module."""
    return re.sub(r"^opencv-.*", "opencv", re.sub(r"[-_.]+", "-", name).lower())
