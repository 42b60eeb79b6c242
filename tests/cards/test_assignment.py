import json
import os
from pathlib import Path

import pytest

import tf_ascend
from tests.cards.tables import current, grouped, listed, saved
from tf_ascend.base.errors import UserError
from tf_ascend.device import rank_table
from tf_ascend.jobs.assignment import assign_ranks


@pytest.fixture
def container(monkeypatch, tmp_path):
    """An Ascend container that was given the host's cards 2, 3, 6 and 10."""
    nodes = [Path("/dev", f"davinci{suffix}") for suffix in ("10", "2", "3", "6", "_manager")]
    (tmp_path / "hccn.conf").write_text("".join(f"address_{card}=127.2.0.{card}\n" for card in range(16)))
    monkeypatch.setenv("TF_ASCEND_BACKEND", "npu")
    monkeypatch.setattr("tf_ascend.jobs.assignment.device_nodes", lambda: nodes)
    monkeypatch.setattr(rank_table, "HCCN_CONF", tmp_path / "hccn.conf")


def cards_of(found):
    table = rank_table.read(found[0].table)
    return [(assignment.device_id, table.devices[assignment.rank].physical_id) for assignment in found]


def test_a_generated_table_is_physical_and_the_variables_are_logical(container, tmp_path, monkeypatch):
    assert cards_of(assign_ranks(4, tmp_path)) == [(0, 2), (1, 3), (2, 6), (3, 10)]
    assert cards_of(assign_ranks(2, tmp_path, device_ids=[2, 3])) == [(2, 6), (3, 10)]
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "1,3")
    assert cards_of(assign_ranks(2, tmp_path)) == [(0, 3), (1, 10)]


def test_a_given_table_is_matched_with_the_visible_cards(container, tmp_path):
    assert cards_of(assign_ranks(2, tmp_path, saved(current({"a": [3, 6]}), tmp_path))) == [(1, 3), (2, 6)]
    with pytest.raises(UserError, match="gives rank 0 the card 0"):
        assign_ranks(2, tmp_path, saved(current({"a": [0, 2]}), tmp_path))
    with pytest.raises(UserError, match="only devices 0 to 3"):
        assign_ranks(8, tmp_path)


def test_an_old_table_is_converted_and_a_new_one_is_passed_as_it_is(tmp_path):
    [assignment] = assign_ranks(1, tmp_path, saved(grouped({"a": [3]}), tmp_path))
    assert assignment.device_id == 0 and json.loads(assignment.table.read_text()) == current({"a": [3]})
    newest = saved(current({"a": [3]}, "1.2"), tmp_path)
    assert assign_ranks(1, tmp_path, newest)[0].table == newest


@pytest.mark.parametrize("encoding, card", [("utf-8-sig", '"3"'), ("utf-16", '"3"'), ("utf-8", "3")])
def test_hccl_gets_a_clean_copy_of_a_table_that_it_could_not_read(tmp_path, encoding, card):
    content = {**current({"a": [3]}, "1.2"), "super_pod_list": []}
    (tmp_path / "typed.json").write_text(json.dumps(content).replace('"3"', card), encoding)
    [assignment] = assign_ranks(1, tmp_path, tmp_path / "typed.json")
    assert json.loads(assignment.table.read_text("ascii")) == content


def test_a_server_finds_itself_in_a_table_of_several(tmp_path):
    layout = {"node-a": [0, 1], "127.0.0.1": [0, 1]}
    by_name = current({"node-a": [0, 1], "node-b": [0, 1]}, "1.2")
    unknown = saved(by_name, tmp_path, "unknown.json")
    by_name["server_list"][1]["host_ip"] = "127.0.0.1"
    for found in (
        assign_ranks(2, tmp_path, saved(current(layout), tmp_path)),
        assign_ranks(4, tmp_path, saved(by_name, tmp_path)),
        assign_ranks(2, tmp_path, unknown, server="node-b"),
    ):
        assert [assignment[:4] for assignment in found] == [(2, 4, 0, 0), (3, 4, 1, 1)]
    with pytest.raises(UserError, match="--server"):
        assign_ranks(2, tmp_path, unknown)


def test_one_card_keeps_the_callers_device_and_drops_the_rest(tmp_path, monkeypatch):
    for name, value in {"ASCEND_DEVICE_ID": "5", "RANK_SIZE": "8", "RANK_ID": "5", "RANK_TABLE_FILE": "t"}.items():
        monkeypatch.setenv(name, value)
    assert assign_ranks(1, tmp_path) == [(0, 1, 0, 5, None, False)]
    assert assign_ranks(None, tmp_path) == [(5, 8, 5, 5, Path("t"), False)]


