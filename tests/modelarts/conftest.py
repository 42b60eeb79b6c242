import tempfile

import pytest

from tests.modelarts.processes import HURRIED
from tests.storage.conftest import bucket, folder_obs, minio, relay, short_pauses  # noqa: F401


@pytest.fixture(autouse=True)
def own_scratch(tmp_path_factory, monkeypatch):
    folder = str(tmp_path_factory.mktemp("scratch"))
    monkeypatch.setenv("TMPDIR", folder)
    monkeypatch.setattr(tempfile, "tempdir", folder)
    monkeypatch.delenv("TF_ASCEND_PYTHON", raising=False)


@pytest.fixture
def hurried(monkeypatch, short_pauses):  # noqa: F811
    for name, seconds in HURRIED.items():
        monkeypatch.setattr(f"tf_ascend.jobs.modelarts.{name}", seconds)
