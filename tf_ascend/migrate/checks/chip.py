"""What the source alone shows of the chip's limits. A run finds these in the graph, wherever they come from."""
from typing import Iterator

from tf_ascend.findings import NOTE, finding
from tf_ascend.migrate.checks import Fault
from tf_ascend.migrate.checks.host_ops import is_in_pipeline
from tf_ascend.migrate.configs import constant
from tf_ascend.migrate.option_values import option_groups
from tf_ascend.migrate.reading.expressions import UNKNOWN, argument, last_name
from tf_ascend.migrate.reading.source import TENSORFLOW, Api, Source
from tf_ascend.target import find_target
from tf_ascend.target.memory import POOL_KEYS, oversized, pools_of
from tf_ascend.target.ops import UNSUPPORTED_TYPES, VALUE_SHAPED

_SHAPED = {"boolean_mask": "Where", "unique": "Unique", "unique_with_counts": "UniqueWithCounts",
           "dynamic_partition": "DynamicPartition"}
_NAN_TESTS = ("is_nan", "is_inf", "is_finite")
_MAKERS = {"placeholder": 0, "get_variable": 2, "Variable": None}  # With the position of the dtype.
_CALLS = Api(TENSORFLOW, [*_SHAPED, *_NAN_TESTS, *_MAKERS])
WORDS = "|".join([*_SHAPED, *_NAN_TESTS, *UNSUPPORTED_TYPES, *POOL_KEYS]).replace("unique", r"\.unique")


def apply(source: Source) -> Iterator[Fault]:
    target = find_target()
    for call, match in source.calls(_CALLS):
        name = match.ending
        if name in _MAKERS:
            given = argument(call, "dtype", _MAKERS[name])
            dtype = last_name(given) or constant(source, given)
            if dtype in UNSUPPORTED_TYPES:
                yield call, finding("unsupported-dtype", f"This {name} is {dtype}, which the vendor's manual lists as "
                                    "unsupported on the device.")
        elif is_in_pipeline(source, call):
            continue
        elif name in _SHAPED:  # Only a note, since it may serve the input or a metric on the host.
            yield call, finding("value-dependent-shape", f"The shape that {name} gives depends on the data.",
                                severity=NOTE, mend=VALUE_SHAPED[_SHAPED[name]])
        elif target.saturates():
            yield call, finding("nan-guard", f"{name} looks for what the {target.chip.name} never gives: an overflow "
                                "there is a finite number.")
    for group in option_groups(source):
        sizes = {option.key: option for option in group.options if option.key in POOL_KEYS}
        if sizes and group.is_whole and all(option.value is not UNKNOWN for option in sizes.values()):
            found = oversized(pools_of({key: option.value for key, option in sizes.items()}, target))
            if found:
                yield next(iter(sizes.values())).node, found
