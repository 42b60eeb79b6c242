"""Build the code folder of a ModelArts training job, try it on this machine, and run it on the platform."""
import argparse
import os
import shlex
import sys
from pathlib import Path
from typing import Any, List, Tuple

from tf_ascend.cli import remote_jobs
from tf_ascend.cli.output import add_json_flag, print_json
from tf_ascend.cli.parser import Parser
from tf_ascend.options.run_flags import RunFlags, add_run_flags
from tf_ascend.storage.addresses import local_folder
from tf_ascend.target import find_target
from tf_ascend.target.engines import describe_engine, engine_for

_NEXT_STEPS = """
Try it here:  tf-ascend modelarts try {quoted} --data_url=DATA --train_url=OUTPUT
Submit it:    tf-ascend modelarts submit {quoted} --data_url=obs://BUCKET/DATA --train_url=obs://BUCKET/OUTPUT

Or upload it: tf-ascend copy {quoted} {upload}
In the console, create an algorithm:
  AI engine        {image}
  Code directory   /BUCKET/{name}/
  Boot file        /BUCKET/{name}/{boot_file}
  Input            parameter data_url
  Output           parameter train_url
Then create a training job from it:
  data_url         the folder in OBS that holds the data
  train_url        a folder in OBS for the results; turn Predownload on, so that a restart resumes
  Resource type    Ascend
  Job log path     another folder in OBS"""


class _Action(Parser):
    """Leaves the words for the job in `arguments`: those after --, and for `try` all that it does not know."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Tuple[Any, List[str]]:
        end = [*args, "--"].index("--")
        parsed, unknown = super().parse_known_args(args[:end], namespace)
        if unknown and "code" not in parsed:
            self.error(f"{unknown[0]} is not known. The trainer's own flags go after --")
        parsed.arguments = [*unknown, *args[end + 1:]]
        return parsed, []


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION", parser_class=_Action)
    summary = "write a job's code folder"
    pack = actions.add_parser("pack", help=summary, description=summary, epilog="Words after -- go to the trainer.")
    pack.add_argument("what", metavar="MODEL|SCRIPT", help="lenet, alexnet, memnet, or your .py or .sh file")
    pack.add_argument("--out", required=True, type=local_folder, metavar="DIR", help="the folder to write")
    add_project_flags(pack, "the script's own")
    add_run_flags(pack)
    add_json_flag(pack)

    summary = "run a code folder here as the platform would"
    trial = actions.add_parser("try", help=summary, description=summary, epilog="Other flags go to the job.")
    trial.add_argument("code", type=Path, metavar="DIR", help="the folder that holds train_npu.py")
    trial.add_argument("--data_url", metavar="URL", help="the input: a local path or obs://bucket/path")
    trial.add_argument("--train_url", required=True, metavar="URL", help="the output, likewise")
    trial.add_argument("--cards", type=int, default=1, metavar="N", help="copies of the boot file to start (default 1)")
    trial.add_argument("--old-platform", action="store_true",
                       help="hand OBS addresses to the job, as the older platform does, in place of copying for it")

    remote_jobs.add_actions(actions)


def add_project_flags(parser: argparse.ArgumentParser, project: str) -> None:
    """Adds the flags that say what a job takes, and how it gets its paths. `project` describes the default."""
    parser.add_argument("--project", type=Path, metavar="DIR", help=f"the folder to take (default: {project})")
    parser.add_argument("--include", action="append", default=[], type=Path, metavar="PATH",
                        help="take this file or link, although it is hidden, holds a key or leaves the project")
    for side in ("data", "output"):
        parser.add_argument(f"--{side}-flag", action="append", default=[], metavar="NAME",
                            help=f"the script's flag for its {side} path, without dashes")
        parser.add_argument(f"--{side}-dir", action="append", default=[], metavar="DIR",
                            help=f"a relative folder that the script has hard-coded for its {side}")


def run(args: argparse.Namespace) -> int:
    return {"pack": _pack, "try": _try}.get(args.action, remote_jobs.run)(args)


def _pack(args: argparse.Namespace) -> int:
    from tf_ascend.jobs.modelarts.boot import Paths
    from tf_ascend.jobs.modelarts.pack import BOOT_FILE, pack, summary

    target = find_target()
    paths = Paths(args.data_flag, args.output_flag, args.data_dir, args.output_dir)
    packed = pack(args.what, args.out, args.arguments, paths, args.project, args.include,
                  RunFlags().updated(args.run_flags))
    if packed.paths and not (packed.paths.data_flags or packed.paths.data_dirs):
        print("warning: the script will not see the job's data. See --data-flag and --data-dir.", file=sys.stderr)
    if packed.paths and not (packed.paths.output_flags or packed.paths.output_dirs):
        print("note: only what the script writes inside its project is kept, in train_url/beside_script. For any "
              "other place, see --output-flag and --output-dir.", file=sys.stderr)
    if args.json:
        print_json(folder=str(packed.folder), boot_file=BOOT_FILE, image=engine_for(target), **summary.as_json(packed))
    else:
        name = packed.folder.name
        print(summary.as_text(packed))
        print(_NEXT_STEPS.format(name=name, image=describe_engine(target), boot_file=BOOT_FILE,
                                 quoted=shlex.quote(os.fspath(args.out)), upload=shlex.quote(f"obs://BUCKET/{name}/")))
    return 0


def _try(args: argparse.Namespace) -> int:
    from tf_ascend.jobs.modelarts.trial import Trial, try_job

    return try_job(Trial(args.code, args.data_url, args.train_url, args.cards, args.old_platform, args.arguments))
