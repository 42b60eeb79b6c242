"""The errors that a user can fix. A command prints them as one line, with no traceback."""


class UserError(Exception):
    """Bad input or a bad set-up. The message names the cause and the fix."""


class OptionError(UserError, ValueError):
    """An adapter option that is unknown, has a bad value, or cannot be used with the others."""


class VersionError(UserError):
    """A TensorFlow that we do not support."""


class RunError(UserError, RuntimeError):
    """A run that would abort the process on an NPU, or that did not do there what it was meant to."""
