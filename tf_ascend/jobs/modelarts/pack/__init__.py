"""The code folder of a job: a boot file, tf_ascend, and a shipped model or the user's project."""
import io
import os
import re
import zipfile
from pathlib import Path
from typing import Dict, List, Mapping, NamedTuple, Optional, Sequence

import tf_ascend
from tf_ascend.base.errors import UserError
from tf_ascend.base.files import read_bytes, walk
from tf_ascend.jobs import train
from tf_ascend.jobs.modelarts import overrides
from tf_ascend.jobs.modelarts.boot import Paths, sort_model_flags
from tf_ascend.jobs.modelarts.pack import requirements
from tf_ascend.jobs.modelarts.pack.folder import BOOT_FILE, FIRST_LINE, Content, Written, write_folder
from tf_ascend.jobs.modelarts.pack.project import CACHES, select
from tf_ascend.jobs.modelarts.pack.requirements import Requirements
from tf_ascend.options.run_flags import RunFlags
from tf_ascend.options.table import INPUT_FILES

__all__ = ["BOOT_FILE", "Observed", "Packed", "pack"]

_PROJECT = "project"  # A folder of its own, since the user's script may be named train_npu.py too.
_LIBRARY = "tf_ascend.zip"  # As loose files, it would use a third of the entries that the platform allows.
_REFERENCE = "reference.h5"
_OPTION_FILES = "options"
_PACKAGE = Path(tf_ascend.__file__).resolve().parent
_BOOT = FIRST_LINE + f"""import sys
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent

if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="tf-ascend-") as library:
        with zipfile.ZipFile(HERE / "{_LIBRARY}") as archive:
            archive.extractall(library)
        sys.path.insert(0, library)
        from tf_ascend.jobs.modelarts import boot

        sys.exit(boot.{{call}})
"""


class Packed(NamedTuple):
    folder: Path
    written: Written
    left_out: Dict[str, str]  # Names in the project, each with its reason.
    requirements: Requirements
    paths: Optional[Paths]  # None for a model.


class Observed(NamedTuple):
    """What a run of the script has shown."""

    start: Optional[Path] = None  # The folder where it starts, if that is not its own.
    imports: Mapping[str, str] = {}  # Top-level modules from outside the project, each with its place.
    unused: Sequence[Path] = ()  # Files and folders to leave out.
    python_path: Sequence[str] = ()  # The project's folders that it imports from through PYTHONPATH.


def pack(what: str, out: Path, arguments: Sequence[str], paths: Paths, project: Optional[Path] = None,
         included: Sequence[Path] = (), run: Optional[RunFlags] = None, observed: Optional[Observed] = None) -> Packed:
    """Writes the code folder for a model's name or a script's path. An earlier one at `out` is brought up to date."""
    out, run = out.resolve(), run or RunFlags()
    if what not in train.MODELS:
        return _pack_script(what, out, arguments, paths, project, included, run, observed or Observed())
    if run.words():
        raise UserError(f"{run.words()[0]} is for scripts. Give {what} its own flags after --, such as --train_steps.")
    if project or included or any(paths):
        raise UserError(f"{what} takes its paths by itself. --project, --include and the path flags are for scripts.")
    unknown = sort_model_flags(what, arguments)[1]
    if unknown:
        raise UserError(f"{what} does not take {unknown[0]} in a job. See `tf-ascend train {what} --help`.")
    needs = Requirements(list(train.REQUIREMENTS[what]), {}, [], [])
    files: Dict[str, Content] = {_LIBRARY: _zip_library(out, with_models=True)}
    return Packed(out, _write(out, files, f"boot_model({what!r}, {list(arguments)!a})", needs), {}, needs, None)


def _pack_script(what: str, out: Path, arguments: Sequence[str], paths: Paths, project: Optional[Path],
                 included: Sequence[Path], run: RunFlags, observed: Observed) -> Packed:
    script = Path(os.path.abspath(what))
    if not script.is_file() or script.suffix.lower() not in (".py", ".sh"):
        raise UserError(f"{what} is neither a .py or .sh file nor one of {', '.join(train.MODELS)}. Check the name.")
    script = script.parent.resolve() / script.name
    root = (project or script.parent).resolve()
    paths = _completed(paths, script)
    start = observed.start or script.parent
    mapped = _mapped_folders(script, start, root, out, paths)
    chosen = select(script, root, [out, _PACKAGE, *mapped, *observed.unused], included)
    name = script.relative_to(root).as_posix()
    needs = requirements.resolve(name, chosen.files, observed.imports)
    # The platform looks for the list, and for the wheels that it names, beside the boot file.
    files: Dict[str, Content] = {wheel: chosen.files.pop(source) for wheel, source in needs.wheels.items()}
    chosen.files.pop(requirements.FILE, None)
    files.update((f"{_PROJECT}/{name}", path) for name, path in chosen.files.items())
    files[_LIBRARY] = _zip_library(out, with_models=False)
    run = _with_input_files(_with_reference(run, files), files)
    given = {name: value for name, value in run._asdict().items() if value}
    mapping = f", run={given!a}" * bool(given) + "".join(
        f", {key}={list(value)!a}" for key, value in paths._asdict().items() if value)
    if start != script.parent:
        mapping += f", start={start.relative_to(root).as_posix()!a}"
    if observed.python_path:
        mapping += f", python_path={list(observed.python_path)!a}"
    call = f"boot_script(HERE / {f'{_PROJECT}/{name}'!a}, {list(arguments)!a}{mapping})"
    return Packed(out, _write(out, files, call, needs), chosen.left_out, needs, paths)


