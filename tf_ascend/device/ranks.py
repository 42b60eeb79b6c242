"""This process's place in its job, read from the variables that launchers set."""
import glob
import os
from typing import Optional

from tf_ascend.base.errors import UserError

# HCCL starts from one of these two kinds of variable. With both, it stays off and each rank trains alone.
TABLE_VARIABLES = ("RANK_TABLE_FILE", "RANK_SIZE", "RANK_ID")
CM_VARIABLES = ("CM_CHIEF_IP", "CM_CHIEF_PORT", "CM_CHIEF_DEVICE", "CM_WORKER_SIZE", "CM_WORKER_IP")


def size() -> int:
    """Returns the number of processes in the job: `RANK_SIZE` or `CM_WORKER_SIZE`, else 1.

    >>> tf_ascend.size()
    1
    """
    name = "CM_WORKER_SIZE" if uses_cm_variables() else "RANK_SIZE"
    return _number(name, "HOROVOD_SIZE", least=1) or 1


def rank() -> int:
    """Returns this process's number in the job, from 0 to `size() - 1`: `RANK_ID`, but always 0 in a job of one.

    >>> my_files = ["a", "b", "c"][tf_ascend.rank()::tf_ascend.size()]
    """
    count = size()
    if count == 1:
        return 0  # One-card scripts often set RANK_ID to the device's id.
    if uses_cm_variables():
        return _cm_rank(count)
    number = _number("RANK_ID", "HOROVOD_RANK")
    if number is None or number >= count:
        raise UserError(
            f"the job has {count} ranks, but RANK_ID is {'not set' if number is None else number}. "
            f"Start it with `tf-ascend launch -n {count}`, or unset RANK_SIZE to train on one card.")
    return number


def uses_cm_variables() -> bool:
    """Returns whether the CM_* variables describe a job of several ranks. Raises if they would leave HCCL off."""
    has_table = _is_set("RANK_TABLE_FILE") or _is_set("RANK_SIZE")
    if has_table and not _is_set("CM_CHIEF_IP"):
        return False  # The adapter then reads none of them.
    if max(_number(name) or 1 for name in ("CM_WORKER_SIZE", "RANK_SIZE")) == 1:
        return False
    if has_table:
        raise UserError("CM_CHIEF_IP is set beside RANK_SIZE or RANK_TABLE_FILE, so HCCL would stay off and each rank "
                        "would train alone. Unset one kind, or start the job with `tf-ascend launch`.")
    missing = [name for name in CM_VARIABLES[:3] if not _is_set(name)]
    if missing:
        raise UserError(f"CM_WORKER_SIZE is set without {' and '.join(missing)}, so HCCL would stay off and each rank "
                        "would train alone. Set all the CM_* variables, or start the job with `tf-ascend launch`.")
    return True


def cm_job_spans_servers() -> bool:
    """Returns whether the CM_* variables show that the job has ranks on another server."""
    chief, worker = (os.environ.get(name, "").strip() for name in ("CM_CHIEF_IP", "CM_WORKER_IP"))
    count = _number("CM_WORKER_SIZE") or 1
    here = _number("CM_LOCAL_WORKER") or len(glob.glob("/dev/davinci[0-9]*")) or 8
    return bool(chief) and count > 1 and (worker not in ("", chief) or count > here)


def _cm_rank(count: int) -> int:
    """HCCL numbers such ranks only once they meet. On one server's first cards, it follows the device ids."""
    number = _number("ASCEND_DEVICE_ID", "DEVICE_ID")
    if number is None or number >= count or cm_job_spans_servers():
        raise UserError(
            f"the CM_* variables describe {count} ranks, but not which one this is. That is known only on one server, "
            f"with ASCEND_DEVICE_ID from 0 to {count - 1}. Start the job with `tf-ascend launch`, and give it a rank "
            "table for several servers.")
    return number


def local_rank() -> int:
    """Returns this process's number among those on its server: `LOCAL_RANK`, else the logical device id.

    >>> fetches_the_data = tf_ascend.local_rank() == 0
    """
    if size() == 1:
        return 0
    number = _number("LOCAL_RANK", "HOROVOD_LOCAL_RANK", "ASCEND_DEVICE_ID", "DEVICE_ID")
    return rank() if number is None else number


def device_id() -> int:
    """Returns the logical id of the card that the adapter will open."""
    return _number("ASCEND_DEVICE_ID", "DEVICE_ID") or 0


def _is_set(name: str) -> bool:
    return bool(os.environ.get(name, "").strip())


def _number(*names: str, least: int = 0) -> Optional[int]:
    """Returns the value of the first of these variables that is set."""
    for name in names:
        text = os.environ.get(name, "").strip()
        if not text:
            continue
        if not text.isdecimal() or int(text) < least:
            raise UserError(f"{name} is {text!r}. Set it to a whole number from {least}, or unset it.")
        return int(text)
    return None
