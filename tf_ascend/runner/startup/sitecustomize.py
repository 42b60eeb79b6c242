"""Every Python that starts under `tf-ascend run` loads this, whatever its version. It waits for TensorFlow's import."""
import atexit
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_FOLDER = os.environ.get("TF_ASCEND_RUN_FOLDER")
_TRIGGERS = ("tensorflow", "npu_bridge", "npu_device", "hccl", "moxing", "horovod")


class _Waiter:
    is_done = False

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> object
        if name not in _TRIGGERS or self.is_done:
            return None
        self.is_done = True
        if _version < (3, 7):
            sys.stderr.write("tf_ascend: warning: " + sys.executable + " is older than 3.7, so it is not configured.\n")
            return None
        import importlib.util

        if "tf_ascend" not in sys.modules:  # Its parent folder must not join the path: it may hold `models`.
            home = os.path.dirname(os.path.dirname(_HERE))
            spec = importlib.util.spec_from_file_location("tf_ascend", os.path.join(home, "__init__.py"))
            sys.modules["tf_ascend"] = importlib.util.module_from_spec(spec)  # type: ignore
            spec.loader.exec_module(sys.modules["tf_ascend"])  # type: ignore
        importlib.import_module("tf_ascend.runner.adopt").adopt_child()
        return importlib.util.find_spec(name)

    def find_module(self, name, path=None):
        # type: (str, object) -> object
        return self.find_spec(name)  # For Python 2, where it only warns.


def _note_a_crash():
    # type: () -> None
    if _FOLDER and hasattr(sys, "last_value") and os.path.isdir(_FOLDER):
        with open(os.path.join(_FOLDER, str(os.getpid()) + ".failed"), "wb") as file:
            file.write(getattr(os, "fsencode", str)(sys.argv[0]))  # type: ignore


def _load_the_next():
    # type: () -> None
    """Loads the sitecustomize that this one hides."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
        _Waiter.module = ours  # type: ignore  # Python 2 empties a module that nothing holds.


_version = sys.version_info[:2]
if _FOLDER:
    sys.meta_path.insert(0, _Waiter())  # type: ignore
    atexit.register(_note_a_crash)
_load_the_next()
