"""The inside of a ModelArts job: local paths for whatever the platform passed."""
import contextlib
import os
import sys
from pathlib import Path
from typing import ContextManager, Iterator, List, NamedTuple, Optional, Sequence

from tf_ascend.base.errors import UserError
from tf_ascend.jobs.modelarts import flags, inputs, node, outputs, sigterm
from tf_ascend.storage.addresses import is_remote


class Job(NamedTuple):
    data_path: Optional[str]  # None without --data_url.
    output_path: str
    argv: List[str]


def job(argv: Optional[Sequence[str]] = None) -> ContextManager[Job]:
    """Gives a script local paths for a job's --data_url and --train_url, in place of a boot file.

    The data is fetched and unpacked once per node, and earlier outputs are restored. New ones are uploaded while the
    block runs and when it ends, by an exception or SIGTERM too. `tf-ascend modelarts pack --help` gives the rules.

    >>> with tf_ascend.modelarts.job(["--train_url=output", "--num_gpus=1", "--epochs=3"]) as job:
    ...     np.save(os.path.join(job.output_path, "result.npy"), [1, 2, 3])
    ...     print(job.argv)
    ['--epochs=3']

    Args:
        argv: The job's flags. The default is the command line.

    Yields:
        `data_path` (None without --data_url), `output_path`, and `argv`: the flags that are not the platform's.
    """
    return running(sys.argv[1:] if argv is None else argv)


@contextlib.contextmanager
def running(words: Sequence[str], project: Optional[outputs.Project] = None) -> Iterator[Job]:
    """Does the work of `job`. What changes in the `project` of a boot file's script is an output too."""
    data_url, train_url = (flags.value_of(words, name) for name in ("data_url", "train_url"))
    if not train_url:
        raise UserError("--train_url is missing, so the job's results would be lost. "
                        "In the console, give the algorithm an output whose parameter is named train_url.")
    data_url, train_url = data_url and flags.address("data_url", data_url), flags.address("train_url", train_url)
    sources = project.sources() if project else map(Path, filter(lambda name: name.endswith(".py"), sys.argv[:1]))
    argv = flags.without_platform(flags.without(words, ("data_url", "train_url")), flags.declared(sources))
    with sigterm.unwinding(outputs.note_interruption), contextlib.ExitStack() as stack:
        output = node.scratch("output", train_url) / "files" if is_remote(train_url) else _writable(train_url)
        stack.enter_context(outputs.kept(train_url if is_remote(train_url) else str(output), output, project))
        data = str(stack.enter_context(inputs.staged(data_url))) if data_url else None
        yield Job(data, str(output), argv)


def _writable(path: str) -> Path:
    with contextlib.suppress(OSError):
        os.makedirs(path, exist_ok=True)
    if not (os.path.isdir(path) and os.access(path, os.W_OK)):
        raise UserError(f"--train_url={path} is not a folder that can be written. Name another, or obs://bucket/path.")
    return Path(os.path.abspath(path))
