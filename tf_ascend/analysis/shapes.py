"""What a device graph does when the shapes of its inputs change."""
from typing import Dict, List, Optional, Tuple

from tf_ascend.findings.report import GraphRecord
from tf_ascend.options.settings import Settings

Shapes = Tuple[Tuple[int, ...], ...]
CACHE_SIZE = 10


class AnyShape:
    """dynamic_execute and gears: one build serves all shapes."""

    may_refuse = False
    builds_each_shape = False
    is_generic = False  # Whether the build is for unknown shapes.

    def __init__(self, record: GraphRecord) -> None:
        self._record = record
        self.first: Optional[Shapes] = None

    def refuses(self, shapes: Shapes) -> bool:
        return False

    def admit(self, shapes: Shapes) -> Optional[str]:
        """Counts what a run with these shapes costs. Returns the code of a finding, if that deserves one."""
        if self.first is None:
            self.first = shapes
            self._record.builds += 1
        return None


class Locked(AnyShape):
    """The default before CANN 6.0.0: the first shapes are the only ones."""

    may_refuse = builds_each_shape = True

    def refuses(self, shapes: Shapes) -> bool:
        return self.first is not None and shapes != self.first


class Cached(AnyShape):
    """lazy_recompile: one build per shape. When the cache is full, the least used build goes."""

    builds_each_shape = True

    def __init__(self, record: GraphRecord) -> None:
        super().__init__(record)
        self._uses: Dict[Shapes, int] = {}

    def admit(self, shapes: Shapes) -> Optional[str]:
        if shapes in self._uses:
            self._uses[shapes] += 1
            return None
        code = "shape-rebuild" if self._uses else None
        if len(self._uses) == CACHE_SIZE:
            self._uses = dict(sorted(self._uses.items(), key=lambda item: item[1])[1:])  # The new order stays.
            self._record.evictions += 1
            code = "cache-thrash"
        self._uses[shapes] = 1
        self._record.builds += 1
        self.first = self.first or shapes
        return code


class Rebuilt(AnyShape):
    """The default from CANN 6.0.0 on: an input that changes is built again with all its sizes unknown."""

    def __init__(self, record: GraphRecord, generalizes: bool) -> None:
        super().__init__(record)
        self._generalizes, self.builds_each_shape = generalizes, not generalizes
        self._built: List[object] = []  # Per input its shape, or only its rank, or None for anything.
        self._rebuilds = 0

    def admit(self, shapes: Shapes) -> Optional[str]:
        if self.first is None:
            self._built = list(shapes)
            return super().admit(shapes)
        changed = [index for index, shape in enumerate(shapes) if self._built[index] not in (shape, len(shape), None)]
        if not changed:
            return None
        for index in changed:
            shape, old = shapes[index], self._built[index]
            same_rank = isinstance(old, tuple) and len(old) == len(shape)
            self._built[index] = shape if not self._generalizes else len(shape) if same_rank else None
        self.is_generic = self._generalizes
        self._rebuilds += 1
        self._record.builds += 1
        self._record.evictions += 1
        return "cache-thrash" if self._rebuilds >= CACHE_SIZE else "shape-rebuild"


def shape_policy(settings: Settings, dynamic_mode: Optional[str], record: GraphRecord) -> AnyShape:
    if settings.has_gears:
        return AnyShape(record)
    if dynamic_mode == "lazy_recompile":
        return Cached(record)
    if dynamic_mode:
        policy = AnyShape(record)
        policy.is_generic = True
        return policy
    if settings.release.rebuilds:
        return Rebuilt(record, generalizes=settings["jit_compile"] not in ("true", True))
    return Locked(record)
