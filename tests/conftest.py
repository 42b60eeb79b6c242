"""Tests rehearse, whatever the machine has. Those marked `npu` use the real adapter, and run only where it is."""
import os

import pytest

from tf_ascend.target.installation import ADAPTERS, adapter_installed

HAS_ADAPTER = any(map(adapter_installed, ADAPTERS))


def pytest_runtest_setup(item):
    if item.get_closest_marker("npu") and not HAS_ADAPTER:
        pytest.skip("needs the real npu_bridge")
    if item.get_closest_marker("rehearsal_only") and HAS_ADAPTER:
        pytest.skip("needs the stand-in, which the real npu_bridge displaces")


@pytest.fixture(autouse=True)
def _backend(request, monkeypatch):
    for name in [name for name in os.environ if name.startswith("TF_ASCEND_") and name != "TF_ASCEND_PYTHON"]:
        monkeypatch.delenv(name)
    if HAS_ADAPTER:
        monkeypatch.setenv("TF_ASCEND_BACKEND", "npu" if request.node.get_closest_marker("npu") else "rehearsal")


@pytest.fixture
def graph():
    """A fresh default graph, built as TensorFlow 1.15 builds it, whatever an earlier test has switched."""
    tf = pytest.importorskip("tensorflow.compat.v1")
    tf.disable_v2_behavior()
    with tf.Graph().as_default() as graph:
        yield graph


@pytest.fixture
def fresh_report():
    """Makes `report()` start from nothing, as in a new process."""
    from tf_ascend.runtime.process import PROCESS

    PROCESS.reset()
    yield
    PROCESS.reset()
