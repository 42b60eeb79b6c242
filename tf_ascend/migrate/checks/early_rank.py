"""HCCL is asked about the ranks before anything can have started it."""
import re
from typing import Iterator

from tf_ascend.findings import WARNING, finding
from tf_ascend.migrate.checks import Fault
from tf_ascend.migrate.reading.parsing import bare
from tf_ascend.migrate.reading.project import related_modules
from tf_ascend.migrate.reading.source import Api, Source

_QUESTIONS = Api(["hccl", "npu_bridge"], ["get_rank_id", "get_rank_size", "get_local_rank_id", "get_local_rank_size"])
WORDS = r"get_(?:local_)?rank_(?:id|size)\("
_STARTS = re.compile(r"initialize_system|init_resource|NPUInit")


def apply(source: Source) -> Iterator[Fault]:
    calls = source.calls(_QUESTIONS)
    codes = [source.script.code, *related_modules(source.path, source.script.code).values()] if calls else []
    if any(_STARTS.search(bare(code)) for code in codes):
        return
    for call, match in calls:
        if not any(".run(" in line for line in source.lines[:source.tree.line(call)]):
            yield call, finding("hccl-not-initialised", f"{match.ending} needs HCCL, and nothing before starts it.",
                                severity=WARNING)
