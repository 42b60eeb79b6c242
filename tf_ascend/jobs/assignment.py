"""Which ranks run on this server, on which cards, and the variables that tell them so.

A rank table holds physical ids: the N of /dev/davinciN. A process names its card by the logical id: its position
among the cards that it can see. In a container that was given only card 3, they are 3 and 0.
"""
import os
import socket
from pathlib import Path
from typing import Dict, List, Mapping, NamedTuple, Optional, Sequence

from tf_ascend.base.errors import UserError
from tf_ascend.base.files import PathLike, write_json
from tf_ascend.device import rank_table, ranks
from tf_ascend.device.rank_table import Device, RankTable
from tf_ascend.target import find_target
from tf_ascend.target.chip import A2, A3, A950, FIRST_910
from tf_ascend.target.installation import backend_name, device_nodes

MOST_CARDS = 64  # Four times the largest server, so that a slip of the finger cannot flood the machine.


class RankAssignment(NamedTuple):
    rank: int
    size: int
    local_rank: int
    device_id: int  # Logical.
    table: Optional[Path]
    uses_cm_variables: bool = False  # Another launcher started the job by them.

    def environment(self, inherited: Mapping[str, str]) -> Dict[str, str]:
        """Returns `inherited` with this rank's variables, and without any that would start HCCL in another way."""
        unwanted = ranks.TABLE_VARIABLES if self.uses_cm_variables else ranks.CM_VARIABLES
        values = {
            "RANK_ID": self.rank, "RANK_SIZE": self.size, "LOCAL_RANK": self.local_rank, "RANK_TABLE_FILE": self.table,
            "ASCEND_DEVICE_ID": self.device_id, "DEVICE_ID": self.device_id,
            "JOB_ID": os.environ.get("JOB_ID") or 10087,  # NPUEstimator insists on one; this is the customary value.
        }
        return {name: str(value) for name, value in {**inherited, **values}.items()
                if value is not None and name not in unwanted}


def assign_ranks(
    cards: Optional[int], folder: PathLike, table: Optional[PathLike] = None, *,
    device_ids: Optional[Sequence[int]] = None, server: Optional[str] = None,
) -> List[RankAssignment]:
    """Returns this server's ranks. A table that has to be generated or converted is written in `folder`.

    `cards=None` stands for a process that a launcher has already given a rank.
    """
    inherited = os.environ.get("RANK_TABLE_FILE")
    if cards is None:
        given = Path(inherited) if inherited else None
        return [RankAssignment(ranks.rank(), ranks.size(), ranks.local_rank(), ranks.device_id(), given,
                               ranks.uses_cm_variables())]
    if cards < 1:
        raise UserError(f"cannot train on {cards} cards. Ask for at least one.")
    if device_ids and not cards == len(device_ids) == len(set(device_ids)):
        raise UserError(f"{cards} cards were asked for, but the devices named are {device_ids}. Name each card once.")
    if table and device_ids:
        raise UserError("a rank table names its own devices. Give the table or the devices, not both.")
    if cards == 1 and not table:
        return [RankAssignment(0, 1, 0, device_ids[0] if device_ids else ranks.device_id(), None)]
    source = None if device_ids else table or inherited
    if not source and ranks.cm_job_spans_servers():
        raise UserError("the CM_* variables describe a job on several servers, and this one would train alone. "
                        "Name a rank table of all the servers, or unset CM_CHIEF_IP to train on this one.")
    layout = rank_table.read(source) if source else _generate(device_ids or range(cards))
    local = layout.on(_this_server(layout, server))
    if cards not in (len(local), layout.size):
        raise UserError(
            f"{cards} cards were asked for, but the rank table {source} gives this server {len(local)}. "
            "Ask for that many, or name no table (unset RANK_TABLE_FILE) to have one generated.")
    _check_card_set(device_ids if device_ids and not _visible_cards() else [device.physical_id for device in local])
    logical_ids = device_ids or _logical_ids(local)
    content = rank_table.restated(source) if source else layout.to_json()
    file = rank_table.locate(source) if source and not content else Path(folder, "rank_table.json")
    if content:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_json(file, content)
    return [
        RankAssignment(device.rank, layout.size, local_rank, logical_id, file.absolute())
        for local_rank, (device, logical_id) in enumerate(zip(local, logical_ids))]


