"""Copying through MoXing, which is mocked here, and our shim for it, on MinIO and on a folder."""
import os
import shutil
import sys
import types

import pytest

from tests import support
from tests.storage.trees import read_tree, write_tree
from tf_ascend import storage
from tf_ascend.base.errors import UserError
from tf_ascend.runner.shims import moxing as mox

FILES = {"a.txt": b"alpha", "sub/deep/b.txt": b"beta"}


class MockFile:
    """The part of `moxing.file` that we call, with the documented signatures, over a local folder."""

    def __init__(self, root):
        self.root = root

    def _path(self, url):
        return self.root / url.partition("://")[2] if "://" in url else self.root / url

    def exists(self, url):
        return self._path(url).exists()

    def is_directory(self, url):
        return self._path(url).is_dir()

    def list_directory(self, url, recursive=False, remove_sep=True, skip_file=False, skip_dir=False):
        return [str(path.relative_to(self._path(url))) for path in self._path(url).glob("**/*" if recursive else "*")]

    def stat(self, url):
        found = self._path(url).stat()
        return types.SimpleNamespace(
            length=found.st_size, mtime_nsec=found.st_mtime_ns, is_directory=self.is_directory(url))

    def remove(self, url, recursive=False):
        self._path(url).unlink()

    def copy(self, src_url, dst_url, client_id=0):
        self._path(dst_url).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self._path(src_url), self._path(dst_url))


@pytest.fixture
def platform(tmp_path, monkeypatch):
    module = types.ModuleType("moxing")
    module.file = MockFile(tmp_path / "obs")
    monkeypatch.setitem(sys.modules, "moxing", module)
    monkeypatch.delenv("OBS_ENDPOINT", raising=False)
    return module.file


def test_moxing_is_used_where_it_imports(platform, tmp_path):
    storage.copy(write_tree(tmp_path / "src", FILES), "obs://bucket/d")
    assert read_tree(platform.root / "bucket/d") == FILES
    os.utime(platform.root / "bucket/d/a.txt", (2**32, 2**32))  # A younger object need not be the same.
    storage.copy(write_tree(tmp_path / "other", {"a.txt": b"OTHER"}), "obs://bucket/d")
    assert (platform.root / "bucket/d/a.txt").read_bytes() == b"OTHER"
    assert storage.copy("obs://bucket/d/", tmp_path / "dst") == (2, 9, 0)
    write_tree(platform.root / "bucket/d", {"a.txt": b"ALPHA"})
    assert storage.copy("obs://bucket/d/", tmp_path / "dst") == (1, 5, 1)
    assert read_tree(tmp_path / "dst") == {**FILES, "a.txt": b"ALPHA"}


def test_moxing_replaces_no_object_with_a_file_that_changed(platform, tmp_path, short_pauses):
    path, copy = write_tree(tmp_path, {"big": bytes(17 * 2**20)}) / "big", platform.copy

    def copy_while_it_grows(src_url, dst_url, client_id=0):
        copy(src_url, dst_url)
        os.truncate(path, path.stat().st_size + 1)

    write_tree(platform.root, {"bucket/big": b"whole"})
    platform.copy = copy_while_it_grows
    with pytest.raises(UserError, match="changed while"):
        storage.copy(path, "obs://bucket/big")
    assert read_tree(platform.root) == {"bucket/big": b"whole"}
    platform.copy = copy
    storage.copy(path, "obs://bucket/big")
    assert read_tree(platform.root) == {"bucket/big": path.read_bytes()}


def test_what_moxing_passes_over_is_an_error(platform, tmp_path, short_pauses):
    with pytest.raises(UserError, match="no file or folder"):
        storage.copy("obs://bucket/nothing/", tmp_path / "dst")
    write_tree(platform.root, {"bucket/a": b"whole"})
    platform.copy = lambda src_url, dst_url, client_id=0: write_tree(tmp_path, {dst_url: b"wh"})
    with pytest.raises(UserError, match="2 bytes came instead of 5"):
        storage.copy("obs://bucket/", tmp_path / "dst")
    assert read_tree(tmp_path / "dst") == {}


@pytest.mark.parametrize("module", [types.ModuleType("moxing"), mox], ids=["unrelated package", "shim"])
def test_another_moxing_is_not_taken_for_the_real_one(bucket, tmp_path, monkeypatch, module):
    monkeypatch.setitem(sys.modules, "moxing", module)
    storage.copy(write_tree(tmp_path, FILES), bucket.url)
    assert bucket.contents() == FILES


