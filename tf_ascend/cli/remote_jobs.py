"""The actions of `tf-ascend modelarts` that use the platform's API: submit, status, logs and stop."""
import argparse
import contextlib
import datetime
import itertools
import shlex
import sys
from pathlib import Path
from typing import Any, Dict

from tf_ascend.base.errors import UserError
from tf_ascend.cli.output import add_json_flag, print_json
from tf_ascend.jobs.modelarts.remote.client import STOPPABLE, Client, RefusedError, Status

_UNTRIED = "note: this command has never met the real platform, only a test server. Check the job in the console."
_LISTED = 20


def add_actions(actions: Any) -> None:
    def add(name: str, summary: str, **settings: Any) -> argparse.ArgumentParser:
        return actions.add_parser(name, help=summary, description=summary, **settings)

    submit = add("submit", "upload a code folder and start a paid job", epilog="--name=value after -- goes to the job.")
    submit.add_argument("folder", type=Path, metavar="DIR", help="the folder that holds train_npu.py")
    submit.add_argument("--data_url", metavar="URL", help="the input, as obs://bucket/path")
    submit.add_argument("--train_url", required=True, metavar="URL", help="the output, likewise")
    submit.add_argument("--hours", type=int, default=1, metavar="N", help="stop the job after N hours (default 1)")
    submit.add_argument("--cards", type=int, metavar="N", help="take the flavor with N cards (default 1)")
    submit.add_argument("--flavor", metavar="ID", help="take this flavor")
    image = submit.add_mutually_exclusive_group()
    image.add_argument("--engine", metavar="VERSION", help="a preset engine (default: the one for TF_ASCEND_CANN)")
    image.add_argument("--image", metavar="ORG/NAME:TAG", help="a custom image in SWR")
    submit.add_argument("--name", help="the job's name (default: the folder's, with a digest of the job)")
    submit.add_argument("--yes", action="store_true", help="do not ask first")
    submit.add_argument("--dry-run", action="store_true", help="check and show the job, but upload and create nothing")
    add_json_flag(submit)

    status = add("status", "show a job's state, or list the newest jobs")
    status.add_argument("job", nargs="?", metavar="JOB", help="its name or ID")
    add_json_flag(status)

    logs = add("logs", "print a job's log, and the cause if it failed")
    logs.add_argument("job", metavar="JOB", help="its name or ID")
    logs.add_argument("-f", "--follow", action="store_true", help="go on until the job ends")

    add("stop", "stop a job").add_argument("job", metavar="JOB", help="its name or ID")


def run(args: argparse.Namespace) -> int:
    client = Client()
    print(_UNTRIED, file=sys.stderr)
    return {"submit": _submit, "status": _status, "logs": _logs, "stop": _stop}[args.action](client, args)


def _submit(client: Client, args: argparse.Namespace) -> int:
    from tf_ascend.jobs.modelarts.remote.plan import Order, make_plan
    from tf_ascend.jobs.modelarts.remote.submit import check_new, submit

    plan = make_plan(client, Order(*(getattr(args, field) for field in Order._fields)))
    check_new(client, plan)
    card_hours = plan.flavor.cards * plan.hours
    rows = {
        "Job": plan.name,
        "Code": f"{plan.folder}, uploaded to {plan.code_url}",
        "Data": plan.data_url or "none",
        "Output": plan.train_url + (" (not empty: the job starts from these files)" if plan.resumes else ""),
        "Log": plan.log_url,
        "Flags": " ".join(shlex.quote(f"--{name}={value}") for name, value in plan.parameters.items()) or "none",
        "Engine": plan.engine.get("image_url") or plan.engine["engine_version"],
        "Flavor": f"{plan.flavor.id} ({plan.flavor.name})",
        "Limit": f"stopped after {plan.hours} hour(s), finished or not; see --hours",
        "Billed": f"{plan.flavor.cards} card(s) while it runs, at most {card_hours} card-hour(s), and storage in OBS. "
                  f"The console has the price of {plan.flavor.billing_code or plan.flavor.id}.",
    }
    print("\n".join(f"{name:8}{text}" for name, text in rows.items()), file=sys.stderr if args.json else sys.stdout,
          flush=True)
    job = submit(client, plan) if not args.dry_run and (args.yes or _agrees()) else None
    if args.json:
        print_json(job=job and _as_json(job), request=plan.request(), max_card_hours=card_hours)
    elif job:
        print(f"\nCreated {job.name}, with the ID {job.id}.\n"
              f"Follow it:  tf-ascend modelarts logs --follow {job.id}\nStop it:    tf-ascend modelarts stop {job.id}")
    else:
        print("\nNothing was uploaded or created.")
    return 0 if job or args.dry_run else 1


def _agrees() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        raise UserError("a paid job needs your consent, and there is no terminal to ask in. Add --yes.")
    print("Start this paid job? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes", "是")


def _status(client: Client, args: argparse.Namespace) -> int:
    if args.job is None:
        jobs = list(itertools.islice(client.jobs(), _LISTED))
        if args.json:
            print_json(jobs=[_as_json(job) for job in jobs])
        else:
            print("\n".join(f"{job.id}  {job.phase:12}{_duration(job):>9}  {job.name}" for job in jobs) or "No jobs.")
        return 0
    job = client.find(args.job)
    if args.json:
        print_json(job=_as_json(job))
    else:
        print(_describe(job))
        if job.has_failed():
            print(f"Find the cause:  tf-ascend modelarts logs {job.id}")
    return int(job.has_failed())


def _logs(client: Client, args: argparse.Namespace) -> int:
    from tf_ascend.jobs.modelarts.remote.logs import show_log

    job = client.find(args.job)
    try:
        job, findings = show_log(client, job, args.follow)
    except KeyboardInterrupt:
        print(f"\ntf-ascend: the job was not stopped. To stop it: tf-ascend modelarts stop {job.id}", file=sys.stderr)
        raise
    print("\n\n".join([_describe(job), *map(str, findings)]), file=sys.stderr)
    return int(job.phase != "Completed" if args.follow else job.has_failed())


def _stop(client: Client, args: argparse.Namespace) -> int:
    job = client.find(args.job)
    if job.phase in STOPPABLE:
        try:
            client.stop(job.id)
        except RefusedError:
            with contextlib.suppress(UserError):
                job = client.status(job.id)
            if job.phase in STOPPABLE:  # Otherwise it ended meanwhile, or an earlier try got through.
                raise
        else:
            print(f"Asked the platform to stop {job.name}. Check with: tf-ascend modelarts status {job.id}")
            return 0
    print(f"{job.name} is {job.phase} already.")
    return 0


def _describe(job: Status) -> str:
    text = f"{job.name} is {job.phase}. It ran for {_duration(job)}"
    text += f", and ended with status {job.exit_code}." if job.exit_code else "."
    if job.message:
        text += f"\nThe platform says: {job.message}"
    if job.train_url and job.has_ended():
        text += f"\nFetch its output:  tf-ascend copy {shlex.quote(job.train_url)} result"
    return text


def _duration(job: Status) -> str:
    return str(datetime.timedelta(seconds=job.seconds))


def _as_json(job: Status) -> Dict[str, Any]:
    return {name: value for name, value in job._asdict().items() if name != "tasks"}
