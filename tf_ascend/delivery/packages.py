"""The packages that a script really imported."""
import ast
import contextlib
import os
import re
import sys
import types
import warnings
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, Tuple

from tf_ascend.findings.location import is_ours, users_line

_COLLECTIVE = re.compile(r"\w*Distributed(Optimizer|GradientTape)|npu_distributed_\w+|all_?reduce\w*")


def imported(project: Path) -> Dict[str, Any]:
    """Returns the installed modules that the project's code has loaded in this process, each with its place.

    `names_collectives` says whether that code sums over ranks, which one rank alone does not show in its graph.
    """
    modules: Dict[str, str] = {}
    names_collectives = False
    for module in list(sys.modules.values()):
        path = _file_of(module)
        if path.endswith(".py") and _is_in(project, path):
            nodes = _nodes(path)
            loaded = [(value.__name__, 0) for value in list(vars(module).values()) if type(value) is types.ModuleType]
            for name, line in (*_imports(nodes), *loaded):  # The second kind came by importlib.
                if _is_installed(_file_of(sys.modules.get(name)), project):
                    modules.setdefault(name.partition(".")[0], os.path.abspath(path) + f":{line}" * bool(line))
            names = (str(getattr(node, "attr", getattr(node, "id", ""))) for node in nodes)
            names_collectives = names_collectives or any(map(_COLLECTIVE.fullmatch, names))
    return {"imports": modules, "names_collectives": names_collectives}


def versions(modules: Iterable[str]) -> List[str]:
    """Returns `package==version` for each installed package that gives one of the modules."""
    if sys.version_info >= (3, 10):
        from importlib import metadata
    else:
        import importlib_metadata as metadata

    packages = metadata.packages_distributions()
    names = {name for module in modules for name in packages.get(module, ())}
    return sorted((f"{name}=={metadata.version(name)}" for name in names), key=str.lower)


def _is_in(project: Path, path: str) -> bool:
    return os.path.abspath(path).startswith(os.path.join(project, ""))


def _is_installed(path: str, project: Path) -> bool:
    is_standard = not path or not ("-packages" in path or users_line([(path, 0)]))
    return not (is_standard or is_ours(path) or _is_in(project, path))


def _file_of(module: Any) -> str:
    """A lazy module would load if it were asked."""
    return isinstance(module, types.ModuleType) and object.__getattribute__(module, "__dict__").get("__file__") or ""


def _nodes(path: str) -> List[ast.AST]:
    with contextlib.suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings(), open(path, "rb") as file:
        warnings.simplefilter("ignore")
        return list(ast.walk(ast.parse(file.read())))
    return []


def _imports(nodes: Iterable[ast.AST]) -> Iterator[Tuple[str, int]]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name, node.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module, node.lineno
