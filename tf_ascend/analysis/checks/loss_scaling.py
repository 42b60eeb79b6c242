"""Mixed precision without a loss scaler."""
import re
from typing import Iterator

from tf_ascend.analysis.diagnostic import Diagnostic, at
from tf_ascend.analysis.run import Analysis
from tf_ascend.options.rules import is_mixed_precision

_LOSS_SCALER = re.compile(r"loss_?scal|FloatStatus", re.IGNORECASE)


def check(run: Analysis) -> Iterator[Diagnostic]:
    if not (run.update and run.placement.subgraphs and is_mixed_precision(run.settings.values)):
        return
    if not any(_LOSS_SCALER.search(node.name) for node in run.placement.nodes):
        yield at(run.update.op, "no-loss-scaling", "This run trains in mixed precision with no op of a loss scaler.")
