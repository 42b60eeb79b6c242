"""Makes a shim say what it lacks, where Python would only say that the name does not exist."""
import importlib.abc
import importlib.machinery
import sys
from types import ModuleType
from typing import Any, Optional

from tf_ascend.target.release import target_release


def lacks(what: str) -> str:
    """Returns the message for a name, or a feature, that a shim does not have."""
    if what.startswith("horovod"):  # On an NPU the shim serves even where Horovod is installed.
        return f"tf_ascend's shim lacks {what}. Do without it; `tf-ascend run --help` lists what is there."
    if what.startswith("moxing"):
        return f"tf_ascend's shim lacks {what}. Use moxing.file, or run where the real package is installed."
    return (f"tf_ascend's shim lacks {what} (for CANN {target_release().name}). Avoid it while rehearsing, set "
            "TF_ASCEND_CANN if it came with a later release, or run where the real package is installed.")


def name_what_is_lacking(package: str) -> None:
    """Call it first in the package's `__init__`; it covers every module below."""
    sys.modules[package].__class__ = _Module
    sys.meta_path.insert(0, _Finder(package))


class _Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name == "__path__":  # `from m import x` discards our words, unless it can go on to look for a module m.x.
            return []
        raise AttributeError(lacks(f"{self.__name__}.{name}"))


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        module.__class__ = _Module
        super().exec_module(module)


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, package: str) -> None:
        self._prefix = f"{package}."

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Optional[importlib.machinery.ModuleSpec]:
        if not name.startswith(self._prefix):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None:
            raise ModuleNotFoundError(lacks(name))
        spec.loader = _Loader(name, str(spec.origin))
        return spec
