"""Works out a job's pip-requirements.txt from the project's requirements and imports."""
import posixpath
import re
import sys
from pathlib import Path
from typing import Dict, Iterator, List, Mapping, NamedTuple, Optional, Tuple

from tf_ascend.base.files import read_text
from tf_ascend.jobs.modelarts.pack.imports import find_imports

FILE = "pip-requirements.txt"
# What the image or the code folder brings: TensorFlow with its dependencies, and the vendor's. Modules and packages.
_PROVIDED = re.compile(
    r"tensorflow(-(gpu|cpu|core|estimator))?|tensorboard|numpy|h5py|protobuf|google(-pasta)?|pasta|absl(-py)?|six|gast"
    r"|grpc(io)?|astor|wrapt|termcolor|opt-einsum|keras-(applications|preprocessing)|pip|setuptools|pkg-resources|wheel"
    r"|npu-(bridge|device)|moxing(-framework)?|obs|esdk-obs-python|hccl|te|tbe|topi|horovod|tf-ascend|python")
# CANN and TensorBoard use these. With no version, pip leaves the image's copy alone.
_UNPINNED = {"attrs", "decorator", "markdown", "psutil", "scipy", "sympy", "werkzeug"}
_OTHER_MACHINES = re.compile(r"pywin\w*|pypiwin32|wincertstore|appnope|mkl(-.*)?|nvidia-.*|cupy(-.*)?|pycuda")
_BRINGS_TENSORFLOW = re.compile(r"tensorflow-(text|io|transform|serving-api)|tf-(models|nightly|keras).*|autokeras")
# The packages of common modules, for a laptop that lacks them. A name that we do not know is never guessed.
_PACKAGES = {
    "PIL": "Pillow", "cv2": "opencv-python-headless", "skimage": "scikit-image", "sklearn": "scikit-learn",
    "yaml": "PyYAML", "keras": "keras==2.3.1", "tensorflow_probability": "tensorflow-probability==0.8.0",
    "mpl_toolkits": "matplotlib", "tf_slim": "tf-slim",
    **{name: name for name in ("easydict", "imageio", "jieba", "matplotlib", "networkx", "nltk", "pandas", "regex",
                               "requests", "scipy", "seaborn", "sentencepiece", "tqdm")}}
_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*) *(\[[\w, .-]*\])? *(\(?[<>=!~][^@]*|;.*)?")


class Requirements(NamedTuple):
    lines: List[str]
    wheels: Dict[str, str]  # The project's files that the lines name, by their name beside the boot file.
    dropped: List[str]  # Lines for packages that are the image's own, or are for other machines.
    unresolved: List[str]  # Each with its place.


def resolve(script: str, files: Mapping[str, Path], imported: Optional[Mapping[str, str]] = None) -> Requirements:
    """Returns what the job must install for `script`, which is a key of the project's `files`.

    Args:
        imported: Modules that a run was seen to import, each with its place.
    """
    found = Requirements([], {}, [], [])
    listed: Dict[str, str] = {}
    # A list that was written for the platform says all that the user wants from a list.
    lists = [posixpath.join(folder, name) for name in (FILE, "requirements.txt")
             for folder in (posixpath.dirname(script), "")]
    for source, line in _lines(next((name for name in lists if name in files), None), files, []):
        wheel = posixpath.normpath(posixpath.join(posixpath.dirname(source), line))
        is_wheel, requirement = line.endswith(".whl") and wheel in files, _REQUIREMENT.fullmatch(line)
        if is_wheel:
            package = _normalize(posixpath.basename(line).partition("-")[0])
        elif requirement and not line.endswith((".whl", ".zip", ".gz")):
            package = _normalize(requirement.group(1))
        elif posixpath.basename(source) == FILE and not line.endswith(".whl"):
            package = line
        else:
            found.unresolved.append(f"{line} ({source})")
            continue
        if _PROVIDED.fullmatch(package) or _OTHER_MACHINES.fullmatch(package):
            found.dropped.append(line)
        elif _BRINGS_TENSORFLOW.fullmatch(package) and not is_wheel:
            found.unresolved.append(f"{line} ({source}), which would replace the image's TensorFlow")
        elif is_wheel:
            listed[package] = posixpath.basename(line)
            found.wheels[listed[package]] = wheel
        else:
            if package == "keras" and not re.search("==|<|~=", line):
                line = _PACKAGES["keras"]  # Later ones need TensorFlow 2.
            listed[package] = package if package in _UNPINNED else line
            found.lines.append(listed[package])  # One package may have a line for each Python.
    found.lines.extend(found.wheels)
    _add_imports(found, listed, script, files, imported or {})
    return found


def _add_imports(found: Requirements, listed: Dict[str, str], script: str, files: Mapping[str, Path],
                 imported: Mapping[str, str]) -> None:
    imports = find_imports(script, files)
    found.unresolved.extend(f"the imports of {name}, which this Python cannot parse" for name in imports.unread)
    for module, place in sorted({**imported, **imports.modules}.items()):
        if _PROVIDED.fullmatch(_normalize(module)) or _normalize(module) in listed:
            continue
        line = _PACKAGES.get(module) or _installed_package(module)
        package = _normalize((line or module).partition("==")[0])
        if line is None or _OTHER_MACHINES.fullmatch(package) or _BRINGS_TENSORFLOW.fullmatch(package):
            found.unresolved.append(f"import {module} ({place})")
        elif package not in listed and not (module == "cv2" and any(name.startswith("opencv") for name in listed)):
            listed[package] = line
            found.lines.append(line)


def _lines(source: Optional[str], files: Mapping[str, Path], seen: List[str]) -> Iterator[Tuple[str, str]]:
    """Yields each line of a requirements file and of those that it includes, with its file."""
    if source is None or source in seen:
        return
    for line in read_text(files[source], limit_mb=1).replace("\\\n", " ").split("\n"):
        line = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", line).strip()
        include = re.fullmatch(r"(?:-r|--requirement)[ =]*(.+)", line)
        other = posixpath.normpath(posixpath.join(posixpath.dirname(source), include.group(1))) if include else ""
        if other in files:
            yield from _lines(other, files, [*seen, source])
        elif line:
            yield source, line


def _installed_package(module: str) -> Optional[str]:
    """Returns the package that gives this machine the module, if there is one and it came from an index."""
    if sys.version_info >= (3, 10):
        from importlib import metadata
    else:
        import importlib_metadata as metadata

    names = set(metadata.packages_distributions().get(module, ()))
    if len(names) != 1:
        return None
    read = metadata.distribution(min(names)).read_text
    return None if read("direct_url.json") and "conda" not in (read("INSTALLER") or "") else min(names)


def _normalize(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
