import sys

import mock
import pytest

from tests.training.helpers import ADAPTER, tf


@pytest.fixture(autouse=True)
def _isolated(graph, fresh_report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # The adapter writes a file where it runs.
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.summary.FileWriterCache.clear()


@pytest.fixture(params=["rehearsal", "plain", pytest.param("npu", marks=pytest.mark.npu)])
def backend(request, monkeypatch, _backend):
    monkeypatch.setenv("TF_ASCEND_BACKEND", request.param)
    return request.param


@pytest.fixture
def mock_bridge(monkeypatch, _backend):
    """The npu back end over an adapter that imports, but never attaches itself to TensorFlow."""
    package = mock.MagicMock()
    bridge, prefix = (package, "npu_bridge") if ADAPTER == "npu_bridge" else (package.compat.v1, "npu_device.compat.v1")
    package.gen_npu_ops = bridge.helper.helper.get_gen_ops()
    monkeypatch.setitem(sys.modules, ADAPTER, package)
    for name in ("", ".estimator.npu_ops", ".estimator.npu_unary_ops", ".helper.helper"):
        module = bridge
        for part in name.split(".")[1:]:
            module = getattr(module, part)
        monkeypatch.setitem(sys.modules, prefix + name, module)
    monkeypatch.setenv("TF_ASCEND_BACKEND", "npu")
    return bridge
