"""Rank tables: the files that tell HCCL which card of which server is which rank. Their card ids are physical."""
import ipaddress
import itertools
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import PathLike, read_bytes

HCCN_CONF = Path("/etc/hccn.conf")
_LIMIT_MB = 16
_LOOPBACK = "127.0.0.1"  # A table for one server needs no real server address.


class Device(NamedTuple):
    rank: int
    server: str
    physical_id: int
    ip: str  # The card's own network port; may be empty on a single server.
    host_ip: str = ""  # From v1.2, where `server` may be a mere name.


class RankTable(NamedTuple):
    version: str
    devices: List[Device]  # In order of rank.
    is_one_pod: bool = False  # Its servers are linked without the cards' network ports.

    @property
    def size(self) -> int:
        return len(self.devices)

    @property
    def servers(self) -> List[str]:
        return list(dict.fromkeys(device.server for device in self.devices))

    def on(self, server: str) -> List[Device]:
        return [device for device in self.devices if device.server == server]

    def to_json(self) -> Dict[str, Any]:
        """The table in the v1.0 form, in which every value is a string."""
        servers = [
            {"server_id": server, "device": [
                {"device_id": str(device.physical_id), **({"device_ip": device.ip} if device.ip else {}),
                 "rank_id": str(device.rank)}
                for device in self.on(server)]}
            for server in self.servers]
        return {"status": "completed", "version": "1.0", "server_count": str(len(servers)), "server_list": servers}


class _Fault(Exception):
    """What is wrong with a table, whose name the caller knows."""


def locate(path: PathLike) -> Path:
    """The table's file. In older ModelArts images RANK_TABLE_FILE names its folder."""
    return Path(path, "jobstart_hccl.json") if Path(path).is_dir() else Path(path)


def read(path: PathLike) -> RankTable:
    """Reads a table of version 0.1, 1.0, 1.2 or 2.0, and raises UserError at its first fault."""
    file = locate(path)
    try:
        return _checked(_parse(_text(file)))
    except _Fault as fault:
        raise UserError(
            f"the rank table {file} {fault}. Correct it, or name no table: for one server it is generated.") from None


def restated(path: PathLike) -> Optional[Dict[str, Any]]:
    """Returns what HCCL must get in place of this table, or None if it can take the file.

    It takes plain UTF-8, before 2.0 with numbers in quotes. Version 0.1 has no rank ids for RANK_ID to match.
    """
    file, table = locate(path), read(path)
    if table.version == "0.1":
        return table.to_json()
    text = _text(file)
    content = json.loads(text) if table.version == "2.0" else json.loads(text, parse_int=str, parse_float=str)
    return None if text.encode() == file.read_bytes() and content == json.loads(text) else content


def from_hccn(physical_ids: Sequence[int], path: PathLike = HCCN_CONF, needs_addresses: bool = True) -> RankTable:
    """Returns a table for these cards of this server, with the addresses that the driver's hccn.conf gives them."""
    fix = "Set the addresses with hccn_tool (in a container, mount the host's file), or set RANK_TABLE_FILE."
    if needs_addresses and not Path(path).is_file():
        raise UserError(f"no rank table can be made without {path}. {fix}")
    text = _text(Path(path)) if Path(path).is_file() else ""
    lines = re.findall(r"^[ \t]*address_(\d+)[ \t]*=[ \t]*(\S+)", text, re.MULTILINE)
    addresses = {int(card): address for card, address in lines}
    try:
        for card in physical_ids:
            if needs_addresses and card not in addresses:
                raise _Fault(f"has no address_{card}")
        devices = [Device(rank, _LOOPBACK, card, addresses.get(card, "")) for rank, card in enumerate(physical_ids)]
        return _checked(RankTable("1.0", devices))
    except _Fault as fault:
        raise UserError(f"{path} {fault}. {fix}") from None


def invented(cards: int) -> RankTable:
    """A well-formed table for a machine without cards. Its addresses are loopback ones that nothing uses."""
    first = ipaddress.ip_address("127.0.1.1")
    return RankTable("1.0", [Device(rank, _LOOPBACK, rank, str(first + rank)) for rank in range(cards)])


def is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def _read_json_text(file: Path) -> str:
    data = read_bytes(file, limit_mb=_LIMIT_MB)
    return data.decode(json.detect_encoding(data), "replace")  # Every field that we use is ASCII.


def _text(file: Path) -> str:
    """Decodes as JSON does, since a job may have no library for it. All that counts in these files is ASCII."""
    data = read_bytes(file, limit_mb=_LIMIT_MB)
    return data.decode(json.detect_encoding(data), "replace")


