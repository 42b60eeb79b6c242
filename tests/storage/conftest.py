import contextlib
import shutil

import pytest

from tests.storage import servers


@pytest.fixture(scope="session")
def minio():
    pytest.importorskip("obs", reason="needs esdk-obs-python")
    if not shutil.which("minio"):
        pytest.skip("needs `minio` on PATH (conda-forge: minio-server)")
    with servers.running_minio() as port:
        yield port


@pytest.fixture
def bucket(minio, monkeypatch):
    monkeypatch.delenv("OBS_SECURITY_TOKEN", raising=False)
    for name, value in servers.settings(minio).items():
        monkeypatch.setenv(name, value)
    return servers.Bucket(minio)


@pytest.fixture
def folder_obs(tmp_path_factory, monkeypatch):
    """A folder in place of OBS. Returns the folder of obs://bucket."""
    root = tmp_path_factory.mktemp("obs") / "对象 存储"
    (root / "bucket").mkdir(parents=True)
    monkeypatch.setenv("OBS_ENDPOINT", f"file://{root}")
    return root / "bucket"


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr("tf_ascend.storage.retry._FIRST_PAUSE_SECONDS", 0.001)


@pytest.fixture
def relay(minio, bucket, monkeypatch):
    with contextlib.closing(servers.Relay(minio)) as relay:
        monkeypatch.setenv("OBS_ENDPOINT", f"http://127.0.0.1:{relay.port}")
        yield relay
