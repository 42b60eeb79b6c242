"""A job's outputs, restored from --train_url at the start and sent there while the job runs."""
import contextlib
import sys
import threading
import time
from pathlib import Path
from typing import Any, Callable, Iterator, List, NamedTuple, Optional

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import walk
from tf_ascend.jobs.modelarts import claim, node, sigterm
from tf_ascend.jobs.modelarts.mirror import Mirror
from tf_ascend.jobs.modelarts.uploader import Ending, Uploader
from tf_ascend.storage.addresses import is_remote, join

BESIDE_SCRIPT = "beside_script"  # The folder in --train_url for what a script saves in its own project.
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 5.0, 30.0

_running: List[Mirror] = []


class Project(NamedTuple):
    root: Path
    script: Path

    def sources(self) -> List[Path]:
        return [Path(file.path) for file in walk(self.root, follow_outside=False).files if file.name.endswith(".py")]


@contextlib.contextmanager
def kept(url: str, folder: Path, project: Optional[Project] = None) -> Iterator[None]:
    """Keeps what is written in `folder`, and in the project, at `url`. A local `url` is that folder itself."""
    with contextlib.ExitStack() as stack:
        destination = stack.enter_context(claim.claimed(url)).destination if is_remote(url) else lambda: url
        if project:
            mirror = Mirror(project.root, join(url, BESIDE_SCRIPT), project.script)
            stack.enter_context(_mirrored(mirror, lambda: join(destination(), BESIDE_SCRIPT), lambda name: False))
        if is_remote(url):
            stack.enter_context(_mirrored(Mirror(folder, url), destination,
                                          lambda name: bool(project) and name.startswith(f"{BESIDE_SCRIPT}/")))
        yield


def note_interruption(killed: bool = False) -> None:
    """Call before the trainer gets a signal, or after it was `killed`. What it was writing then replaces nothing."""
    for mirror in _running:
        with contextlib.suppress(OSError):  # The signal must get through.
            mirror.note_interruption(killed)


@contextlib.contextmanager
def _mirrored(mirror: Mirror, destination: Callable[[], str], left_out: Callable[[str], bool]) -> Iterator[None]:
    """Restores the folder, then sends what changes in it: every few seconds, and however the block ends.

    Every copy on the node takes turns at sending, so it does not matter which of them ends first.
    """
    uploader, ended = Uploader(mirror), threading.Event()

    def send(ending: Optional[Ending] = None) -> None:
        present = mirror.versions()
        if mirror.unsent(present) or mirror.spares or mirror.created - set(present):
            url = destination()
            if url != mirror.url:
                mirror.move_to(url)
            uploader.send(present, ending)

    def send_until_ended() -> None:
        pause = _SHORTEST_PAUSE_SECONDS
        while not ended.wait(pause):
            start = time.monotonic()
            try:
                with node.turn(mirror.records), mirror.remembered():
                    send()
            except (UserError, OSError) as error:
                print(f"tf_ascend: an upload failed and will be tried again: {error}", file=sys.stderr)
            # A large log that keeps growing must not take the host from the training.
            pause = min(max(_SHORTEST_PAUSE_SECONDS, 5 * (time.monotonic() - start)), _LONGEST_PAUSE_SECONDS)

    def finish(_kind: Any, failure: Optional[BaseException], _trace: Any) -> None:
        failed = failure is not None and not (isinstance(failure, SystemExit) and not failure.code)
        with sigterm.ignoring():  # It comes when another copy fails, and leaves 15 seconds for this.
            ended.set()
            thread.join()
            _running.remove(mirror)
            with leaving() as last, mirror.remembered():
                try:
                    send(Ending(failed, last))
                except (UserError, OSError) as error:
                    message = f"the last outputs were not uploaded: {error} {_set_aside(mirror) if last else ''}"
                    if not failed:
                        raise UserError(message.strip()) from None
                    print(f"tf_ascend: {message}", file=sys.stderr)  # The job's own failure comes first.
        links = sorted(mirror.links)
        if last and links and not mirror.script:  # A project has our own links, to the data and the output.
            print(f"tf_ascend: warning: links, pipes and unreadable folders are not kept in {mirror.url}: "
                  f"{', '.join(links[:5])}{', ...' * (len(links) > 5)}", file=sys.stderr)

    thread = threading.Thread(target=send_until_ended, daemon=True)
    with node.sharing(mirror.records, lambda: mirror.restore(left_out)) as leaving, contextlib.ExitStack() as stack:
        _running.append(mirror)
        thread.start()
        stack.push(finish)
        yield


def _set_aside(mirror: Mirror) -> str:
    """Keeps the files that did not reach OBS, and returns a sentence that says where."""
    present = mirror.versions()
    folder = mirror.set_aside(mirror.unsent(present))
    mirror.sent.update(present)  # Or the next start would keep them a second time.
    return f"They are kept in {folder} until you delete them; `tf-ascend copy` can upload them to {mirror.url}"
