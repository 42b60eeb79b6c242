import importlib
import os
import sys

import pytest


@pytest.fixture
def serve(monkeypatch, tmp_path, graph, fresh_report):
    """Does in this process what `run` does before a script starts, and returns `npu_init`. All is undone after."""
    import tensorflow.compat.v1 as tf

    from tf_ascend.runner import adopt, imports

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(tf.estimator.Estimator, "__init__", tf.estimator.Estimator.__init__)

    def start(as_is=True, cann="5.0.3", module="npu_bridge.npu_init", JOB_ID="1", **variables):
        for name, value in {"TF_ASCEND_CANN": cann, "JOB_ID": JOB_ID, **variables}.items():
            monkeypatch.setitem(os.environ, name, value)
        imports.serve_shims()
        adopt.adopt_sessions({}, as_is)
        return importlib.import_module(module)

    yield start
    served = ("npu_bridge", "npu_device", "hccl", "moxing")
    for name in [name for name in sys.modules if name.partition(".")[0] in served]:
        del sys.modules[name]
