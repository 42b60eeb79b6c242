"""The drop-in RunConfig."""
import inspect
from typing import Any, Dict, Tuple

import tensorflow.compat.v1 as tf

from tf_ascend import tfcompat
from tf_ascend.runtime.config import build_config
from tf_ascend.target.installation import require_supported

if not hasattr(tf, "estimator"):
    require_supported(tfcompat.VERSION, "RunConfig")

_STOCK = inspect.signature(tf.estimator.RunConfig.__init__)


class RunConfig(tf.estimator.RunConfig):
    """A `tf.estimator.RunConfig`, with the same arguments and defaults, that also takes the adapter's options.

    It works in any Estimator, and `replace` takes options too. Only `tf_ascend.Estimator` acts on
    `iterations_per_loop`; a stock one warns and uses 1.

    >>> config = tf_ascend.RunConfig("model", save_checkpoints_steps=500, precision_mode="allow_mix_precision")
    >>> config.save_checkpoints_steps
    500

    Args:
        options: The adapter's options, as for `config_proto`.

    Raises:
        OptionError: An option is unknown, has a bad value or conflicts with another.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        stock, self._options = _split(kwargs)
        super().__init__(*args, **stock)
        tfcompat.set_session_config(self, build_config(self.session_config, self._options, may_loop=True))

    __init__.__signature__ = _STOCK.replace(  # type: ignore
        parameters=[*_STOCK.parameters.values(), inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)])

    def replace(self, **kwargs: Any) -> "RunConfig":
        """A copy with other arguments or options. The options also go onto a new `session_config`."""
        stock, options = _split(kwargs)
        copy = super().replace(**stock)
        if options or "session_config" in stock:
            copy._options.update(options)
            tfcompat.set_session_config(copy, build_config(copy.session_config, copy._options, may_loop=True))
            copy._options["extra_options"] = {
                **(self._options.get("extra_options") or {}), **(options.get("extra_options") or {})}
        return copy


def _split(kwargs: Dict[str, Any]) -> Tuple[Dict[str, Any], Dict[str, Any]]:
    stock = {name: value for name, value in kwargs.items() if name in _STOCK.parameters}
    return stock, {name: value for name, value in kwargs.items() if name not in stock}
