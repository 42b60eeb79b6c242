"""Packing the job of a delivery, and finding what it would lack."""
import os
import re
from pathlib import Path
from typing import Any, Dict, Iterator, List, Mapping, Optional, Sequence, Tuple

from tf_ascend.base.errors import UserError
from tf_ascend.findings import Finding, finding
from tf_ascend.jobs.modelarts import flags as job_flags
from tf_ascend.jobs.modelarts.boot import Paths
from tf_ascend.jobs.modelarts.pack import Observed, Packed, pack, summary
from tf_ascend.jobs.workspace import Listing, Workspace, outside_outputs, split_path
from tf_ascend.options.run_flags import RunFlags


def pack_job(out: Path, workspace: Workspace, listing: Listing, command: Sequence[str], flags: RunFlags, paths: Paths,
             included: Sequence[Path], imports: Mapping[str, str]) -> Tuple[Optional[Dict[str, Any]], List[Finding]]:
    """Returns the job's description, or None if it cannot be packed, and the findings."""
    root, start = workspace.root, workspace.root / workspace.start
    outside = dict(_outside_paths(command[1:]))
    data = [name for name, path in outside.items() if "data" in name and os.path.isdir(path)]
    if len(data) == 1 and not (paths.data_flags or paths.data_dirs):
        paths = paths._replace(data_flags=data)
    new = [name for name, path in outside_outputs(command) if not (os.path.isdir(path) and os.listdir(path))]
    paths = paths._replace(output_flags=paths.output_flags or new)
    unused = [*listing.ours, *(path for path in root.iterdir() if workspace.parts and path.name not in workspace.parts)]
    unused += listing.checkpoint_lists() if workspace.fresh else []
    try:
        packed = pack(os.path.normpath(start / command[0]), out, command[1:], paths, root, included, flags,
                      Observed(start, imports, unused, workspace.python_path))
    except UserError as error:
        return None, [finding("job-not-packed", f"The job was not packed: {error}")]
    assert packed.paths
    mapped = {name.replace("-", "_") for name in (*packed.paths.data_flags, *packed.paths.output_flags)}
    findings = [finding("job-lacks-input", f"{path} lies outside the project, so the job does not have it.", mend=(
        f"Port again with --data-flag={name} or --output-flag={name}." if name else "Move it into the project."))
        for name, path in outside.items() if name not in mapped]
    reads_data = bool(packed.paths.data_flags or packed.paths.data_dirs)
    return {"reads_data": reads_data, **summary.as_json(packed)}, [*findings, *_lacking(packed, root)]


def _outside_paths(arguments: Sequence[str]) -> Iterator[Tuple[str, str]]:
    """Yields each flag's name with its path, if that is absolute: those into the project are relative by now."""
    for flag in job_flags.group(arguments):
        for _, path in map(split_path, flag.words):
            if os.path.isabs(path) and os.path.exists(path):
                yield flag.name, path


def _lacking(packed: Packed, root: Path) -> Iterator[Finding]:
    for name, reason in packed.left_out.items():
        if not re.match("is hidden|is a virtual|was written", reason):
            yield finding("job-lacks-input", f"{name} {reason}, so the job does not have it.", mend=(
                f"If the script needs it, port again with --include={name}" + (
                    f", or with --data-dir={name} for data." if (root / name).is_dir() else ".")))
    for what in packed.requirements.unresolved:
        yield finding("job-lacks-input", f"No package is known for {what}, so the job does not install one.",
                      mend="If the job needs it, add its package or wheel to requirements.txt, and port again.")
