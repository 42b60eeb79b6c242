"""`horovod.tensorflow.keras`, which is `horovod.keras`: that serves either Keras."""
from ..keras import *  # noqa: F403