def _parse(text: str) -> RankTable:
    try:
        table = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise _Fault(f"is not JSON ({error})") from None
    if not isinstance(table, dict):
        raise _Fault("is not a JSON object")
    version = str(table.get("version"))
    if table.get("status", "completed" if version == "2.0" else None) != "completed":
        raise _Fault(f'is not ready: its status is {table.get("status")!r}, not "completed"')
    if "server_list" not in table and "group_list" in table:
        return RankTable("0.1", list(_grouped_devices(table)))
    if version == "2.0":
        return RankTable(version, list(_listed_devices(table)), is_one_pod=True)
    if version not in ("1.0", "1.2"):
        raise _Fault(f'has version {table.get("version")!r}, not "1.0", "1.2" or "2.0"')
    devices = [
        _device(_whole(card, "rank_id"), server, card)
        for server in _objects(table, "server_list", "server_count") for card in _objects(server, "device")]
    pods = _objects(table, "super_pod_list") if table.get("super_pod_list") else []
    return RankTable(version, sorted(devices), is_one_pod=len(pods) == 1)


def _listed_devices(table: Dict[str, Any]) -> Iterator[Device]:
    """Version 2.0 names no servers. The innermost network stands for one, until a card's id comes again."""
    seen: Dict[Any, int] = Counter()
    for card in sorted(_objects(table, "rank_list", "rank_count"), key=lambda card: _whole(card, "rank_id")):
        levels = _objects(card, "level_list") if card.get("level_list") else [{"net_layer": 0}]
        network = str(min(levels, key=lambda level: _whole(level, "net_layer")).get("net_instance_id", "server"))
        physical_id = _whole(card, "device_id")
        seen[network, physical_id] += 1
        count = seen[network, physical_id]
        yield Device(_whole(card, "rank_id"), network if count == 1 else f"{network}/{count}", physical_id, "")


def _grouped_devices(table: Dict[str, Any]) -> Iterator[Device]:
    """Version 0.1 ranks its cards in the order of their listing."""
    rank = 0
    for group in _objects(table, "group_list", "group_count"):
        first = rank
        for instance in _objects(group, "instance_list", "instance_count"):
            for card in _objects(instance, "devices"):
                yield _device(rank, instance, card)
                rank += 1
        _check_count(group, "device_count", rank - first)


def _device(rank: int, server: Dict[str, Any], card: Dict[str, Any]) -> Device:
    if server.get("server_id") in (None, ""):
        raise _Fault("has a server without a server_id")
    return Device(
        rank, str(server["server_id"]), _whole(card, "device_id"), str(card.get("device_ip") or ""),
        str(server.get("host_ip") or ""))


def _objects(parent: Dict[str, Any], key: str, count_key: str = "") -> List[Dict[str, Any]]:
    items = parent.get(key)
    if not items or not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise _Fault(f'lacks a list of objects under "{key}"')
    _check_count(parent, count_key, len(items))
    return items


def _check_count(parent: Dict[str, Any], key: str, listed: int) -> None:
    if key in parent and _whole(parent, key) != listed:
        raise _Fault(f"gives {key} as {parent[key]} but lists {listed}")


def _whole(parent: Dict[str, Any], key: str) -> int:
    text = str(parent.get(key)).strip()
    if not text.isdecimal():
        raise _Fault(f"gives {key} as {parent.get(key)!r}, not as a whole number")
    return int(text)


def _checked(table: RankTable) -> RankTable:
    _check_unique(f"rank_id {device.rank}" for device in table.devices)
    _check_unique(f"device_id {device.physical_id} of server {device.server}" for device in table.devices)
    _check_unique(f"the address {device.ip}" for device in table.devices if device.ip)
    needs_addresses = len(table.servers) > 1 and not table.is_one_pod
    for device in table.devices:
        if device.rank >= table.size:
            raise _Fault(f"has rank_id {device.rank}, but ranks count from 0 to {table.size - 1} whatever the cards")
        if (device.ip or needs_addresses) and not is_address(device.ip):
            raise _Fault(f"gives card {device.physical_id} the address {device.ip!r}, which is no IP address")
    runs = Counter(server for server, _ in itertools.groupby(device.server for device in table.devices))
    for server, count in runs.items():
        if count > 1:
            raise _Fault(f"puts another server's ranks between those of {server}, which HCCL forbids")
    return table


def _check_unique(labels: Iterable[str]) -> None:
    for label, count in Counter(labels).items():
        if count > 1:
            raise _Fault(f"lists {label} {count} times")