@pytest.fixture(params=["obs", "folder", "local"])
def root(request, tmp_path):
    url = str(tmp_path / "d")
    if request.param == "obs":
        url = f"{request.getfixturevalue('bucket').url}/d"
    elif request.param == "folder":
        url = f"obs://{request.getfixturevalue('folder_obs').name}/d"
    mox.file.copy_parallel(src_url=str(write_tree(tmp_path / "src", FILES)), dst_url=url)
    return url


def test_the_shim_looks_around(root):
    assert mox.file.list_directory(root) == ["a.txt", "sub"]
    assert mox.file.list_directory(root, recursive=True) == ["a.txt", "sub", "sub/deep", "sub/deep/b.txt"]
    assert [(entry.name, entry.is_dir()) for entry in mox.file.scan_dir(root)] == [("a.txt", False), ("sub", True)]
    assert list(mox.file.walk(f"{root}/sub")) == [(f"{root}/sub", ["deep"], []), (f"{root}/sub/deep", [], ["b.txt"])]
    assert mox.file.glob(f"{root}/*/d*/*.txt") == [f"{root}/sub/deep/b.txt"]
    assert [mox.file.exists(f"{root}/{name}") for name in ("a.txt", "sub", "su")] == [True, True, False]
    assert (mox.file.get_size(root), mox.file.get_size(root, recursive=True)) == (0, 9)
    assert mox.file.stat(f"{root}/a.txt").length == 5
    with pytest.raises(mox.file.MoxFileNotExistsException):
        mox.file.stat(f"{root}/nothing")


def test_the_shim_reads_and_writes(root):
    mox.file.write(f"{root}/log", "one\n")
    mox.file.append(f"{root}/log", b"two\n", binary=True)
    mox.file.File(f"{root}/log", "a").write("three\n")
    assert list(mox.file.File(f"{root}/log")) == ["one\n", "two\n", "three\n"]
    mox.file.make_dirs(f"{root}/new/folder")
    assert mox.file.is_directory(f"{root}/new/folder")
    mox.file.rename(f"{root}/sub", f"{root}/moved")
    assert mox.file.read(f"{root}/moved/deep/b.txt", binary=True) == b"beta"
    mox.file.copy_parallel(root, f"{root}/new", file_list=["a.txt"])
    assert mox.file.list_directory(f"{root}/new") == ["a.txt", "folder"]
    mox.file.remove(f"{root}/moved")
    mox.file.remove(f"{root}/new", recursive=True)
    mox.file.remove(f"{root}/log")
    assert mox.file.list_directory(root) == ["a.txt", "moved"]


def test_the_shim_uploads_on_flush(root):
    with mox.file.File(f"{root}/log", "w") as log:
        for number, whole in enumerate(["0\n", "0\n1\n"]):
            print(number, file=log, flush=True)
            assert mox.file.read(f"{root}/log") == whole
    mox.file.append_remote(f"{root}/a.txt", f"{root}/log")
    assert mox.file.File(f"{root}/log", "br").read() == b"0\n1\nalpha"


def test_the_shim_fails_where_moxing_would_and_says_what_it_lacks(root, tmp_path):
    with pytest.raises(mox.file.MoxFileRespException, match="copy_parallel"):
        mox.file.copy(root, str(tmp_path / "dst"))
    with pytest.raises(AttributeError, match="shim"):
        mox.file.no_such_function(root)


def test_run_serves_the_shim_to_an_unedited_script(folder_obs, tmp_path):
    write_tree(folder_obs, {"MNIST/digits": b"123"})
    write_tree(tmp_path, {"Train.py": """
import os
import moxing as mox
import moxing.framework.file
mox.file.set_auth(ak="made-up", sk="made-up", server="127.0.0.1", port=9)
mox.framework.file.copy_parallel(src_url="obs://bucket/MNIST", dst_url="checkpoint")
mox.file.copy_parallel(src_url="checkpoint/", dst_url="obs://bucket/ckpt")
mox.file.shift("os", "mox")
never_closed = open("obs://bucket/ckpt/seen", "w")
never_closed.write(repr([os.listdir("obs://bucket/MNIST"), os.stat("obs://bucket/MNIST/digits").st_size]))
"""})
    done = support.cli("run", "Train.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert read_tree(folder_obs / "ckpt") == {"digits": b"123", "seen": b"[['digits'], 3]"}
