"""`tf.Session` and `tf.InteractiveSession` become ours, which take the same arguments."""
from typing import Iterator

from tf_ascend.migrate.configs import hides_gpus, is_ours
from tf_ascend.migrate.entry_points import SESSION_WORDS, SESSIONS, is_host_only, openings
from tf_ascend.migrate.reading.source import Source
from tf_ascend.migrate.rewrites import NO_GPU, Proposal, call_twin, leave

WORDS = SESSION_WORDS


def apply(source: Source) -> Iterator[Proposal]:
    for opening in openings(source, SESSIONS):
        if not is_ours(source, opening.config) and not is_host_only(source, opening.call):
            is_off = hides_gpus(source, opening.config)
            yield leave(opening.call, NO_GPU) if is_off else call_twin(source, opening.call.func, opening.match)
