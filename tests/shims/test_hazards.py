"""Scripts with known hazards, run in this process as `run` would."""
import glob
import os
import runpy
import sys
from pathlib import Path

import pytest
import tensorflow.compat.v1 as tf

import tf_ascend
from tf_ascend.base.errors import RunError
from tf_ascend.runner.obs_paths import watch_for_obs_paths

pytestmark = pytest.mark.rehearsal_only
CASES = Path(__file__).parents[3] / "shared/cases/hazards"
needs_cases = pytest.mark.skipif(not (CASES.exists() and tf.__version__ < "2"), reason="needs the scripts, and 1.15")


def findings():
    return tf_ascend.report()["findings"]


@needs_cases
@pytest.mark.parametrize("name, line, code", [
    ("float64", 5, "unsupported-dtype"), ("masked_rows", 7, "value-dependent-shape"),
    ("decoder_length", 9, "v1-control-flow"), ("byte_sum", 7, "uint8-saturates"),
    ("big_table", 5, "variable-pool-full"), ("ragged_batches", 4, "ragged-batches"),
    ("static_shape_mend", 9, "device-input-unusable")])
def test_a_script_gets_one_warning(serve, monkeypatch, name, line, code):
    serve(as_is=False)
    monkeypatch.setattr(sys, "argv", [name, "1"])
    runpy.run_path(str(CASES / f"{name}.py"))
    (warning,) = (finding for finding in findings() if finding["severity"] != "note")
    assert (warning["code"], warning["where"]) == (code, f"{CASES / name}.py:{line}")
    assert "drop_remainder" not in warning["mend"]


@needs_cases
def test_a_profiler_with_bad_json_stops_the_rehearsal(serve):
    serve()
    with pytest.raises(RunError, match="bad-option-value"):
        runpy.run_path(str(CASES / "profiler_quotes.py"))


def test_hccl_answers_only_while_a_session_keeps_it_started(serve):
    npu = serve()
    with pytest.raises(ValueError, match=r"get rank id error.\n.*hccl-not-initialised"):
        npu.get_rank_id()
    sess, _ = npu.init_resource()
    assert (npu.get_rank_id(), npu.get_rank_size()) == (0, 1)
    sess.close()
    with pytest.raises(ValueError, match="get rank size error"):
        npu.get_rank_size()


def test_walking_an_obs_address_is_reported(fresh_report, monkeypatch, tmp_path):
    for module, name in ((os, "walk"), (glob, "iglob")):
        monkeypatch.setattr(module, name, getattr(module, name))
    watch_for_obs_paths()
    assert list(os.walk(tmp_path)) == [(str(tmp_path), [], [])] and not findings()
    assert not list(os.walk("obs://bucket/data"))
    assert not glob.glob("s3://bucket/*.jpg")
    assert [finding["code"] for finding in findings()] == ["obs-as-file"] * 2
