"""Whatever the graph, a session of ours gives the values of stock TensorFlow, and runs each stateful op as often."""
import os

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import tf_ascend
from tests.runtime.random_graphs import Program

FIRST, LAST = map(int, os.environ.get("SEEDS", "0-16").split("-"))


@pytest.mark.parametrize("seed", range(FIRST, LAST))
def test_a_random_program_gives_the_values_of_stock_tensorflow(backend, seed):
    draws = backend != "npu"  # The chip has draws of its own.
    try:
        with tf.Graph().as_default(), tf.Session() as sess:
            expected, expected_calls = Program(seed, draws).run(sess)
    except (TypeError, tf.errors.InvalidArgumentError) as error:  # About one in a hundred, in nested gradients.
        pytest.skip(f"stock TensorFlow fails on this program: {str(error)[:80]}")
    with tf_ascend.Session(mix_compile_mode=seed % 8 == 7) as sess:
        values, calls = Program(seed, draws).run(sess)
    assert calls == expected_calls and len(values) == len(expected)
    for value, wanted in zip(values, expected):
        np.testing.assert_allclose(value, wanted, rtol=1e-4, atol=1e-5)
    assert [found for found in tf_ascend.report()["findings"] if found["severity"] == "error"] == []
