import json

import pytest

from tests.support import shared
from tf_ascend.options.table import OPTIONS
from tf_ascend.target.release import release_named, target_release


def test_the_table_agrees_with_the_recorded_facts():
    facts = json.loads(shared("facts/options.json").read_text())["options"]
    assert set(OPTIONS) == set(facts)
    for name, fact in facts.items():
        option = OPTIONS[name]
        assert (option.field, option.default, option.scope) == (fact["field"], fact["default"], fact["scope"]), name
        assert option.checked == (fact["on_invalid"] is not None) or name in ("dump_path", "work_path"), name
        assert option.exists_in(release_named("5.0.3")) == fact["in_cann_5_0_3"] or option.scope == "ignored", name


@pytest.mark.parametrize("name, like, known, rebuilds", [
    ("5.0.3", "5.0.3", True, False),
    ("5.0.3.alpha005", "5.0.3", True, False),
    ("3.3.0", "5.0.1", True, False),
    ("6.0.rc1", "6.0.RC1", True, False),
    ("6.0.1", "6.0.0", True, True),
    ("5.0.30", "5.0.4", False, False),
    ("6.3.RC3", "6.3.RC2", False, True),
    ("8.1.RC1", "7.0.0", False, True),
    ("latest", "7.0.0", False, True),
])
def test_release_names(name, like, known, rebuilds):
    release = release_named(name)
    assert (release.like, release.known, release.rebuilds) == (like, known, rebuilds)


def test_the_installed_release_counts_only_on_npu(tmp_path, monkeypatch):
    (tmp_path / "opp").mkdir()
    (tmp_path / "x86_64-linux").mkdir()
    (tmp_path / "x86_64-linux/ascend_toolkit_install.info").write_bytes(b"package_name=toolkit\r\nversion=6.3.RC2\r\n")
    monkeypatch.setenv("ASCEND_OPP_PATH", str(tmp_path / "opp"))
    monkeypatch.setenv("TF_ASCEND_BACKEND", "rehearsal")
    assert target_release().name == "5.0.3"
    monkeypatch.setenv("TF_ASCEND_BACKEND", "npu")
    assert target_release().name == "6.3.RC2"
    monkeypatch.setenv("TF_ASCEND_CANN", "5.0.4")
    assert target_release().name == "5.0.4"
