"""Where a file runs a Keras model, which opens a session of its own unless it was handed one."""
import re
from typing import List, NamedTuple, Optional, Set

import libcst as cst

from tf_ascend.migrate.reading.expressions import last_name
from tf_ascend.migrate.reading.parsing import bare
from tf_ascend.migrate.reading.project import imported_modules
from tf_ascend.migrate.reading.source import Source, read_neighbour

_RUNS = r"(?:fit|evaluate|predict)(?:_generator)?|(?:train|test|predict)_on_batch|predict_classes"
KERAS_WORDS = rf"\.(?:fit(?:_generator)?|train_on_batch) *\(|(?s:\A(?=.*keras).*(?:\.(?:{_RUNS})|get_session) *\()"
RESETS = ("clear_session", "reset_default_graph")  # Keras then drops its session.
HANDS_OVER = re.compile(r"\b(?:set_session|set_keras_session_npu_config)\b")
_BUILDS_MODEL = re.compile(r"\b(?:Model|Sequential|load_model)[()]")  # Worth parsing.
_MODEL = re.compile(
    r"(?:keras|tensorflow\.(?:.*\.)?keras)"
    r"\.(?:(?:models|Model|Sequential|applications|engine|wrappers)\b|backend\.[\w.]*get_session$)")


class KerasUse(NamedTuple):
    run: cst.Call  # The first call of `fit` or its like, or of `get_session`.
    packages: Set[str]  # keras, tensorflow.keras, or both.
    imported_code: str  # That of the project's modules which this file imports, where they use Keras.


def keras_use(source: Source) -> Optional[KerasUse]:
    """None if the file runs no Keras model, or hands Keras a session itself."""
    calls = source.tree.all(cst.Call)
    runs = [call for call in calls if _runs_model(source, call)]
    if not runs or _handovers(source):
        return None
    modules = {path: bare(code) for path, code in imported_modules(source.path, source.script.code).items()
               if "keras" in code}
    packages = _model_packages(source)
    for path in modules:
        neighbour = None if packages or not _BUILDS_MODEL.search(modules[path]) else read_neighbour(path)
        packages = _model_packages(neighbour) if neighbour else packages
    return KerasUse(runs[0], packages, "\n".join(modules.values())) if packages else None


def _model_packages(source: Source) -> Set[str]:
    """Returns the Keras packages with which a file builds or loads a model."""
    bases = [base.value for definition in source.tree.all(cst.ClassDef) for base in definition.bases]
    names = {name for node in [*(call.func for call in source.tree.all(cst.Call)), *bases]
             for name in source.full_names(node)}
    return {"keras" if name.startswith("keras") else "tensorflow.keras" for name in names if _MODEL.match(name)}


def resets(source: Source) -> List[cst.Call]:
    return [call for call in source.tree.all(cst.Call) if _names_of(source, call) & set(RESETS)]


def lost_sessions(source: Source) -> List[cst.Call]:
    """In a file that hands Keras a session itself: the resets after which a model runs without a new one."""
    tree, handovers = source.tree, _handovers(source)
    if not handovers:
        return []
    steps = sorted([*handovers, *(call for call in tree.all(cst.Call) if _runs_model(source, call))],
                   key=tree.order.__getitem__)

    def is_lost(reset: cst.Call) -> bool:
        scope, loop = source.names.scope_of(reset), tree.enclosing(reset, cst.For, cst.While)
        following = [step for step in steps if tree.order[step] > tree.order[reset]]
        following += [step for step in steps if loop and tree.contains(loop, step)]
        following = [step for step in following if source.names.scope_of(step) is scope]
        return bool(following) and following[0] not in handovers

    return list(filter(is_lost, resets(source)))


def _handovers(source: Source) -> List[cst.Call]:
    return [call for call in source.tree.all(cst.Call) if any(map(HANDS_OVER.match, _names_of(source, call)))]


def _names_of(source: Source, call: cst.Call) -> Set[str]:
    """What the function is called here, and in its library."""
    return {last_name(call.func), *(name.rpartition(".")[2] for name in source.names.meanings(call.func))}


def _runs_model(source: Source, call: cst.Call) -> bool:
    if last_name(call.func) == "get_session":
        return any(map(_MODEL.match, source.full_names(call.func)))
    if not (isinstance(call.func, cst.Attribute) and re.fullmatch(_RUNS, call.func.attr.value)):
        return False
    if any(_MODEL.match(name) for name in source.full_names(call.func)):
        return True
    return not source.comes_from(call.func, "keras", "tensorflow", "sklearn", "tf_ascend", "npu_bridge")
