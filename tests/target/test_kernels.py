import json
from pathlib import Path

import pytest

from tf_ascend.target.chip import A2, A3, FIRST_910
from tf_ascend.target.kernels import AI_CORE, AI_CPU, kernels_of, op_types

SOURCE = Path(__file__).parents[3] / "shared/facts/chip_ops.json"


def test_the_chips_differ_in_their_kernels():
    assert kernels_of("Conv2D", FIRST_910).engine("float32") is None
    assert kernels_of("Conv2D", A2).engine("float32") == kernels_of("Conv2D", A3).engine("float32") == AI_CORE
    assert kernels_of("Sum", FIRST_910).engine("float64") == AI_CPU
    assert kernels_of("Sum", FIRST_910)[:2] == (("ReduceSumD", "ReduceSum"), ("gray", "black"))
    assert kernels_of("Reshape", A2) is None


@pytest.mark.skipif(not SOURCE.exists(), reason="needs the facts that the table was made from")
def test_the_table_agrees_with_its_source():
    ops = json.loads(SOURCE.read_text())["ops"]
    assert sorted(ops) == sorted(op_types())
    for op_type, row in ops.items():
        for chip, key in ((FIRST_910, "910"), (A2, "910B")):
            kernels, given = kernels_of(op_type, chip), row.get(key, {})
            assert len(kernels.core) == len(given.get("core", "").split())
            assert len(kernels.cpu) == len(row.get("cpu", "").split())
            assert kernels.lists[:1] == ((given["list"],) if given else ())
