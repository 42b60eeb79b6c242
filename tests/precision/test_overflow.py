import numpy as np
import pytest

from tests.precision.dumps import VALUES, answer, command, op, write


@pytest.fixture
def dump(tmp_path):
    return write(
        tmp_path / "a.h5", op("x", VALUES), op("product", VALUES * 1e5, "x", type="MatMul"),
        op("exp", VALUES * 1e6, "product", type="Exp"), op("sum", 1e8, "exp", type="Sum"),
        op("tiny", 1e-8, kind="constant"), op("add", VALUES, "exp", "tiny", type="AddV2"),
        op("norm", VALUES, "x", type="FusedBatchNormV3", scalars={"epsilon": 1e-9}),
        op("gradient", VALUES * 1e-9, "x", type="Conv2DBackpropInput", backward=True))


@pytest.mark.parametrize("mode, saturated, epsilons, flushed", [
    ("must_keep_origin_dtype", [], [], 0),
    ("force_fp32", [], [], 0),
    ("allow_fp32_to_fp16", ["product:0"], [], 1),
    ("allow_mix_precision", ["product:0", "exp:0", "sum:0"], ["add"], 1),
    ("force_fp16", ["product:0", "exp:0", "sum:0"], ["add", "norm"], 1),
])
def test_each_mode_has_its_own_reach(dump, mode, saturated, epsilons, flushed):
    result = answer("overflow", dump, f"--precision_mode={mode}")
    assert [found["tensor"] for found in result["saturated"]] == saturated
    assert [found["op"] for found in result["epsilons"]] == epsilons
    assert (len(result["flushed"]), result["status"]) == (flushed, int(bool(saturated)))


@pytest.mark.parametrize("size", [1e-9, 1e-4, 1, 1e6])
def test_the_recommended_scale_lets_fp16_hold_the_gradients(tmp_path, size):
    def estimate(gradient):
        path = write(tmp_path / "a.h5", op("x", VALUES), op("g", gradient, "x", type="MatMul", backward=True))
        return answer("overflow", path)

    scaled = VALUES * size * estimate(VALUES * size)["loss_scale"]
    assert np.allclose(scaled.astype(np.float16), scaled, rtol=1e-3, atol=0)
    assert estimate(scaled)["findings"] == []


def test_it_lists_the_tensors_and_says_that_it_estimates(dump):
    out = command("overflow", dump)[1]
    for words in ("product:0: 128 of 128 saturate", "gradient:0: 128 of 128", "loss scale: 16777216", "an estimate"):
        assert words in out


def test_the_chip_chooses_the_table_and_the_default_mode(dump, monkeypatch):
    monkeypatch.setenv("TF_ASCEND_CHIP", "A2")
    result = answer("overflow", dump)
    assert (result["precision_mode"], result["fp16_tensors"]) == ("must_keep_origin_dtype", 0)
