"""Batches of one shape."""
import numbers
from typing import Any, Iterator, List, Mapping, Tuple

import numpy as np


def padded_batches(arrays: Any, batch_size: int) -> Iterator[Tuple[Any, np.ndarray]]:
    """Yields batches of one shape, so that one device graph serves them all and no sample is lost.

    >>> [(batch.tolist(), mask.tolist()) for batch, mask in tf_ascend.padded_batches(np.arange(3), 2)]
    [([0, 1], [True, True]), ([2, 2], [True, False])]

    Args:
        arrays: An array, or a tuple, list or dict of arrays of equal length.
        batch_size: The samples in each batch. The last batch is filled up with copies of the last sample.

    Yields:
        `(batch, mask)`. `batch` has the form of `arrays`, and the boolean `mask` is False for the copies.

    Raises:
        ValueError: The lengths differ, or `batch_size` is below 1.
    """
    if isinstance(batch_size, bool) or not isinstance(batch_size, numbers.Integral) or batch_size < 1:
        raise ValueError(f"batch_size must be a whole number of 1 or more, not {batch_size!r}")
    columns = [np.asarray(member) for member in _members(arrays)]
    lengths = {column.shape[:1] for column in columns}
    if len(lengths) != 1 or () in lengths:
        shapes = [column.shape for column in columns]
        raise ValueError(f"padded_batches needs arrays of one length, but got the shapes {shapes}")
    count = len(columns[0])

    def batch_from(start: int) -> Tuple[Any, np.ndarray]:
        rows = np.arange(start, start + batch_size)
        return _in_form_of(arrays, [column[np.minimum(rows, count - 1)] for column in columns]), rows < count

    return map(batch_from, range(0, count, batch_size))


def _members(arrays: Any) -> List[Any]:
    if isinstance(arrays, Mapping):
        return list(arrays.values())
    return list(arrays) if isinstance(arrays, (tuple, list)) else [arrays]


def _in_form_of(arrays: Any, members: List[np.ndarray]) -> Any:
    if isinstance(arrays, Mapping):
        return dict(zip(arrays, members))
    if isinstance(arrays, tuple):
        return getattr(arrays, "_make", tuple)(members)  # A named tuple keeps its names.
    return members if isinstance(arrays, list) else members[0]
