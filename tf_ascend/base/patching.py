"""Adding to another library's functions and objects."""
import functools
from typing import Any, Callable


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Makes each call of the function `owner.name` go to `wrapper(original, ...)`. A second time changes nothing."""
    original = getattr(owner, name)
    wrappers = getattr(original, "_tf_ascend_wrappers", ())
    if wrapper in wrappers:
        return

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    vars(wrapped)["_tf_ascend_wrappers"] = (*wrappers, wrapper)
    setattr(owner, name, wrapped)


def attached(owner: Any, name: str, make: Callable[[], Any]) -> Any:
    """Returns the attribute `name` of `owner`, made on first use. It then lives as long as `owner`."""
    if not hasattr(owner, name):
        setattr(owner, name, make())
    return getattr(owner, name)