def _visible_cards() -> List[int]:
    """The physical ids of the cards in use, in logical order. Empty where the NPU is not in use."""
    if backend_name() != "npu":
        return []
    suffixes = (node.name[len("davinci"):] for node in device_nodes())
    cards = sorted(int(suffix) for suffix in suffixes if suffix.isdecimal())  # Not davinci_manager.
    chosen = os.environ.get("ASCEND_RT_VISIBLE_DEVICES", "").replace(",", " ").split()
    return [card for position, card in enumerate(cards) if not chosen or str(position) in chosen]


def _generate(logical_ids: Sequence[int]) -> RankTable:
    if len(logical_ids) > MOST_CARDS:
        raise UserError(f"{len(logical_ids)} cards are over the limit of {MOST_CARDS} a server. Ask for fewer.")
    visible = _visible_cards()
    if not visible:
        return rank_table.invented(len(logical_ids))
    if max(logical_ids) >= len(visible):
        raise UserError(
            f"device {max(logical_ids)} was asked for, but only devices 0 to {len(visible) - 1} are visible here. "
            "Ask for fewer cards.")
    chip = find_target().chip.name
    if chip == A950.name:
        raise UserError("the 950 needs a rank table of version 2.0, which cannot be generated. Set RANK_TABLE_FILE.")
    return rank_table.from_hccn([visible[logical_id] for logical_id in logical_ids], rank_table.HCCN_CONF,
                                needs_addresses=chip not in (A2.name, A3.name))


def _check_card_set(physical_ids: Sequence[int]) -> None:
    """The first 910 links its cards in two groups of four."""
    target, count = find_target(), len(physical_ids)
    groups = {card // 4 for card in physical_ids}
    if target.backend == "plain" or target.chip.name != FIRST_910.name or count == 8:
        return
    if count not in (1, 2, 4) or len(groups) > 1:
        other = "" if target.backend == "npu" else " To rehearse for a later chip, set TF_ASCEND_CHIP=A2."
        raise UserError(f"the first 910 cannot train on the cards {list(physical_ids)}. Use 8 cards a server, or 1, 2 "
                        f"or 4 from within 0-3 or within 4-7.{other}")


def _logical_ids(devices: Sequence[Device]) -> List[int]:
    """Without real cards, the server is taken to see just the table's, as a ModelArts container does."""
    visible = _visible_cards() or sorted(device.physical_id for device in devices)
    for device in devices:
        if device.physical_id not in visible:
            raise UserError(
                f"the rank table gives rank {device.rank} the card {device.physical_id}, but the physical ids here "
                f"are {visible}. Correct the table, or name none to have one generated.")
    return [visible.index(device.physical_id) for device in devices]


def _this_server(table: RankTable, named: Optional[str]) -> str:
    servers = table.servers
    if named is not None:
        found = [server for server in servers if server == named]
    elif len(servers) == 1:
        found = servers
    else:
        found = [server for server in servers if _is_here(server) or _is_here(table.on(server)[0].host_ip)]
    if len(found) != 1:
        raise UserError(
            f"cannot tell which of the rank table's servers ({', '.join(servers)}) this is. "
            "Name one of them with `tf-ascend launch --server`.")
    return found[0]


def _is_here(name: str) -> bool:
    if not rank_table.is_address(name):
        return name == socket.gethostname()
    try:  # Only an address of this machine can be bound. Nothing is sent.
        with socket.socket(socket.AF_INET6 if ":" in name else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind((name, 0))
    except OSError:
        return False
    return True
