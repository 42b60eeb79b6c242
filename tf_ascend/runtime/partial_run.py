"""`partial_run`. A device graph waits for all its inputs, so a partial run that has one hangs."""
from typing import Any, List

from tf_ascend import tfcompat
from tf_ascend.analysis.diagnostic import Diagnostic
from tf_ascend.findings import AdapterError, finding
from tf_ascend.findings.location import current_line
from tf_ascend.graph.signature import Request
from tf_ascend.runtime.executor import HOST_MARKS, Call, executor_of
from tf_ascend.target.ops import VARIABLES

_HANG = AdapterError(None, "The adapter would wait for ever here.")


def set_up(session: Any, fetches: Any, feeds: Any = None) -> Any:
    """A session of ours does it on the host, unless it needs a variable of the device."""
    if tfcompat.is_closed(session):
        raise RuntimeError("Attempted to use a closed Session.")  # TensorFlow's words, as below.
    if session.graph.version == 0:
        raise RuntimeError("The Session graph is empty.  Add operations to the graph before calling run().")
    executor, request = executor_of(session), Request(*tfcompat.flatten_call(session.graph, fetches, feeds))
    with executor.lock:
        executor.start()
        plan = executor.plan(request) if executor.monitor.offloads else None
        if plan:
            placement, is_ours = plan.placement, bool(executor.planner)
            if any(map(placement.on_device, placement.of_type(*VARIABLES))) if is_ours else placement.subgraphs:
                found = Diagnostic(finding("partial-run", "This partial run has work on the device, which starts only "
                                           "when all its inputs have been fed.", current_line()), _HANG)
                executor.backend.report(found.certain() if is_ours else found)
                plan = None
            else:
                executor.backend.report(Diagnostic(finding(
                    "host-work", "A partial run stays on the host, and is not counted.", current_line(),
                    mend="Use sess.run, and feed back what an earlier call has computed.")))
        fed, fetched, targets = executor.native(request, marks=HOST_MARKS if plan and plan.placement.nodes else None)
    return tfcompat.with_errors_explained(session, tfcompat.start_partial_run, session, fed, fetched, targets)


def resume(session: Any, handle: Any, call: Call) -> List[Any]:
    if call.targets:
        raise RuntimeError("partial_run() requires empty target_list.")  # TensorFlow's words.
    executor = executor_of(session)
    with executor.lock:
        executor.start()
        feeds, fetches, _ = executor.native(Request(list(call.feeds), call.fetches, ()))
    return tfcompat.with_errors_explained(
        session, tfcompat.continue_partial_run, session, handle, dict(zip(feeds, call.feeds.values())), fetches)
