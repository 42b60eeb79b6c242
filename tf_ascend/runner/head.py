"""The process of `run` itself: it starts the family, runs the script and decides the status."""
import os
import sys
import threading
from typing import Callable

from tf_ascend.base.errors import UserError
from tf_ascend.options.run_flags import RunFlags
from tf_ascend.runner import children, script, summary
from tf_ascend.runner.adopt import Member
from tf_ascend.runner.family import COMMAND_FAILED, DUMPED, FAILED, STARTED, Family


def run_script(main: Callable[[], None], flags: RunFlags) -> int:
    """Runs what `script.prepare` gave, and returns the status. If the script fails, its SystemExit gets through."""
    outer = Family.inherited()
    places = {name: os.path.abspath(os.path.expanduser(path))
              for name, path in (("dump", flags.dump), ("load", flags.load)) if path}
    flags = flags._replace(**places)  # type: ignore  # A child may start in another folder.
    if outer:
        flags = flags.under(outer.flags)
    if os.environ.get("TF_ASCEND_REPORT"):
        os.environ["TF_ASCEND_REPORT"] = os.path.abspath(os.environ["TF_ASCEND_REPORT"])
    member = Member(Family.new(flags), outer)
    member.last_word = lambda status: status or _status_of_children(member)
    children.wrap_pythons(member.family.folder / "bin")
    if flags.dump:
        member.start_dump()
    summary.sum_up_at_exit()
    head = os.getpid()
    try:
        script.execute(main)
    except SystemExit as end:  # How tf.app.run ends a script that went well, too.
        if end.code:
            raise
    if os.getpid() != head:
        return 0
    for thread in threading.enumerate():  # Python waits for these too, and they may still train.
        if not thread.daemon and thread is not threading.current_thread() and _may_train_on(member):
            thread.join()
    if _status_of_children(member):
        return 1
    member.end_dump()
    if flags.dump and not member.family.noted(DUMPED):
        steps = member.whole_report()["training"]["steps"]
        raise UserError(f"nothing was dumped: the script ran {steps} training steps, and step {flags.dump_step or 0} "
                        "was asked for (they count from 0). Choose an earlier one, or use tf_ascend.dumper for other "
                        "runs.")
    return 0


def _may_train_on(member: Member) -> bool:
    """Returns whether more training could change the status."""
    return bool(member.family.flags.dump or member.family.noted(FAILED) or member.family.noted(COMMAND_FAILED))


def _status_of_children(member: Member) -> int:
    """Returns 1, and says why, if a child failed and nothing trained."""
    family = member.family
    failed = family.noted(FAILED)
    for pid, name in family.noted(STARTED).items():
        if _is_alive(pid):
            print(f"tf_ascend: warning: {name} still runs, so the report lacks its work. Have the script wait for it.",
                  file=sys.stderr)
        else:
            failed[pid] = name
    report = member.whole_report()
    if not failed and not report["graphs"]:  # Where an evaluation has run, a failed `mkdir` does not matter.
        failed = family.noted(COMMAND_FAILED)
    if report["training"]["steps"] or not failed:
        return 0
    print(f"tf-ascend run: nothing trained, and a child failed: {', '.join(dict.fromkeys(failed.values()))}. "
          "Its own output or log has the cause.", file=sys.stderr)
    return 1


def _is_alive(pid: int) -> bool:
    if os.name != "posix":  # On Windows, the signal would end it.
        return False
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
