"""Bytes, notebooks and bad input."""
import json
import os
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tf_ascend.cli import main

BEFORE = "import tensorflow as tf\nif True:\n\tnote = '训练'; tf.Session()  # 会话\nend = 1"
AFTER = BEFORE.replace("tf\n", "tf\nimport tf_ascend\n").replace("tf.S", "tf_ascend.S")
PROPERTY = settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_other_bytes_and_the_mode_are_kept(command, save, encoding, end):
    path = save(BEFORE.replace("\n", end).encode(encoding), "我的 项目/TRAIN.PY")
    path.chmod(0o751)
    sites = command("convert", "--write", ".")["sites"]
    assert [(site["line"], site["status"]) for site in sites] == [(3, "converted")]
    assert path.read_bytes() == AFTER.replace("\n", end).encode(encoding)
    assert path.stat().st_mode & 0o777 == 0o751


@PROPERTY
@given(st.lists(st.tuples(
    st.sampled_from([b"", b"# \xe9", b"\x0c", b"x = '''a\n b'''", b"y = (1,\n  2)", b"z = 1 + \\\n 2", b"if x:\n\ty",
                     b"tf.Session()", b"def f():\n    return [tf.Session(\n)]", b"  # indented", b"a = 1 ;"]),
    st.sampled_from([b"\n", b"\r\n"])), max_size=6))
def test_only_the_sites_change(command, save, lines):
    body = b"".join(line + end for line, end in lines) + b"tf.Session()\n"
    path = save(b"import tensorflow as tf, tf_ascend\n" + body)
    command("convert", "--write", path)
    assert path.read_bytes() == b"import tensorflow as tf, tf_ascend\n" + body.replace(b"tf.S", b"tf_ascend.S")


@PROPERTY
@given(st.integers(0, 90), st.binary(max_size=3), st.sampled_from([".py", ".ipynb"]))
def test_damage_never_ends_the_run(command, save, place, junk, suffix):
    data = (BEFORE if suffix == ".py" else json.dumps({"cells": [cell(BEFORE)]})).encode()
    path = save(data[:place] + junk + data[place + 1:], f"damaged{suffix}")
    for result in (command("check", path), command("convert", path)):
        assert result["status"] == (2 if result.get("files_read") == 0 else 0)
        assert "a fault in tf_ascend" not in str(result)


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
def test_the_diff_is_what_write_does(command, save, tmp_path):
    path = save(BEFORE.encode("utf-8-sig"), "我的 项目/train.py")
    diff = command("convert", ".")["changes"][0]["diff"]
    subprocess.run(["patch", "-sp0"], input=diff.encode(), cwd=tmp_path, check=True)
    assert path.read_bytes() == AFTER.encode("utf-8-sig")


def test_a_file_with_nothing_to_port_is_not_written(command, save):
    path = save("import requests\nrequests.Session()")
    os.utime(path, (1, 1))
    assert command("convert", "--write", path)["sites"] == []
    assert path.stat().st_mtime == 1


def cell(source, kind="code"):
    return {"cell_type": kind, "metadata": {}, "outputs": [{"text": ["tf.Session() é"]}], "source": source}


def notebook(imports, session, split):
    return {"nbformat": 4, "cells": [
        cell(split("tf.Session()"), "markdown"), cell(split(imports)), cell([]),
        cell(split("%%bash\necho tf.Session()")),
        cell(split(f"!echo it's \\\n  here\nfiles = !ls\ntf.Session?\nif files:\n    %cd ..\nx = (7\n  % 2)\n"
                   f"%time s = {session}()  # 会话\n")),
        cell(split(f"%%time\n{session}()"))]}


@pytest.mark.parametrize("layout", [{"indent": 1, "ensure_ascii": False}, {"indent": 2}, {"separators": (",", ":")}])
@pytest.mark.parametrize("split", [str, lambda text: text.splitlines(True)])
def test_notebook_keeps_its_layout(command, save, layout, split):
    imports = "%matplotlib inline\nimport tensorflow as tf"
    path = save(json.dumps(notebook(imports, "tf.Session", split), **layout).encode(), "train.ipynb")
    lines = path.read_text("utf-8").split("\n")
    assert [item["code"] for item in command("check", path)["findings"]] == ["session-on-cpu"] * 2
    result = command("convert", "--write", path)
    assert [(site["cell"], site["status"]) for site in result["sites"]] == [
        (5, "converted"), (6, "converted"), (4, "left")]
    assert result["findings"] == []
    assert all("tf.Session()" in lines[site["line"] - 1] for site in result["sites"])
    converted = notebook(imports + "\nimport tf_ascend", "tf_ascend.Session", split)
    assert path.read_bytes() == json.dumps(converted, **layout).encode()
    assert command("convert", path)["changes"] == []


def test_a_broken_cell_is_named_and_the_rest_is_converted(command, save):
    path = save(json.dumps({"cells": [cell("def (:"), cell(BEFORE)]}), "train.ipynb")
    result = command("convert", path)
    assert [site["status"] for site in result["sites"]] == ["converted"]
    assert "cell 1" in result["findings"][0]["message"]


def test_one_cell_of_python_2_leaves_the_whole_notebook_and_lists_its_sites(command, save):
    result = command("convert", save(json.dumps({"cells": [cell(BEFORE), cell("print 'old'")]}), "train.ipynb"))
    assert ([site["status"] for site in result["sites"]], result["changes"]) == (["left"], [])
    assert "Python 2" in result["findings"][0]["message"]


