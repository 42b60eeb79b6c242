"""The example of every public name runs, as docs/api.md says."""
import doctest
import importlib
import os

import numpy as np
import pytest

import tf_ascend
from docs.generators.api import NAMES, find


def test_the_reference_has_every_public_name():
    pytest.importorskip("tensorflow")
    members = [f"{module}.{name}" for module in tf_ascend._MODULES
               for name in importlib.import_module(f"tf_ascend.{module}").__all__]
    assert sorted(NAMES) == sorted([*tf_ascend._HOMES, *members])


@pytest.mark.parametrize("name", NAMES)
def test_the_example_runs(name, request, fresh_report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"os": os, "np": np, "tf_ascend": tf_ascend}
    if name.startswith("torch."):
        pytest.importorskip("torch")
    else:
        request.getfixturevalue("graph")
        names["tf"] = importlib.import_module("tensorflow.compat.v1")
    example = doctest.DocTestParser().get_doctest(find(name).__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
