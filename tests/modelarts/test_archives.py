import io
import os
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.storage.trees import read_tree, write_tree
from tf_ascend import modelarts
from tf_ascend.base.errors import UserError

FILES = {"train/猫/1.jpg": b"one" * 400, "train/花朵 2/2.jpg": b"two"}


def tar(files, mode="w", **settings):
    """A value is a file's bytes, or a pair of a member type and a link's target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, **settings) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
            else:
                member.type, member.linkname = content
                archive.addfile(member)
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def zipped_by_chinese_windows(files):
    """Names in GBK, with backslashes and no mark of their encoding. zipfile will not write those."""
    raw = [name.replace("/", "\\").encode("gbk") for name in files]
    stand_ins = [chr(ord("A") + number) * len(name) for number, name in enumerate(raw)]
    data = zipped(dict(zip(stand_ins, files.values())))
    for stand_in, name in zip(stand_ins, raw):
        data = data.replace(stand_in.encode(), name)
    return data


@pytest.fixture
def unpacked(tmp_path):
    def unpack(inputs, part=""):
        write_tree(tmp_path / "in", inputs)
        with modelarts.job([f"--data_url={tmp_path}/in/{part}", f"--train_url={tmp_path}/out"]) as job:
            assert read_tree(tmp_path / "in") == inputs
            seen = read_tree(Path(job.data_path))
        for name in [part] if part else inputs:  # Archives too, for a script that opens them itself.
            assert seen.pop(name) == inputs[name]
        return seen

    return unpack


@pytest.mark.parametrize("name, make", [
    ("d.tar", tar), ("D.TAR.GZ", lambda files: tar(files, "w:gz")), ("数据 1.tar.xz", lambda files: tar(files, "w:xz")),
    ("d.ZIP", zipped), ("gbk.zip", zipped_by_chinese_windows),
])
def test_an_archive_is_unpacked_whether_it_or_its_folder_is_named(unpacked, name, make):
    inputs = {name: make(FILES)}
    assert unpacked(inputs) == unpacked(inputs, name) == FILES


def test_archives_of_different_folders_are_merged(unpacked):
    inputs = {"a.tar": tar({"./images/train/a": b"a"}), "b.zip": zipped({"images/val/b": b"b"}), "images/c": b"c",
              "x.csv.zip": zipped({"x.csv": b"x"}), "y.zip": zipped({"y.csv": b"y"}), "._b.zip": b"litter"}
    assert unpacked(inputs) == {"images/train/a": b"a", "images/val/b": b"b", "x.csv": b"x", "y.csv": b"y"}


@pytest.mark.parametrize("one, other", [("cat/1.jpg", "cat/2.jpg"), ("cat/1.jpg", "cat/1.jpg"), ("1.jpg", "2.jpg")])
def test_archives_that_would_mix_get_a_folder_each(unpacked, one, other):
    inputs = {"train.zip": zipped({one: b"t"}), "val.tar.gz": tar({other: b"v"}, "w:gz")}
    assert unpacked(inputs) == {f"train/{one}": b"t", f"val/{other}": b"v"}


def test_a_file_beside_an_archive_wins_over_the_one_in_it(unpacked, capsys):
    inputs = {"d.tar": tar({"meta/labels.csv": b"old", "meta/a": b"a"}), "meta/labels.csv": b"corrected"}
    assert unpacked(inputs) == {"meta/a": b"a"}
    assert "in their place, such as meta/labels.csv" in capsys.readouterr().err


def test_weights_are_not_unpacked(unpacked):
    inputs = {"resnet.pth.tar": tar({"pickle": b"p"}), "checkpoint.tar": b"\x80\x02}", "new.tar": zipped({"a": b"a"})}
    assert unpacked(inputs) == unpacked(inputs, "resnet.pth.tar") == {}


def test_an_archive_in_obs_is_unpacked(bucket, tmp_path):
    archive = tar(FILES, "w:gz")
    bucket.put({"sets/d.tgz": archive})
    for _ in range(2):
        with modelarts.job([f"--data_url={bucket.url}/sets/d.tgz", f"--train_url={tmp_path}"]) as job:
            assert read_tree(Path(job.data_path)) == {**FILES, "d.tgz": archive}


def test_links_that_stay_inside_are_kept(unpacked):
    members = {"a": b"a", "d/soft": (tarfile.SYMTYPE, "../a"), "hard": (tarfile.LNKTYPE, "a")}
    assert unpacked({"d.tar": tar(members)}) == dict.fromkeys(members, b"a")


@pytest.mark.parametrize("name, make", [
    ("d.zip", lambda out: zipped({"../evil": b"x"})),
    ("d.zip", lambda out: zipped({"..\\evil": b"x"})),
    ("d.tar", lambda out: tar({"a/../../evil": b"x"})),
    ("d.tar", lambda out: tar({f"{out}/evil": b"x"})),
    ("d.tar", lambda out: tar({"link": (tarfile.SYMTYPE, out)})),
    ("d.tar", lambda out: tar({"link": (tarfile.SYMTYPE, out), "link/evil": b"x"})),
    ("d.tar", lambda out: tar({"up": (tarfile.SYMTYPE, "here/.."), "here": (tarfile.SYMTYPE, ".")})),
    ("d.tar", lambda out: tar({"hard": (tarfile.LNKTYPE, "../turn.lock")})),
    ("d.tar", lambda out: tar({"pipe": (tarfile.FIFOTYPE, "")})),
])
def test_no_member_leaves_the_target(unpacked, tmp_path, name, make):
    with pytest.raises(UserError, match=name):
        unpacked({name: make(str(tmp_path / "out"))})
    assert os.listdir(tmp_path / "out") == []
    assert not list(Path(os.environ["TMPDIR"]).rglob("evil"))


@pytest.mark.parametrize("name, data", [
    ("d.tar", tar(FILES)[:2048]), ("d.tar", tar(FILES)[:2100]), ("d.tar", tar(FILES)[:700]), ("d.tar", b""),
    ("d.tgz", tar(FILES, "w:gz")[:-4]), ("d.zip", zipped(FILES)[:-30]),
    ("d.zip", zipped(FILES).replace(b"oneone", b"twotwo")),
], ids=list("1234567"))
def test_a_damaged_archive_is_an_error_and_not_less_data(unpacked, name, data):
    with pytest.raises(UserError, match=f"cannot unpack {name}"):
        unpacked({name: data})


def test_archives_that_would_overwrite_each_other_are_refused(unpacked):
    with pytest.raises(UserError, match="a.zip holds a, and a.tar has another"):
        unpacked({"a.tar": tar({"a": b"1"}), "a.zip": zipped({"a": b"2"})})
