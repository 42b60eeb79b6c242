import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cards.tables import current, grouped, listed, saved
from tf_ascend.base.errors import UserError
from tf_ascend.device import rank_table

LAYOUT = {"node-a": [6, 7], "node-b": [0, 3]}
PLACES = [(0, "node-a", 6), (1, "node-a", 7), (2, "node-b", 0), (3, "node-b", 3)]
QUICK = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def places(table):
    return [(device.rank, device.server, device.physical_id) for device in table.devices]


@pytest.mark.parametrize("version, content", [
    ("0.1", grouped(LAYOUT)), ("1.0", current(LAYOUT)), ("1.2", current(LAYOUT, "1.2"))])
def test_every_version_gives_the_same_places(tmp_path, version, content):
    table = rank_table.read(saved(content, tmp_path))
    assert (table.version, table.size, table.servers, places(table)) == (version, 4, list(LAYOUT), PLACES)
    assert table.to_json() == current(LAYOUT)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_table_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = json.dumps({**current(LAYOUT), "备注": "两台"}, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "八卡 表.JSON").write_bytes(text.encode(encoding))
    assert places(rank_table.read(tmp_path / "八卡 表.JSON")) == PLACES


def test_a_folder_stands_for_the_platforms_file(tmp_path):
    saved(grouped(LAYOUT), tmp_path, "jobstart_hccl.json")
    assert places(rank_table.read(tmp_path)) == PLACES


@pytest.mark.parametrize("old, new, fault", [
    ('"completed"', '"initializing"', "is not ready"),
    ('"1.0"', '"3.0"', "has version '3.0'"),
    ('"server_count": "2"', '"server_count": "1"', "server_count as 1 but lists 2"),
    ('"rank_id": "1"', '"rank_id": "0"', "rank_id 0 2 times"),
    ('"rank_id": "1"', '"rank_id": "7"', "ranks count from 0 to 3"),
    ('"device_id": "7"', '"device_id": "6"', "device_id 6 of server node-a 2 times"),
    ('"device_id": "7"', '"device_id": "-1"', "not as a whole number"),
    ("127.1.0.8", "127.1.0.7", "127.1.0.7 2 times"),
    ("127.1.0.8", "127.1.0", "no IP address"),
    ("127.1.0.8", "", "no IP address"),
    ('"device"', '"devices"', 'under "device"'),
    ('"node-a"', '""', "without a server_id"),
    ("}]}]}", "}]},]}", "is not JSON"),
])
def test_a_fault_is_named(tmp_path, old, new, fault):
    (tmp_path / "t.json").write_text(json.dumps(current(LAYOUT)).replace(old, new))
    with pytest.raises(UserError, match=fault):
        rank_table.read(tmp_path / "t.json")


@QUICK
@given(st.data())
def test_any_damage_gives_a_sound_table_or_a_clear_error(tmp_path_factory, data):
    content = data.draw(st.sampled_from([current, grouped, listed]))(LAYOUT)
    parent, key = None, None
    node = content
    while isinstance(node, (dict, list)) and (parent is None or data.draw(st.integers(0, 5))):
        parent, key = node, data.draw(st.sampled_from(sorted(node) if isinstance(node, dict) else range(len(node))))
        node = parent[key]
    parent[key] = data.draw(st.sampled_from([None, [], {}, [1], [{}], "", "x", "3", -1, 2, 1.5, True, "²"]))
    try:
        table = rank_table.read(saved(content, tmp_path_factory.getbasetemp(), "damaged.json"))
    except UserError as error:
        assert "damaged.json" in str(error)
    else:
        assert [device.rank for device in table.devices] == list(range(table.size))


def test_hccn_conf_gives_each_card_its_own_address(tmp_path):
    conf = tmp_path / "hccn.conf"
    conf.write_text("address_1=127.2.0.1\r\nnetmask_1=255.0.0.0\n#address_2=127.2.0.9\naddress_10 = 127.2.0.10\n")
    table = rank_table.from_hccn([10, 1], conf)
    assert [(device.rank, device.physical_id, device.ip) for device in table.devices] == [
        (0, 10, "127.2.0.10"), (1, 1, "127.2.0.1")]
    with pytest.raises(UserError, match="has no address_2"):
        rank_table.from_hccn([1, 2], conf)
    with pytest.raises(UserError, match="hccn_tool"):
        rank_table.from_hccn([1], tmp_path / "absent")


def test_a_950s_table(tmp_path):
    assert places(rank_table.read(saved(listed(LAYOUT), tmp_path))) == PLACES


def test_only_one_super_pod_needs_no_card_addresses(tmp_path):
    content = current(LAYOUT, "1.2")
    for server in content["server_list"]:
        server["device"] = [{**card, "device_ip": ""} for card in server["device"]]
    pods = [{"super_pod_id": "0", "server_list": [{"server_id": name} for name in LAYOUT]}]
    assert places(rank_table.read(saved({**content, "super_pod_list": pods}, tmp_path))) == PLACES
    with pytest.raises(UserError, match="no IP address"):
        rank_table.read(saved({**content, "super_pod_list": pods * 2}, tmp_path))


def test_ranks_may_not_interleave_between_servers(tmp_path):
    content = current(LAYOUT)
    first, second = (server["device"] for server in content["server_list"])
    first[1]["rank_id"], second[0]["rank_id"] = "2", "1"
    with pytest.raises(UserError, match="between those of node-a"):
        rank_table.read(saved(content, tmp_path))
