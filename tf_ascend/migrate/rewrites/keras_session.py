"""A script that runs a Keras model hands Keras one of our sessions first, and again after each reset."""
import re
from typing import Dict, Iterator, List, Optional

import libcst as cst

from tf_ascend.migrate.edits import insert_after, insert_before
from tf_ascend.migrate.entry_points import is_host_only
from tf_ascend.migrate.keras_models import HANDS_OVER, KERAS_WORDS, RESETS, KerasUse, keras_use, lost_sessions, resets
from tf_ascend.migrate.reading.optional import is_loaded
from tf_ascend.migrate.reading.parsing import bare
from tf_ascend.migrate.reading.source import Source
from tf_ascend.migrate.rewrites import Proposal, leave, port

WORDS = KERAS_WORDS
_NEEDS_SESSION = re.compile(r"(?:keras|tensorflow.*\.keras)\.(?!datasets|utils|preprocessing|backend\.(set|clear)_)")
_DEFINITIONS = (cst.FunctionDef, cst.ClassDef)
_MEND = "call keras.backend.set_session(tf_ascend.Session()) before the model is built, or use `tf-ascend run`"


def apply(source: Source) -> Iterator[Proposal]:
    for reset in lost_sessions(source):
        yield leave(reset, "Keras drops the session that it was handed; hand it a new one after this")
    use = keras_use(source)
    if use is None or is_host_only(source, use.run):
        return
    first = _first_need(source, use)
    obstacle = _obstacle(source, use)
    if first and not obstacle and not is_loaded(source, first, {min(use.packages).partition(".")[0]}):
        obstacle = "Keras is imported only on some paths, and must stay optional"
    if first is None or obstacle:
        yield leave(use.run, f"{obstacle or 'this module is no script'}; {_MEND}")
        return

    def handover(place: cst.CSTNode) -> str:
        return source.spell(f"{min(use.packages)}.backend.set_session", place) + "(tf_ascend.Session())"

    tree = source.tree
    later = [
        tree.parent[call] for call in resets(source) if isinstance(tree.parent[call], cst.Expr)
        and (tree.order[call] > tree.order[first] or tree.enclosing(call, cst.FunctionDef))]
    yield port(
        use.run, insert_before(source, first, handover(first)),
        *(insert_after(source, statement, handover(statement)) for statement in later))


def _obstacle(source: Source, use: KerasUse) -> Optional[str]:
    code = bare(source.script.code) + use.imported_code
    if len(use.packages) > 1:
        return "both keras and tf.keras are used"
    if re.search(r"enable_eager_execution|enable_v2_behavior|compat\.v2|GradientTape", code):
        return "eager execution has no session to offload; remove it first"
    if re.search(r"\bGraph\(", code):
        return "the model may live in a graph of its own"
    if re.search(r"\b(?:Process|Thread|\w*Pool(?:Executor)?)\(", bare(source.script.code)):
        return "the model may run in another process or thread, which needs a session of its own"
    if re.search(r"""KERAS_BACKEND["']\] *= *["'](?!tensorflow)""", source.script.code):
        return "Keras is set to another back end than TensorFlow"
    if HANDS_OVER.search(use.imported_code) or any(reset in use.imported_code for reset in RESETS):
        return "an imported module sets or clears Keras's session"
    return None


def _first_need(source: Source, use: KerasUse) -> Optional[cst.CSTNode]:
    """The script's first statement that may reach Keras. A session opened earlier would miss the set-up above it."""
    steps = _steps(source)

    def step_of(node: cst.CSTNode) -> Optional[cst.CSTNode]:
        return next((ancestor for ancestor in source.tree.ancestors(node) if ancestor in steps), None)

    needy = {step_of(call) for call in source.tree.all(cst.Call) if call is use.run or _may_need(source, call, use)}
    mentions = {(step_of(name), name.value) for name in source.tree.all(cst.Name)}
    while True:
        definitions = {step.name.value for step in needy if isinstance(step, _DEFINITIONS)}
        callers = {step for step, name in mentions if name in definitions}
        if callers <= needy:
            break
        needy |= callers
    return next((step for step in steps if step in needy and not isinstance(step, _DEFINITIONS)), None)


def _may_need(source: Source, call: cst.Call, use: KerasUse) -> bool:
    names = source.full_names(call.func)
    return any(_NEEDS_SESSION.match(name) or name.endswith(".app.run") for name in names) or (
        bool(use.imported_code) and source.is_in_project(call.func))


def _steps(source: Source) -> Dict[cst.CSTNode, None]:
    """The top-level statements in order, with those under `if __name__ == "__main__"` in place of the test."""
    steps: List[cst.CSTNode] = []
    for statement in source.tree.module.body:
        is_guard = isinstance(statement, cst.If) and "__main__" in source.tree.code(statement.test)
        steps += statement.body.body if is_guard and isinstance(statement.body, cst.IndentedBlock) else [statement]
    return dict.fromkeys(steps)
