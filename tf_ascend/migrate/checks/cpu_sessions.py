"""Sessions, Estimators and Keras models that get no NpuOptimizer entry."""
from typing import Iterator, Tuple

import libcst as cst

from tf_ascend.findings import WARNING, finding
from tf_ascend.migrate import entry_points
from tf_ascend.migrate.checks import Fault
from tf_ascend.migrate.configs import stays_on_cpu
from tf_ascend.migrate.entry_points import EVERY_SLOT, openings
from tf_ascend.migrate.keras_models import HANDS_OVER, KERAS_WORDS, keras_use, lost_sessions
from tf_ascend.migrate.reading.source import Source
from tf_ascend.target.release import target_release

WORDS = "|".join([entry_points.HELPER_WORDS, entry_points.ESTIMATOR_WORDS, KERAS_WORDS])


def apply(source: Source) -> Iterator[Fault]:
    imports = [binding.imported for binding in [*source.names.imports, *source.names.stars]]
    if target_release().since("5.1.RC2") and any(name.startswith("npu_bridge.npu_init") for name in imports):
        return  # From that release on, this import gives every session an entry.
    for call, message in _unconfigured(source):
        if not entry_points.is_host_only(source, call):
            # A warning, because it may be meant for the CPU, or for `tf-ascend run`.
            yield call, finding("session-on-cpu", message, severity=WARNING)


def _unconfigured(source: Source) -> Iterator[Tuple[cst.Call, str]]:
    for opening in openings(source, EVERY_SLOT):
        if opening.match.certain and stays_on_cpu(source, opening.call, opening.config):
            name = opening.match.ending.replace("()", "")
            yield opening.call, f"{name} gets no NpuOptimizer entry, so its work stays on the CPU."
    use = keras_use(source)
    if use and not HANDS_OVER.search(use.imported_code):
        yield use.run, "Keras is not handed a session, so it opens its own, whose work stays on the CPU."
    for reset in lost_sessions(source):
        yield reset, "Keras drops its session here and opens its own, whose work stays on the CPU."
