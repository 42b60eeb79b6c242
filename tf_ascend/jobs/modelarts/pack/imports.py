"""Finds the modules that a script imports, directly or through the project's own. Nothing is run."""
import ast
import importlib.machinery
import posixpath
import re
import sys
import warnings
from pathlib import Path
from typing import Dict, Iterator, List, Mapping, NamedTuple, Tuple

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import read_bytes

_IMPORT_ERRORS = re.compile(r"'(ImportError|ModuleNotFoundError|Exception|BaseException)'")
_IN_SHELL = re.compile(rb"([\w-]+\.(?:py|sh))\b")
_IN_STRING = re.compile(rb"""["'][^"'\n#]*?""" + _IN_SHELL.pattern)


class Imports(NamedTuple):
    modules: Dict[str, str]  # Top-level names from outside the project and Python, each with its first `file:line`.
    unread: List[str]  # Files that this Python cannot parse.


def find_imports(script: str, files: Mapping[str, Path]) -> Imports:
    """Follows the imports of `script`, which is a key of `files`, and the .py and .sh files that it names."""
    found = Imports({}, [])
    sources = [name for name in files if name.lower().endswith((".py", ".sh"))]
    reached, tops = [script], [posixpath.dirname(script), ""]
    for name in reached:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                data = read_bytes(files[name], limit_mb=16)
                is_shell = name.lower().endswith(".sh")
                imports = [] if is_shell else list(_imports(ast.parse(data)))
        except (SyntaxError, ValueError, RecursionError, MemoryError, UserError):
            found.unread.append(name)
            continue
        text = re.sub(rb"(?m)(^|\s)#.*", b"", data) if is_shell else data
        started = {word.decode("ascii") for word in (_IN_SHELL if is_shell else _IN_STRING).findall(text)}
        following = [source for source in sources if posixpath.basename(source) in started]
        tops += [posixpath.dirname(source) for source in following]
        for module, level, line in imports:
            top = module.partition(".")[0]
            if level:
                homes = [posixpath.normpath(posixpath.join(name, *[".."] * level))]
            elif _is_standard(top):
                continue
            else:
                homes = _homes(top, files, tops)
            if not homes:
                found.modules.setdefault(top, f"{name}:{line}")
            for home in homes:
                following += [source for source in _files_of(home, module) if source in files]
        reached += [source for source in dict.fromkeys(following) if source not in reached]
    return found


def _imports(node: ast.AST) -> Iterator[Tuple[str, int, int]]:
    """Yields each import's full name, number of leading dots and line. One that may fail is not needed."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, 0, node.lineno) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((f"{node.module or ''}.{alias.name}".lstrip("."), node.level, node.lineno) for alias in node.names)
    elif isinstance(node, ast.Try) and any(map(_survives_import_error, node.handlers)):
        for statement in [*node.body, *node.orelse, *node.finalbody]:
            if not isinstance(statement, (ast.Import, ast.ImportFrom)):
                yield from _imports(statement)
    elif not isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child)


def _survives_import_error(handler: ast.ExceptHandler) -> bool:
    catches = handler.type is None or _IMPORT_ERRORS.search(ast.dump(handler.type))
    return bool(catches) and not isinstance(handler.body[-1], ast.Raise)


def _is_standard(module: str) -> bool:
    folders = [folder for folder in sys.path if folder.startswith(sys.base_prefix) and "-packages" not in folder]
    return module in (*sys.builtin_module_names, "__main__") or bool(
        importlib.machinery.PathFinder.find_spec(module, folders))


def _homes(module: str, files: Mapping[str, Path], usual: List[str]) -> List[str]:
    """Returns the project's folders from which a top-level module can be imported."""
    pattern = re.compile(rf"(?:(.*)/)?{re.escape(module)}(?:/.*)?(?:\.py|(?:\.[\w-]+)?\.so)")
    homes = sorted({match.group(1) or "" for match in map(pattern.fullmatch, files) if match})
    # A package's own modules are not on the path. Any other folder may be, since scripts extend sys.path.
    return [home for home in homes if home in usual] or [home for home in homes if f"{home}/__init__.py" not in files]


def _files_of(home: str, module: str) -> Iterator[str]:
    """Yields the files that importing a dotted name may run."""
    parts = module.split(".")
    for length in range(1, len(parts) + 1):
        base = posixpath.normpath(posixpath.join(home, *parts[:length]))
        yield from (f"{base}.py", f"{base}/__init__.py")
