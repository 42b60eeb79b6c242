"""The child of `tf-ascend train`: `python -m tf_ascend.jobs.trainer REFUSAL_FILE MODEL [flags]`.

It runs a shipped model as that model's own script. Bad input ends it with status 2 and one line in REFUSAL_FILE, which
the parent prints once however many ranks there are.
"""
import runpy
import sys
from pathlib import Path
from typing import List

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import write_text
from tf_ascend.jobs.train import REFUSED, models_root
from tf_ascend.target.installation import TENSORFLOWS, series


def main(refusal_file: str, model: str, flags: List[str]) -> int:
    sys.path.insert(0, str(models_root()))  # Ahead of any `models` or `datasets` of the user's.
    sys.argv = [model, *flags]
    try:
        _check_tensorflow()
        runpy.run_module(f"models.{model}.train", run_name="__main__")
    except KeyboardInterrupt:
        return 130
    except (UserError, OSError) as error:
        refusal = str(error)
    except SystemExit as ending:
        if not isinstance(ending.code, str):
            raise
        refusal = ending.code
    else:
        return 0
    write_text(Path(refusal_file), refusal)
    return REFUSED


def _check_tensorflow() -> None:
    version = None
    try:
        import tensorflow
        version = tensorflow.__version__
        found = f"it has {version}"
    except Exception as error:  # A mismatched protobuf or NumPy fails in many ways.
        found = f"importing it fails with {type(error).__name__}: {' '.join(str(error).split()[:20])}"
    if series(version) not in TENSORFLOWS:
        raise UserError(f"{sys.executable} lacks a working TensorFlow {' or '.join(TENSORFLOWS)} ({found}). Use a "
                        "Python that has one, or a launcher in run_scripts/, which sets one up.")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], sys.argv[3:]))