def _with_reference(run: RunFlags, files: Dict[str, Content]) -> RunFlags:
    """Adds the dump that --load names to `files`, unless it is there, and returns the flags as the job needs them."""
    if run.dump:
        overrides.check_dump(run.dump)
    if not run.load:
        return run
    path = Path(run.load).expanduser().resolve()
    if not path.is_file():
        raise UserError(f"there is no reference dump {run.load}. Write it first, with `tf-ascend run --dump`. For one "
                        "that lies in the job's data, give --load to the job instead.")
    name = next((name for name, content in files.items() if content == path), _REFERENCE)
    files[name] = path
    return run._replace(load=name)


def _with_input_files(run: RunFlags, files: Dict[str, Content]) -> RunFlags:
    """Adds the files that options such as modify_mixlist name, and returns the flags with their names in the job."""
    named = {key: Path(path) for key, path in run.settings.items() if key in INPUT_FILES and os.path.isfile(path)}
    names = {key: f"{_OPTION_FILES}/{key}{path.suffix}" for key, path in named.items()}
    files.update((names[key], path) for key, path in named.items())
    return run._replace(settings={**run.settings, **names})


def _write(out: Path, files: Dict[str, Content], call: str, needs: Requirements) -> Written:
    if needs.lines:
        files[requirements.FILE] = "".join(f"{line}\n" for line in needs.lines).encode()
    return write_folder(out, {**files, BOOT_FILE: _BOOT.format(call=call).encode("ascii")})


def _zip_library(out: Path, with_models: bool) -> bytes:
    """Returns tf_ascend as its wheel lays it out. The same files give the same bytes, so `copy` can skip them."""
    roots = {"tf_ascend": _PACKAGE}
    if with_models:
        roots.update((f"tf_ascend/_bundled/{name}", train.models_root() / name) for name in ("models", "datasets"))
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for prefix, root in roots.items():
            tree = walk(root, follow_outside=True, ignore=lambda entry: _is_no_library_file(Path(entry.path), out))
            if tree.skipped:
                raise UserError(f"tf_ascend's own {tree.skipped[0]}. Install tf-ascend again.")
            for entry in tree.files:
                archive.writestr(zipfile.ZipInfo(f"{prefix}/{entry.name}"), Path(entry.path).read_bytes(),
                                 zipfile.ZIP_DEFLATED)
    return data.getvalue()


def _is_no_library_file(path: Path, out: Path) -> bool:
    return path in (out, _PACKAGE / "_bundled") or path.name.startswith(".") or bool(CACHES.fullmatch(path.name))


def _completed(paths: Paths, script: Path) -> Paths:
    """A script that was written for the platform takes its paths by the platform's own flags."""
    source = read_bytes(script, limit_mb=16)

    def names(given: Sequence[str], folders: Sequence[str], usual: str) -> List[str]:
        for name in given:
            if not re.fullmatch(r"-{0,2}\w[\w.-]*", name):
                raise UserError(f"{name!r} is not a flag's name. Give it as the script does, such as data_dir.")
        is_declared = re.search(rf"""["'](--)?{usual}["']|\bmodelarts\.job\(""".encode(), source)
        if is_declared and not given and not folders:
            return [usual]
        return [name.lstrip("-") for name in given]

    return paths._replace(data_flags=names(paths.data_flags, paths.data_dirs, "data_url"),
                          output_flags=names(paths.output_flags, paths.output_dirs, "train_url"))


def _mapped_folders(script: Path, start: Path, root: Path, out: Path, paths: Paths) -> List[Path]:
    """Returns the folders that become links in the job, and raises UserError unless the places fit together."""
    if root not in script.parents:
        raise UserError(f"{script} is not inside --project={root}. Name a folder above the script.")
    if out in (root, *root.parents) or out in script.parents:
        raise UserError(f"--out={out} holds the project itself. Name a new folder.")
    mapped = [Path(os.path.normpath(start / name)) for name in (*paths.data_dirs, *paths.output_dirs)]
    for name, path in zip((*paths.data_dirs, *paths.output_dirs), mapped):
        if os.path.isabs(name) or root not in path.parents or path in script.parents:
            raise UserError(f"{name} is not a folder of its own inside {root}. Give it as the script does, relative "
                            "to the script, and if it lies further up, widen the project with --project.")
        if sum(other == path or other in path.parents for other in mapped) > 1:
            raise UserError(f"{name} is mapped twice, or lies inside another mapped folder. Map the outer one only.")
    return mapped
