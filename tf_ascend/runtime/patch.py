"""The one patch of BaseSession, through which Estimator, MonitoredSession and Keras open sessions too."""
import contextlib
import functools
import threading
from typing import Any, Callable, Dict, Iterator, List

from tf_ascend import tfcompat
from tf_ascend.findings.location import current_line
from tf_ascend.findings.report import record
from tf_ascend.options.entry import NPU_OPTIMIZER, misspelt_optimizers
from tf_ascend.runtime import opening, partial_run
from tf_ascend.runtime.callables import KerasCallable
from tf_ascend.runtime.executor import Call, Executor, Proceed, executor_of
from tf_ascend.runtime.process import PROCESS
from tf_ascend.target import find_target
from tf_ascend.target.installation import backend_name, is_supported, require_supported
from tf_ascend.tfcompat import BaseSession

originals: Dict[str, Callable[..., Any]] = {}
_installing = threading.Lock()


def install() -> None:
    """Patches each method that is TensorFlow's own. ProfileContext replaces two for a while, then puts them back.

    An unsupported TensorFlow is never patched. Only `plain` can do without.
    """
    if backend_name() == "plain" and not is_supported(tfcompat.VERSION):
        return
    require_supported(tfcompat.VERSION)
    with _installing:
        for name, replacement in _REPLACEMENTS.items():
            method = getattr(BaseSession, name)
            if method.__module__ == BaseSession.__module__ and method is not replacement:
                originals[name] = method
                setattr(BaseSession, name, functools.wraps(method)(replacement))


def is_direct(session: Any) -> bool:
    """Returns whether a call of `run` would come straight to the executor, so that a shorter way may be taken."""
    return BaseSession.run is tfcompat.run_with_protos and (
        tfcompat.runs_through(session, _do_run) and not PROCESS.interceptors)


@contextlib.contextmanager
def intercepting(interceptor: Callable[[Any, Call, Proceed], List[Any]]) -> Iterator[None]:
    """Each run inside the block calls `interceptor(session, call, proceed)`, which returns the fetched values."""
    require_supported(tfcompat.VERSION, "recording a run")
    install()
    PROCESS.interceptors.append(interceptor)
    try:
        yield
    finally:
        PROCESS.interceptors.remove(interceptor)


def _init(self: Any, target: Any = "", graph: Any = None, config: Any = None) -> None:
    tfcompat.make_deletable(self)  # The config may be refused.
    ascend = find_target()
    originals["__init__"](self, target, graph, opening.config_to_open(config, ascend))
    audited = PROCESS.audits_all and not PROCESS.this_thread.host_only
    self._tf_ascend = Executor(self, audited)
    opening.opened(self, ascend)
    for found in misspelt_optimizers(tfcompat.config_of(self)) if audited and not _has_entry(self) else ():
        record(found._replace(where=current_line()))


def _do_run(self: Any, handle: Any, targets: Any, fetches: Any, feeds: Any, options: Any, metadata: Any) -> List[Any]:
    call = Call(tfcompat.fed_values(feeds), list(fetches), list(targets))
    if handle is not None:
        return partial_run.resume(self, handle, call)
    return executor_of(self).run(call, tfcompat.run_options(options), metadata)


def _make_callable(self: Any, fetches: Any, feed_list: Any = None, accept_options: bool = False) -> Any:
    stock = originals["make_callable"](self, fetches, feed_list, accept_options)  # It checks the arguments.
    if feed_list is not None:
        return stock  # That one calls `run`.
    if accept_options:
        return lambda options=None, run_metadata=None: self.run(fetches, None, options, run_metadata)
    return lambda: self.run(fetches)


def _make_callable_from_options(self: Any, spec: Any) -> KerasCallable:
    is_watched = PROCESS.audits_all or _has_entry(self)
    return KerasCallable(self, spec, None if is_watched else originals[tfcompat.MAKE_KERAS_CALLABLE](self, spec))


def _has_entry(session: Any) -> bool:
    optimizers = tfcompat.config_of(session).graph_options.rewrite_options.custom_optimizers
    return any(optimizer.name == NPU_OPTIMIZER for optimizer in optimizers)


_REPLACEMENTS: Dict[str, Any] = {
    "__init__": _init, "run": tfcompat.run_with_protos, tfcompat.DO_RUN: _do_run,
    "partial_run_setup": partial_run.set_up, "make_callable": _make_callable,
    tfcompat.MAKE_KERAS_CALLABLE: _make_callable_from_options}