CM = {"CM_CHIEF_IP": "127.0.0.1", "CM_CHIEF_PORT": "6000", "CM_CHIEF_DEVICE": "0", "CM_WORKER_SIZE": "8",
      "CM_WORKER_IP": "127.0.0.1", "CM_LOCAL_WORKER": "8", "ASCEND_DEVICE_ID": "3"}


def test_a_rank_never_gets_both_kinds_of_variable(tmp_path, monkeypatch):
    for name, value in {**CM, "RANK_ID": "0"}.items():
        monkeypatch.setenv(name, value)
    for cards, kept, dropped in ((None, "CM_CHIEF_IP", "RANK_"), (1, "RANK_SIZE", "CM_CHIEF"), (2, "RANK_ID", "CM_W")):
        env = assign_ranks(cards, tmp_path)[0].environment(os.environ)
        assert kept in env and not [name for name in env if name.startswith(dropped)]
    monkeypatch.setenv("CM_WORKER_SIZE", "16")
    with pytest.raises(UserError, match="several servers"):
        assign_ranks(8, tmp_path)


@pytest.mark.parametrize("cards", [[0, 1, 2], [3, 4], [2, 3, 4, 5], [0, 1, 2, 3, 4, 5]])
def test_card_sets_that_only_the_first_910_forbids(tmp_path, monkeypatch, cards):
    ways = [{"device_ids": cards}, {"table": saved(current({"a": cards}), tmp_path)}]
    for way in ways:
        with pytest.raises(UserError, match="first 910 cannot.*TF_ASCEND_CHIP=A2"):
            assign_ranks(len(cards), tmp_path, **way)
    monkeypatch.setenv("TF_ASCEND_CHIP", "A2")
    assert [len(assign_ranks(len(cards), tmp_path, **way)) for way in ways] == [len(cards)] * 2


def test_only_the_first_910_needs_card_addresses(container, tmp_path, monkeypatch):
    (tmp_path / "hccn.conf").write_text("")
    monkeypatch.setenv("TF_ASCEND_CHIP", "A2")
    assert "device_ip" not in assign_ranks(2, tmp_path)[0].table.read_text()
    monkeypatch.setenv("TF_ASCEND_CHIP", "910")
    with pytest.raises(UserError, match="has no address_2"):
        assign_ranks(2, tmp_path)


def test_a_950s_table_is_passed_with_its_numbers_unquoted(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_ASCEND_CHIP", "950")
    table = saved(listed({"a": [0, 1], "b": [0, 1]}), tmp_path)
    assert [(one.rank, one.table) for one in assign_ranks(2, tmp_path, table, server="b")] == [(2, table), (3, table)]


@pytest.mark.parametrize("variables, expected", [
    (CM, (3, 8, 3)),
    ({**CM, "CM_WORKER_SIZE": "1", "RANK_SIZE": "1"}, (0, 1, 0)),
    ({**CM, "CM_WORKER_SIZE": "16"}, "not which one"),
    ({**CM, "CM_WORKER_SIZE": "2"}, "not which one"),
    ({**CM, "CM_WORKER_IP": "127.0.0.2"}, "not which one"),
    ({**CM, "ASCEND_DEVICE_ID": ""}, "not which one"),
    ({**CM, "RANK_SIZE": "8", "RANK_ID": "3"}, "Unset one kind"),
    ({**CM, "RANK_SIZE": "1"}, "Unset one kind"),
    ({**CM, "CM_CHIEF_PORT": ""}, "without CM_CHIEF_PORT"),
    ({}, (0, 1, 0)),
    ({"RANK_SIZE": "1", "RANK_ID": "3", "ASCEND_DEVICE_ID": "3"}, (0, 1, 0)),
    ({"RANK_SIZE": "16", "RANK_ID": "11", "ASCEND_DEVICE_ID": "3"}, (11, 16, 3)),
    ({"RANK_SIZE": "2", "RANK_ID": "1\r", "LOCAL_RANK": "1", "ASCEND_DEVICE_ID": "5"}, (1, 2, 1)),
    ({"HOROVOD_SIZE": "4", "HOROVOD_RANK": "2", "HOROVOD_LOCAL_RANK": "0"}, (2, 4, 0)),
    ({"RANK_SIZE": "8"}, "RANK_ID is not set"),
    ({"RANK_SIZE": "2", "RANK_ID": "6"}, "RANK_ID is 6"),
    ({"RANK_SIZE": "0"}, "RANK_SIZE is '0'"),
    ({"RANK_SIZE": "8p"}, "RANK_SIZE is '8p'"),
])
def test_rank_size_and_local_rank(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            tf_ascend.rank()
    else:
        assert (tf_ascend.rank(), tf_ascend.size(), tf_ascend.local_rank()) == expected
