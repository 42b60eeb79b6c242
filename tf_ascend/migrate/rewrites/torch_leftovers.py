"""apex, and what `check` knows to break in PyTorch, have no safe rewrite, so they are listed."""
from typing import Iterator

from tf_ascend.migrate.checks import pytorch
from tf_ascend.migrate.reading.source import Source
from tf_ascend.migrate.rewrites import Proposal, leave

WORDS = pytorch.WORDS


def apply(source: Source) -> Iterator[Proposal]:
    for node, item in pytorch.apply(source):
        if not source.is_silenced(node, item.code):
            yield leave(node, f"{item.message} {item.mend}".rstrip("."))
    for node, name in source.references("apex"):
        reason = f"{name} needs a build of apex for the NPU; PyTorch's own amp runs on every device"
        yield leave(node, reason)._replace(is_cuda=True)
