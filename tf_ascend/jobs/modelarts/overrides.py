"""`run`'s flags inside a job: what was packed, overridden by the job's own parameters."""
import os
from pathlib import Path
from typing import Container, List, Optional, Sequence, Tuple

from tf_ascend.base.errors import UserError
from tf_ascend.jobs.modelarts import flags
from tf_ascend.options.run_flags import FLAGS, RunFlags

_PREFIX = "tf_ascend_"  # For a script that has a --max_steps or a --load of its own.


def overridden(packed: RunFlags, words: Sequence[str], own: Container[str]) -> Tuple[RunFlags, List[str]]:
    """Returns `run`'s flags for this job, and the words that are left for the script.

    Args:
        own: The flags that the script defines. They stay the script's.
    """
    given, left = [], []
    for flag in flags.group(words):
        name = flag.name[len(_PREFIX):] if flag.name.startswith(_PREFIX) else flag.name
        if name in FLAGS and flag.name not in own:
            given.append((name, flags.value_of(flag.words, flag.name) or ""))
            left += flags.without(flag.words, [flag.name])
        elif name != flag.name and flag.name not in own:
            raise UserError(f"--{flag.name} is not known. After --{_PREFIX} comes one of {', '.join(FLAGS)}.")
        else:
            left += flag.words
    return packed.updated(given), left


def placed(run: RunFlags, output_path: str, data_path: Optional[str], rank: int) -> RunFlags:
    """Returns the flags with the dump in the job's output and a relative reference in its data. Rank 0 alone dumps."""
    if not run.dump or rank:
        return run.updated([("dump", "off")])
    check_dump(run.dump)
    dump = Path(output_path, run.dump)
    dump.parent.mkdir(parents=True, exist_ok=True)
    return run._replace(dump=str(dump), load=run.load and os.path.join(data_path or "", run.load))


def check_dump(name: str) -> None:
    if os.path.isabs(name) or ".." in Path(name).parts or "://" in name or not name.lower().endswith(".h5"):
        raise UserError(f"--dump={name} would not come back from the job. Give a name such as npu.h5, which is written "
                        "inside train_url.")
