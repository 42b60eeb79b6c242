from tests.rehearsal.conftest import _isolated, backend  # noqa: F401
