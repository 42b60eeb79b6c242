import json
from pathlib import Path

import pytest

import tf_ascend
from tests.cards.tables import current, grouped, saved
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
    assert assign_ranks(1, tmp_path) == [(0, 1, 0, 5, None)]
    assert assign_ranks(None, tmp_path) == [(5, 8, 5, 5, Path("t"))]


@pytest.mark.parametrize("variables, expected", [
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
