"""This process's place in the job, or in a group of its ranks."""
import os
from typing import Dict, List, Sequence

from tf_ascend.device import rank_table
from tf_ascend.device.ranks import rank, size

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
    return len(_members(group))


def get_rank_id(group: str = WORLD) -> int:
    return get_group_rank_from_world_rank(rank(), group)


def get_local_rank_size(group: str = WORLD) -> int:
    return len(_on_this_server(group))


def get_local_rank_id(group: str = WORLD) -> int:
    return _on_this_server(group).index(rank())


def get_world_rank_from_group_rank(group: str, group_rank_id: int) -> int:
    return _members(group)[group_rank_id]


def get_group_rank_from_world_rank(world_rank_id: int, group: str) -> int:
    return _members(group).index(world_rank_id)


def _members(group: str) -> List[int]:
    if group != WORLD and group not in _groups:
        raise ValueError(f"create_group has made no group {group!r}")
    return _groups.get(group, list(range(size())))


def _on_this_server(group: str) -> List[int]:
    path = os.environ.get("RANK_TABLE_FILE")
    if size() == 1 or not path:
        return _members(group)
    devices = rank_table.read(path).devices
    return [member for member in _members(group) if devices[member].server == devices[rank()].server]
