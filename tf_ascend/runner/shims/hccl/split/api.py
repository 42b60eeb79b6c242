"""Where HCCL cuts the gradients into messages. That changes speed alone, so here it has no effect."""
from typing import Sequence

from ..manage.api import WORLD


def set_split_strategy_by_idx(idxList: Sequence[int], group: str = WORLD) -> None:
    """Cuts after these gradients."""


def set_split_strategy_by_size(dataSizeList: Sequence[float], group: str = WORLD) -> None:
    """Cuts into these shares, in per cent."""
