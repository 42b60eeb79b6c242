"""The errors that a user can fix. A command prints them as one line, with no traceback."""


class UserError(Exception):
    """Bad input or a bad set-up. The message names the cause and the fix."""


class OptionError(UserError, ValueError):
    """A ValueError for an adapter option that is unknown, has a bad value, or cannot be used with the others.

    >>> try:
    ...     tf_ascend.config_proto(precison_mode="force_fp16")
    ... except tf_ascend.OptionError as error:
    ...     print("Did you mean precision_mode?" in str(error))
    True
    """


class VersionError(UserError):
    """A TensorFlow that we do not support."""


class RunError(UserError, RuntimeError):
    """A run that would abort the process on an NPU, or that did not do there what it was meant to."""
