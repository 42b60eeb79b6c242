"""LeNet on several ranks, through the launchers' command."""
import importlib.util
import json

import numpy as np
import pytest

from tests.support import cli

tf = pytest.importorskip("tensorflow.compat.v1")
pytestmark = pytest.mark.skipif(not importlib.util.find_spec("horovod"), reason="needs the extra `horovod`")


def train(folder, cards, *flags):
    """The weights that rank 0 saved, after checking that every rank ended with the same and saved nothing."""
    result = cli("train", "lenet", f"--cards={cards}", f"--output_path={folder}", *flags,
                 env={"TF_ASCEND_FLOAT16": "off"})  # Rounding would depend on the size of a rank's batch.
    assert result.returncode == 0 and "differ" not in result.stderr, result.stdout + result.stderr
    summaries = [json.loads((folder / str(rank) / "summary.json").read_text()) for rank in range(cards)]
    assert cards == 1 or len({summary["weights_sha256"] for summary in summaries}) == 1
    assert list(folder.glob("*/ckpt/checkpoint")) == [folder / "0" / "ckpt" / "checkpoint"]
    saved = tf.train.load_checkpoint(str(folder / "0" / "ckpt"))
    names = sorted(name for name in saved.get_variable_to_shape_map() if name.endswith(("kernel", "bias")))
    return np.concatenate([saved.get_tensor(name) for name in names], axis=None)


def test_two_and_eight_ranks_match_one_process_on_the_whole_batch(tmp_path):
    alone, *several = (
        train(tmp_path / str(cards), cards, f"--batch_size={64 // cards}", "--train_steps=10", "--dropout=0")
        for cards in (1, 2, 8))
    assert alone.size == 61706
    for weights in several:
        np.testing.assert_allclose(weights, alone, rtol=0, atol=1e-5, equal_nan=False)
