"""Wrapping a Keras optimizer so that it stays wrapped when Keras copies it, or saves and loads its model.

The optimizer gets a subclass with the name and config of its own class. A saved model lists the wrappers beside that
config, where Keras does not look, so the file loads without tf_ascend too.
"""
import functools
import json
from typing import Any, Dict

import tf_ascend
from tf_ascend import tfcompat
from tf_ascend.base.imports import after_import
from tf_ascend.base.patching import wrap

_KEY = "tf_ascend"
_WRAPPERS = ("DistributedOptimizer", "LossScaleOptimizer")


def extend(optimizer: Any, mixin: type, **settings: Any) -> Any:
    """Puts the methods of `mixin` in front of the optimizer's own, once, and returns the optimizer.

    `settings` become attributes of the class, since that is all that `model_to_estimator` copies beside the config.
    The mixin's `_wrappers()` gives the public wrapper's name and arguments, to be saved.
    """
    kind = type(optimizer)
    bases = (kind,) if isinstance(optimizer, mixin) else (mixin, kind)
    optimizer.__class__ = type(kind)(kind.__name__, bases, {"__module__": kind.__module__, **settings})  # type: ignore
    _patch_loaded()
    return optimizer


@functools.lru_cache(maxsize=None)
def watch_files() -> None:
    """From now on, a model is saved and loaded with its optimizer's wrappers. No other model is affected."""
    _patch_loaded()
    for module in tfcompat.KERAS_MODULES:
        after_import(module, _patch_loaded)


def _patch_loaded() -> None:
    for place in tfcompat.in_keras("model_metadata", "saving.saving_utils", "saving.legacy.saving_utils"):
        wrap(*place, _model_metadata)
    for place in tfcompat.in_keras("_serialize_model", "engine.saving"):
        wrap(*place, _serialize_model)
    for place in tfcompat.in_keras("deserialize", "optimizers"):
        wrap(*place, _deserialize)


def _wrappers_of(model: Any) -> Dict[str, Any]:
    optimizer = getattr(model, "optimizer", None)
    return {name: arguments for kind in reversed(type(optimizer).__mro__) if "_wrappers" in vars(kind)
            for name, arguments in vars(kind)["_wrappers"](optimizer).items()}


def _model_metadata(stock: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
    metadata = stock(model, *args, **kwargs)
    wrappers = "optimizer_config" in metadata.get("training_config", ()) and _wrappers_of(model)
    if wrappers:
        metadata["training_config"]["optimizer_config"][_KEY] = wrappers
    return metadata


def _serialize_model(stock: Any, model: Any, file: Any, *args: Any, **kwargs: Any) -> None:
    stock(model, file, *args, **kwargs)
    wrappers = "training_config" in file and _wrappers_of(model)
    if wrappers:
        training = json.loads(file["training_config"])
        training["optimizer_config"][_KEY] = wrappers
        file["training_config"] = json.dumps(training).encode()


def _deserialize(stock: Any, config: Any, *args: Any, **kwargs: Any) -> Any:
    if _KEY not in config:
        return stock(config, *args, **kwargs)
    optimizer = stock({key: value for key, value in config.items() if key != _KEY}, *args, **kwargs)
    for name, arguments in config[_KEY].items():
        if name in _WRAPPERS:
            optimizer = getattr(tf_ascend, name)(optimizer, **arguments)
    return optimizer
