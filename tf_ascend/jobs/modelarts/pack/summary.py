"""Says what `pack` took and what it left."""
from typing import Any, Dict, List, Mapping

from tf_ascend.jobs.modelarts.pack import Packed
from tf_ascend.jobs.modelarts.pack.folder import ADVISED_BYTES

_MOST_ROWS = 40


def as_json(packed: Packed) -> Dict[str, Any]:
    sizes, kept, removed = packed.written
    needs = packed.requirements
    return {
        "files": len(sizes), "bytes": sum(sizes.values()), "packed": sorted(sizes), "kept": kept, "removed": removed,
        "left_out": [{"file": name, "reason": reason} for name, reason in sorted(packed.left_out.items())],
        "requirements": needs.lines, "dropped_requirements": needs.dropped, "unresolved": needs.unresolved}


def as_text(packed: Packed) -> str:
    sizes, kept, removed = packed.written
    needs, total = packed.requirements, sum(sizes.values())
    sections = {
        f"Wrote {packed.folder} ({len(sizes)} files, {total / 1e6:.1f} MB)": _rows(sizes),
        "Left out (--include=PATH takes one)": [f"{name} {reason}" for name, reason in sorted(packed.left_out.items())],
        "Kept as you added or edited them in the code folder, and uploaded with it": kept,
        "Removed. If you have uploaded them, delete them in OBS too": removed,
        "The job installs": needs.lines,
        "Not installed, since they are the image's own or are for another machine": needs.dropped,
        "Not resolved. If the job needs one, add its package or wheel to requirements.txt": needs.unresolved,
    }
    text = "\n".join("\n  ".join([f"{title}:", *rows]) for title, rows in sections.items() if rows)
    if total > ADVISED_BYTES:
        text += (f"\nThe platform advises 50 MB at most, since each job downloads this folder. The largest file is "
                 f"{max(sizes, key=sizes.__getitem__)}.")
    return text


def _rows(sizes: Mapping[str, int]) -> List[str]:
    """Lists the files, and folds the deepest folders until the list is short."""
    depth = max(name.count("/") for name in sizes) + 1
    while True:
        groups: Dict[str, List[int]] = {}
        for name, size in sorted(sizes.items()):
            parts = name.split("/")
            groups.setdefault("/".join(parts[:depth]) + "/" * (len(parts) > depth), []).append(size)
        if len(groups) <= _MOST_ROWS or depth <= 2:
            break
        depth -= 1
    return [f"{sum(group) / 1e3:>9,.1f} kB  {name}" + f" ({len(group)} files)" * name.endswith("/")
            for name, group in groups.items()]
