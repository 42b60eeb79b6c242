import os
import random

import pytest

from tf_ascend.storage import walk


@pytest.fixture
def root(tmp_path):
    for name in ("root/b/2.txt", "root/a.txt", "root/猫/3.txt", "root-other/4.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    return tmp_path / "root"


def names(entries):
    return [entry.name for entry in entries]


def test_lists_in_order_and_does_not_enter_what_is_ignored(root):
    tree = walk(root, follow_outside=False)
    assert (names(tree.files), names(tree.folders)) == (["a.txt", "b/2.txt", "猫/3.txt"], ["b", "猫"])
    tree = walk(root, follow_outside=False, ignore=lambda entry: entry.name == "b")
    assert names(tree.files) == ["a.txt", "猫/3.txt"]


@pytest.mark.parametrize("target, kind", [("gone", "dead link"), ("../a.txt/x", "dead link"), ("link", "cycle"),
                                          (".", "cycle"), ("..", "cycle"), ("../..", "cycle")])
@pytest.mark.parametrize("follow_outside", [False, True])
def test_names_a_link_that_cannot_be_followed(root, target, kind, follow_outside):
    (root / "b/link").symlink_to(target)
    tree = walk(root, follow_outside=follow_outside)
    assert [(item.name, item.kind) for item in tree.skipped] == [("b/link", kind)]
    assert str(tree.skipped[0]).startswith(f"{root}/b/link is a link")
    assert len(tree.files) == 3


def test_a_link_out_of_the_root_is_followed_or_named(root):
    (root / "out").symlink_to("../root-other")
    assert [(item.name, item.kind) for item in walk(root, follow_outside=False).skipped] == [("out", "outside")]
    real = {entry.name: entry.real for entry in walk(root, follow_outside=True).files}
    assert real["out/4.txt"] == str(root.parent / "root-other/4.txt")


def test_names_a_pipe_and_raises_for_a_missing_root(root):
    os.mkfifo(root / "pipe")
    assert [item.kind for item in walk(root, follow_outside=True).skipped] == ["special"]
    with pytest.raises(FileNotFoundError):
        walk(root / "gone", follow_outside=True)


@pytest.mark.parametrize("seed", range(10))
def test_every_entry_is_listed_or_named_whatever_the_links(root, seed):
    rng = random.Random(seed)
    folders = [root, root / "b", root / "猫", root.parent / "root-other"]
    for number in range(5):
        (rng.choice(folders) / f"link{number}").symlink_to(rng.choice([*folders, root / "gone", root / "a.txt"]))
    tree = walk(root, follow_outside=bool(seed % 2))
    listed = [os.path.join(folder, name) for folder in (str(root), *(entry.path for entry in tree.folders))
              for name in os.listdir(folder)]
    assert sorted(listed) == sorted(item.path for group in tree for item in group)
    assert all(entry.real == os.path.realpath(entry.path) for entry in tree.files)
