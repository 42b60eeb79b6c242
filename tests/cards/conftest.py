import os

import pytest


@pytest.fixture(autouse=True)
def outside_any_job(monkeypatch):
    """A developer's shell on an Ascend server often has these set."""
    for name in list(os.environ):
        if name.startswith(("RANK_", "CM_", "LOCAL_RANK", "HOROVOD_", "DEVICE_ID", "ASCEND_DEVICE", "ASCEND_RT_")):
            monkeypatch.delenv(name)
