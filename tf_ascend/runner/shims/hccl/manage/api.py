"""This process's place in the job, or in a group of its ranks."""
import os
from typing import Dict, List, Sequence

from tf_ascend.device import rank_table
from tf_ascend.device.ranks import rank, size
from tf_ascend.findings import NOTE, finding
from tf_ascend.findings.location import current_line
from tf_ascend.findings.report import record
from tf_ascend.runtime.process import PROCESS
from tf_ascend.target.installation import backend_name

WORLD = "hccl_world_group"

_groups: Dict[str, List[int]] = {}


def create_group(group: str, rank_num: int, rank_ids: Sequence[int]) -> None:
    if group == WORLD or group in _groups:
        raise ValueError(f"the group {group!r} exists already")
    if rank_num != len(rank_ids) or not set(rank_ids) <= set(range(size())):
        raise ValueError(f"rank_ids must list {rank_num} of the job's {size()} ranks, not {rank_ids}")
    _groups[group] = list(rank_ids)


def destroy_group(group: str) -> None:
    if _groups.pop(group, None) is None:
        raise ValueError(f"create_group has made no group {group!r}")


def get_rank_size(group: str = WORLD) -> int:
    _need_hccl("get rank size error.")
    return len(members(group))


def get_rank_id(group: str = WORLD) -> int:
    _need_hccl("get rank id error.")
    return get_group_rank_from_world_rank(rank(), group)


def get_local_rank_size(group: str = WORLD) -> int:
    _need_hccl("get local rank size error.")
    return len(_on_this_server(group))


def get_local_rank_id(group: str = WORLD) -> int:
    _need_hccl("get local rank id error.")
    return _on_this_server(group).index(rank())


def get_world_rank_from_group_rank(group: str, group_rank_id: int) -> int:
    return members(group)[group_rank_id]


def get_group_rank_from_world_rank(world_rank_id: int, group: str) -> int:
    return members(group).index(world_rank_id)


def _need_hccl(vendors_words: str) -> None:
    """HCCL starts with the first run of a session that offloads, and ends when the last one closes."""
    if backend_name() == "rehearsal" and not PROCESS.device_is_started():
        found = finding("hccl-not-initialised", "HCCL is asked about the ranks, but no open session has started it.",
                        current_line())
        record(found, quietly=True)
        if found.severity != NOTE:
            raise ValueError(f"{vendors_words}\n{found}")


def members(group: str) -> List[int]:
    if group != WORLD and group not in _groups:
        raise ValueError(f"create_group has made no group {group!r}")
    return _groups.get(group, list(range(size())))


def _on_this_server(group: str) -> List[int]:
    path = os.environ.get("RANK_TABLE_FILE")
    if size() == 1 or not path:
        return members(group)
    devices = rank_table.read(path).devices
    return [member for member in members(group) if devices[member].server == devices[rank()].server]
