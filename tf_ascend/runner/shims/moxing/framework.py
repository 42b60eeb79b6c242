"""`moxing.framework.file`, the longer name of `moxing.file`."""
import sys

from . import file

sys.modules[f"{__name__}.file"] = file