def test_each_kind_of_site_in_a_skipped_file_is_listed(command, save):
    calls = "tf.estimator.DNNClassifier(u)", "slim.evaluation.evaluate_once(m)", "model.fit(x)", "model.train(x)"
    result = command("convert", save("\n".join(["import tensorflow as tf", *calls, "print 'old'"])))
    assert [site["line"] for site in result["sites"]] == [2, 3, 4]


SITE = "import tensorflow as tf\ntf.Session()\n"
BAD = {
    "old.py": (SITE + "print 'hello'\n", "Python 2"),
    "syntax.py": (SITE + "def (:\n", "syntax error"),
    "unrelated.py": ("def (:\n", "syntax error"),
    "binary.py": (bytes(range(256)), "not text"),
    "huge.py": (SITE + "x = 1\n" * 200_000, "limit of 1 MB"),
    "brackets.py": (SITE + "x = " + "(" * 5000 + ")" * 5000, "too deeply"),
    "table.py": (SITE + "x = [" + "1, " * 50_000 + "]", "limit of 80,000 tokens"),
    "field.py": (SITE + "x = f'{" + "(" * 5000 + ")" * 5000 + "}'", "too deeply"),
    "sum.py": (SITE + "x = 1" + " + 1" * 100_000, "too deeply"),
    "calls.py": (SITE + "x = f" + "()" * 100_000, "too deeply"),
    "strings.py": (SITE + "x = (" + "'a'\n" * 100_000 + ")", "too deeply"),
    "branches.py": (SITE + "if x: pass\n" + "elif x: pass\n" * 20_000, "too deeply"),
    "blocks.py": (SITE + "".join(" " * depth + "if x:\n" for depth in range(300)) + " " * 300 + "pass", "Skipped"),
    "cut.ipynb": ('{"cells": [', "not a notebook"),
    "list.ipynb": ("[1]", "not a notebook"),
    "deep.ipynb": ("[" * 100_000, "too deeply"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_file_is_named_and_skipped(command, save, name):
    content, reason = BAD[name]
    data = save(content, name).read_bytes()
    good = save(SITE, "z.py")
    for words in (["check"], ["convert", "--write"]):
        result = command(*words, ".")
        first = result["findings"][0]
        assert (result["status"], first["code"]) == (0, "file-skipped")
        assert first["where"].startswith(name) and reason in first["message"]
    assert "tf_ascend" in good.read_text() and good.with_name(name).read_bytes() == data


def test_foreign_folders_and_links_are_passed_over(command, save, tmp_path):
    for name in (".git/a.py", "any/lib/a.py", "any/pyvenv.cfg", "src/.ipynb_checkpoints/a.py", "src/env/a.py"):
        save(SITE, name)
    (tmp_path / "src/up").symlink_to(tmp_path)
    (tmp_path / "loop.py").symlink_to("loop.py")
    (tmp_path / "twin.py").symlink_to("src/env/a.py")
    os.mkfifo(tmp_path / "pipe.py")
    result = command("convert", ".", "src/env/a.py")
    assert [site["file"] for site in result["sites"]] == ["src/env/a.py"]
    assert [item["where"] for item in result["findings"]] == ["loop.py:1", "pipe.py:1"]


def test_links_that_may_hide_source_are_named(command, save, tmp_path):
    for name in ("project/train.py", "common/util.py", "common/data.csv"):
        save(SITE, name)
    links = {"common": "../common", "util.py": "../common/util.py", "lib": "gone", "data.csv": "../common/data.csv"}
    for name, target in links.items():
        (tmp_path / "project" / name).symlink_to(target)
    result = command("convert", "--write", "project")
    assert [item["where"] for item in result["findings"]] == ["project/common:1", "project/lib:1", "project/util.py:1"]
    assert (tmp_path / "common/util.py").read_text() == SITE
    assert [item["where"] for item in command("convert", "project", "common")["findings"]] == ["project/lib:1"]


@pytest.mark.parametrize("name, content", [
    ("notes.txt", SITE), (".hidden/a.py", SITE), ("old.py", "print 'x'"), ("a.py", bytes(range(256))),
    ("a.ipynb", json.dumps({"cells": [cell("def (:")]}))])
def test_check_fails_when_it_read_nothing(save, tmp_path, capsys, name, content):
    save(content, name)
    assert main(["check", str(tmp_path)]) == 2
    assert "tf-ascend check: " in capsys.readouterr().err


def test_many_files_keep_their_order(command, save):
    paths = [str(save(SITE, f"{number:02}.py")) for number in range(70)]
    assert [site["file"] for site in command("convert", *paths)["sites"]] == paths


@pytest.mark.parametrize("fault, status", [(KeyboardInterrupt(), 130), (OSError(28, "No space left on device"), 1)])
def test_an_interrupted_write_leaves_every_file_whole(save, tmp_path, monkeypatch, fault, status):
    first, second = save(BEFORE, "a.py"), save(BEFORE, "b.py")
    write_bytes = type(first).write_bytes

    def write_half(path, data):
        if "b.py" not in path.name:
            return write_bytes(path, data)
        write_bytes(path, data[:10])
        raise fault

    monkeypatch.setattr(type(first), "write_bytes", write_half)
    assert main(["convert", "--write", str(tmp_path)]) == status
    assert (first.read_text("utf-8"), second.read_text("utf-8")) == (AFTER, BEFORE)
    assert sorted(os.listdir(tmp_path)) == ["a.py", "b.py"]
