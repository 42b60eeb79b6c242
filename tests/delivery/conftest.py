from tests.storage.conftest import bucket, minio, short_pauses  # noqa: F401
