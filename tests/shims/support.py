import pytest

import tf_ascend

# For a test that must pass on the stand-in, and on the real adapter where that is installed.
either_adapter = pytest.mark.parametrize("backend", [
    pytest.param("rehearsal", marks=pytest.mark.rehearsal_only), pytest.param("npu", marks=pytest.mark.npu)])


def severities(code):
    return [found["severity"] for found in tf_ascend.report()["findings"] if found["code"] == code]


def errors():
    return [found["code"] for found in tf_ascend.report()["findings"] if found["severity"] == "error"]


def last_entry(config):
    return config.graph_options.rewrite_options.custom_optimizers[-1].parameter_map
