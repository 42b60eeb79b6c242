"""Sparing a repeated `Session.run` TensorFlow's Python work. This serves dense feeds and plain fetches."""
from typing import Any, Dict, FrozenSet, Iterator, List, Optional, Tuple

import numpy as np
import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.graph.signature import Request, Step

_MOST_CALLS = 1024
_NESTS: FrozenSet[type] = frozenset({list, tuple, dict})
_LEAVES = (str, tf.Tensor, tf.Operation, tf.Variable)
_CONVERTIBLE = (np.ndarray, np.generic, float, int, list, tuple, str, bytes)


def is_flat(fetches: Any) -> bool:
    return type(fetches) is list and _NESTS.isdisjoint(map(type, fetches))


def leaves_of(fetches: Any, leaves: List[Any]) -> List[Any]:
    """Appends the leaves of a nest of plain lists, tuples and dicts. Any other container counts as a leaf."""
    kind = type(fetches)
    for item in fetches.values() if kind is dict else fetches if kind in _NESTS else (fetches,):
        if type(item) in _NESTS:
            leaves_of(item, leaves)
        else:
            leaves.append(item)
    return leaves


def shaped_like(fetches: Any, values: Iterator[Any]) -> Any:
    kind = type(fetches)
    if kind is list or kind is tuple:
        return kind([shaped_like(item, values) if type(item) in _NESTS else next(values) for item in fetches])
    if kind is dict:
        return {key: shaped_like(item, values) for key, item in fetches.items()}
    return next(values)


class FastCall:
    """For one list of fetches and feed keys."""

    def __init__(self, request: Request, slots: List[Optional[int]], keys: Any) -> None:
        self.request, self.slots = request, slots  # Per leaf, its place among the results; None for an op.
        self.step: Optional[Step] = None
        self._keys = keys  # A call is found by their ids, so it keeps them alive.
        self._dtypes = [np.dtype(tensor.dtype.as_numpy_dtype) for tensor in request.feeds]
        self._last_shapes: List[Optional[Tuple[int, ...]]] = [None] * len(request.feeds)

    def convert(self, values: Any) -> Optional[List[np.ndarray]]:
        """Returns the arrays to feed, or None if anything is unusual, for TensorFlow to handle or refuse."""
        arrays = []
        for index, value in enumerate(values):
            dtype = self._dtypes[index]
            array = value if type(value) is np.ndarray and value.dtype is dtype else _as_array(value, dtype)
            if array is None:
                return None
            if array.shape != self._last_shapes[index]:
                if not self.request.feeds[index].shape.is_compatible_with(array.shape):
                    return None
                self._last_shapes[index] = array.shape
            arrays.append(array)
        return arrays


def _as_array(value: Any, dtype: Any) -> Optional[np.ndarray]:
    if not isinstance(value, _CONVERTIBLE):
        return None
    try:
        array = np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError, NotImplementedError):
        return None
    return None if isinstance(value, int) and array.item() != value else array


def fast_call(graph: tf.Graph, leaves: List[Any], feed_keys: List[Any]) -> Optional[FastCall]:
    if not leaves or not all(isinstance(item, _LEAVES) for item in leaves + feed_keys):
        return None
    try:
        elements = [graph.as_graph_element(leaf) for leaf in leaves]
        feeds = [graph.as_graph_element(key, allow_operation=False) for key in feed_keys]
    except (TypeError, ValueError, KeyError):
        return None
    places: Dict[tf.Tensor, int] = {}
    slots = [places.setdefault(item, len(places)) if isinstance(item, tf.Tensor) else None for item in elements]
    targets = list(dict.fromkeys(item for item in elements if isinstance(item, tf.Operation)))
    ops = targets + [tensor.op for tensor in places]
    is_plain = (
        len({*feeds, *places}) == len(feeds) + len(places)
        and all(graph.is_feedable(tensor) and tensor.dtype.is_numpy_compatible for tensor in feeds)
        and all(graph.is_fetchable(op) and not op.type.startswith("GetSessionHandle") for op in ops))
    return FastCall(Request(feeds, list(places), targets), slots, (*leaves, *feed_keys)) if is_plain else None


class FastPath:
    """The calls that one session has met."""

    def __init__(self) -> None:
        self._calls: Dict[Tuple[Any, ...], FastCall] = {}
        self._hold_for: Tuple[int, ...] = ()

    def call_for(self, graph: tf.Graph, leaves: List[Any], feeds: Dict[Any, Any]) -> Optional[FastCall]:
        if self._hold_for != tfcompat.restrictions(graph) or len(self._calls) >= _MOST_CALLS:
            self._calls, self._hold_for = {}, tfcompat.restrictions(graph)
        call = self._calls.get((len(leaves), *map(id, leaves), *map(id, feeds)))  # Most calls name nothing by text.
        if call is None:
            key = (len(leaves), *[item if type(item) is str else id(item) for item in (*leaves, *feeds)])
            call = self._calls.get(key) or fast_call(graph, leaves, list(feeds))
            if call:
                self._calls[key] = call
        return call
