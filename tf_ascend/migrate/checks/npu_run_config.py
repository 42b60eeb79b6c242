"""An NPURunConfig in a stock Estimator, and the argument that the class lost."""
from typing import Iterator

import libcst as cst

from tf_ascend.findings import WARNING, finding
from tf_ascend.migrate.checks import Fault
from tf_ascend.migrate.configs import NPU_RUN_CONFIG, stays_on_cpu
from tf_ascend.migrate.entry_points import ESTIMATORS, openings
from tf_ascend.migrate.reading.expressions import argument
from tf_ascend.migrate.reading.source import Source
from tf_ascend.target.release import target_release

WORDS = "NPURunConfig"


def apply(source: Source) -> Iterator[Fault]:
    for estimator in openings(source, ESTIMATORS):
        origins = source.names.origins(estimator.config) if estimator.config else []
        configs = [each for each in origins if isinstance(each, cst.Call) and source.is_call(each, NPU_RUN_CONFIG)]
        if not configs or not estimator.match.certain:
            continue
        message = f"{estimator.match.ending} ignores the NPU options of an NPURunConfig"
        if configs == origins and all(stays_on_cpu(source, each, argument(each, "session_config")) for each in configs):
            yield estimator.call, finding("run-config-ignored", f"{message}.")
        else:
            yield estimator.call, finding(
                "run-config-ignored", f"{message}; only those in its session_config count.", severity=WARNING)
    release = target_release()
    for call, _ in source.calls(NPU_RUN_CONFIG):
        value = argument(call, "auto_tune_mode")
        if value and release.since("6.3.RC1"):  # The key came back after 6.0.0, but the argument did not.
            yield value, finding(
                "option-not-in-release", f"NPURunConfig of CANN {release.name} has no argument auto_tune_mode.")
