import os
import shutil

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from datasets.files import BadInput
from models.common import checkpoints, saving


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run" / "0" / "ckpt"


@pytest.fixture
def draft(graph, folder):
    """Drafts a checkpoint of some step, and returns the writer."""
    step, weight = tf.train.create_global_step(), tf.Variable(1.0)
    saver, writer = tf.train.Saver(max_to_keep=None), saving.Writer(folder, {"model": "Toy", "units": 8})

    def draft(number, value=1.0):
        step.load(number)
        weight.load(value)
        writer.draft(session, saver, number)
        return writer

    with saving.claimed(folder), tf.Session() as session:
        yield draft


def stems(folder):
    return sorted(path.stem for path in folder.glob("*.index"))


def copy_checkpoint(folder, old, new):
    for path in list(folder.glob(f"{old}.*")):
        shutil.copy(path, folder / (new + path.suffix))


@pytest.mark.parametrize("name", ["run[1]", os.fsdecode("结果".encode("gbk"))], ids=["wildcard", "gbk"])
def test_a_path_that_tensorflow_cannot_open_is_refused(tmp_path, name):
    checkpoints.check_path(tmp_path / "结果 1")
    with pytest.raises(BadInput, match="Choose another path"):
        checkpoints.check_path(tmp_path / name)


def test_a_kill_during_a_save_costs_nothing(draft, folder):
    draft(1).accept()
    draft(2)
    assert checkpoints.newest(folder).step == 1
    draft(3).accept()
    assert stems(folder) == ["model.ckpt-1", "model.ckpt-3"]


def test_weights_that_are_not_finite_are_never_listed(draft, folder):
    assert draft(1).accept()
    assert not draft(2, np.inf).accept()
    assert tf.train.latest_checkpoint(str(folder)).endswith("-1")


def test_three_are_kept_and_a_damaged_last_one_is_passed_over(draft, folder):
    for step in (1, 2, 10, 11):
        draft(step).accept()
    assert stems(folder) == ["model.ckpt-10", "model.ckpt-11", "model.ckpt-2"]
    next(folder.glob("model.ckpt-11.data*")).write_bytes(b"cut")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert checkpoints.newest(folder).step == checkpoints.named(folder).step == 10
    assert {path: path.read_bytes() for path in folder.iterdir()} == before  # Its copy may still be under way.
    for path in folder.glob("*.index"):
        path.unlink()
    with pytest.raises(BadInput, match="missing or damaged"):
        checkpoints.newest(folder)


def test_the_users_own_checkpoints_are_neither_deleted_nor_replaced(draft, folder):
    draft(1).accept()
    mine = ["model.ckpt-0", "model.ckpt-1.bak", "model.ckpt-5", "model.ckpt-best"]
    copy_checkpoint(folder, "model.ckpt-1", "model.ckpt-best")
    for name in mine[:3]:
        copy_checkpoint(folder, "model.ckpt-best", name)
    for step in range(2, 10):
        draft(step).accept()
        assert checkpoints.newest(folder).step == step
    assert stems(folder) == sorted([*mine, "model.ckpt-7", "model.ckpt-8", "model.ckpt-9"])
    assert [checkpoints.named(folder / name).step for name in mine] == [1] * 4


@pytest.mark.parametrize("content", [None, b"", b"\xff\xfe junk", b'model_checkpoint_path: "model.ckpt-99"'])
def test_without_a_sound_list_the_checkpoints_are_found_and_kept(draft, folder, content):
    for step in (9, 10):
        draft(step).accept()
    (folder / "checkpoint").unlink()
    if content is not None:
        (folder / "checkpoint").write_bytes(content)
    assert checkpoints.newest(folder).step == 10
    draft(11).accept()
    assert stems(folder) == ["model.ckpt-10", "model.ckpt-11", "model.ckpt-9"]


def test_any_card_finds_the_run_but_none_picks_between_two(draft, folder):
    output = folder.parent.parent
    assert checkpoints.folder_in(output, "3") == output / "3/ckpt"
    draft(1).accept()
    assert checkpoints.folder_in(output, "3") == folder
    with pytest.raises(BadInput, match="another run is at work"), saving.claimed(folder):
        pass
    shutil.copytree(folder, output / "3/ckpt")
    assert [checkpoints.folder_in(output, card).parent.name for card in "03"] == ["0", "3"]
    for find in (lambda: checkpoints.folder_in(output, "5"), lambda: checkpoints.named(output)):
        with pytest.raises(BadInput, match="hold different runs"):
            find()


def test_a_moved_checkpoint_is_found_by_any_of_its_names(draft, tmp_path):
    draft(7).accept()
    moved = tmp_path / "模型 copy"
    shutil.move(str(tmp_path / "run"), str(moved))
    for name in ("", "0", "0/ckpt", "0/ckpt/model.ckpt-7", "0/ckpt/model.ckpt-7.index"):
        assert checkpoints.named(moved / name).prefix == moved / "0/ckpt/model.ckpt-7"
    with pytest.raises(BadInput, match="no usable checkpoint"):
        checkpoints.named(moved / "absent")
    with pytest.raises(BadInput, match="has units 8, but this run has 9"):
        checkpoints.named(moved).check_fits({"model": "Toy", "units": 9})
