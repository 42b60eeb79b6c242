"""Files and folders on this machine and in OBS."""
from tf_ascend.base.files import walk
from tf_ascend.storage.transfer import copy

__all__ = ["copy", "walk"]
