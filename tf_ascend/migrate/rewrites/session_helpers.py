"""Monitored sessions, Supervisor and slim's loops get their config from `config_proto`."""
from typing import Iterator

import libcst as cst

from tf_ascend.migrate.arguments import HIDDEN, through_config_proto
from tf_ascend.migrate.configs import hides_gpus, is_ours
from tf_ascend.migrate.entry_points import HELPER_WORDS, SESSION_HELPERS, Opening, is_host_only, openings
from tf_ascend.migrate.pasted_blocks import is_folded
from tf_ascend.migrate.reading.expressions import argument, dotted, last_name
from tf_ascend.migrate.reading.source import TENSORFLOW, Api, Match, Source
from tf_ascend.migrate.rewrites import NO_GPU, UNCERTAIN, Proposal, leave, port

WORDS = HELPER_WORDS
_SUPERVISOR = Api(TENSORFLOW, ["Supervisor"])
_SUPERVISED = ("managed_session", "prepare_or_wait_for_session")


def apply(source: Source) -> Iterator[Proposal]:
    found = list(openings(source, SESSION_HELPERS))
    known = {opening.call for opening in found}
    for call in source.tree.all(cst.Call) if source.imports("tensorflow") else []:
        if isinstance(call.func, cst.Attribute) and last_name(call.func) in _SUPERVISED and call not in known:
            name = f"Supervisor().{last_name(call.func)}"
            match = Match(name, name, certain=_is_given_supervisor(source, call.func.value))
            found.append(Opening(call, match, *SESSION_HELPERS[name]))
    for opening in found:
        if is_ours(source, opening.config) or is_host_only(source, opening.call):
            continue
        edits = [] if is_folded(source, opening.config) else through_config_proto(source, opening)
        if hides_gpus(source, opening.config):
            yield leave(opening.call, NO_GPU)
        elif not opening.match.certain:
            yield leave(opening.call, UNCERTAIN)
        else:
            yield leave(opening.call, HIDDEN) if edits is None else port(opening.call, *edits)


def _is_given_supervisor(source: Source, receiver: cst.BaseExpression) -> bool:
    """Whether this is a parameter, for which each call in the file passes a Supervisor."""
    function = source.tree.enclosing(receiver, cst.FunctionDef)
    parameters = [each.name.value for each in function.params.params if each.name.value != "self"] if function else []
    name = dotted(receiver)
    if name not in parameters:
        return False
    passed = [argument(call, name, parameters.index(name))
              for call in source.tree.all(cst.Call) if last_name(call.func) == function.name.value]
    return bool(passed) and all(
        each and all(source.is_call(origin, _SUPERVISOR) for origin in source.names.origins(each)) for each in passed)
