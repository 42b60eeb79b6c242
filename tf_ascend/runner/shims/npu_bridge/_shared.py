"""What several of the vendor's modules need."""
import contextlib
import inspect
import json
import os
from typing import Any, Dict, Iterator, Mapping

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.options.entry import NPU_OPTIMIZER
from tf_ascend.options.table import OPTIONS
from tf_ascend.target.release import target_release

RELEASE = target_release()

_job: Dict[str, Any] = {}


def signature_of(names: str, **defaults: Any) -> inspect.Signature:
    """A signature without the options that the release lacks. A name marked * has the default in the table."""
    parameters = []
    for marked in names.split():
        name = marked.rstrip("*")
        if name not in OPTIONS or OPTIONS[name].exists_in(RELEASE):
            default = defaults.get(name, None if name == marked else OPTIONS[name].default_in(RELEASE))
            parameters.append(inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default))
    return inspect.Signature(parameters)


def arguments_for(callee: Any, args: Any, kwargs: Any) -> Dict[str, Any]:
    try:
        bound = callee.__signature__.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{callee.__name__}() of CANN {RELEASE.name}: {error}. If the job will run on another "
                        "release, set TF_ASCEND_CANN.") from None
    bound.apply_defaults()
    return dict(bound.arguments)


def add_entry(config: tf.ConfigProto, options: Mapping[str, Any]) -> None:
    """Appends an entry beside any that is there. Nothing checks its values before the first run."""
    parameters = config.graph_options.rewrite_options.custom_optimizers.add(name=NPU_OPTIMIZER).parameter_map
    for key, value in options.items():
        field = OPTIONS[key].field_in(RELEASE)
        setattr(parameters[key], field, tf.compat.as_bytes(value) if field == "s" else value)


def job_info(job_start_file: str = "") -> Dict[str, Any]:
    """The job's description, which is empty if there is none. The first answer stands, a failure too."""
    if "info" not in _job:
        try:
            with open(job_start_file, encoding="utf-8") as file:
                _job["info"] = json.load(file)
        except OSError:
            from_variables = {"local_checkpoint_dir": os.environ.get("LOCAL_CHECKPOINT_DIR")}
            _job["info"] = from_variables if os.environ.get("JOB_ID") else {}
    return _job["info"]


@contextlib.contextmanager
def marking(**attributes: tf.AttrValue) -> Iterator[None]:
    """Gives the ops that are made inside these attributes."""
    with tfcompat.attr_scope(attributes):
        yield


def device_only(tensor: tf.Tensor) -> tf.Tensor:
    """Marks the result of an op for which the vendor has no host kernel."""
    tfcompat.set_attr(tensor.op, "_device_only", tf.AttrValue(b=True))
    return tensor
