"""The `tf-ascend` command. Each subcommand is a module here with `add_arguments(parser)` and `run(args)`."""
import codecs
import importlib
import io
import os
import sys
from typing import Optional, Sequence

from tf_ascend import __version__
from tf_ascend.base.errors import UserError
from tf_ascend.cli.parser import Parser

COMMANDS = {
    "port": "take a script to a delivery: a verdict, launchers and a packed job",
    "run": "run an unedited script with every session configured",
    "train": "train lenet, alexnet or memnet and keep the record",
    "train-script": "train your own script and keep the record, as port's launchers do",
    "check": "list porting faults without running anything",
    "convert": "port the source; prints a diff unless --write is given",
    "launch": "start a script once per device",
    "modelarts": "pack a job, try it here, and submit, follow or stop it",
    "copy": "copy files and folders to and from OBS",
    "compare": "find the first op that differs between two dumps",
    "overflow": "find what float16 cannot hold in a dump",
    "smi": "show the NPUs and their load",
    "doctor": "check this machine's set-up",
    "explain": "find the cause of a failed job in its log",
}
_DEPENDENCIES = {"bs4": "beautifulsoup4", "h5py": "h5py", "importlib_metadata": "importlib-metadata",
                 "libcst": "libcst", "numpy": "numpy", "tqdm": "tqdm"}


def main(argv: Optional[Sequence[str]] = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or words[0] not in COMMANDS:
        overview = _overview()
        overview.parse_args(words[:1])  # Exits after the help, the version or an error.
        overview.print_help(sys.stderr)
        return 2
    if isinstance(sys.stdout, io.TextIOWrapper) and words[0] != "run" and (
            sys.stdout.errors == "strict" or codecs.lookup(sys.stdout.encoding).name == "ascii"):
        sys.stdout.reconfigure(errors="backslashreplace")  # A Chinese path must not crash a Western console.
    name = words[0]
    try:
        command = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")  # Only one, to start quickly.
        parser = Parser(prog=f"tf-ascend {name}", description=command.__doc__)
        command.add_arguments(parser)
        return command.run(parser.parse_args(words[1:]))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit fails again.
        return 141
    except (UserError, OSError) as error:
        problem = str(error)
    except ModuleNotFoundError as error:  # A bare checkout has none of our dependencies.
        if error.name not in _DEPENDENCIES:
            raise
        package = _DEPENDENCIES[error.name]
        problem = f"this Python lacks {package}. Add it with: {sys.executable} -m pip install {package}"
    print(f"tf-ascend {name}: {problem}", file=sys.stderr)
    return 2


def _overview() -> Parser:
    parser = Parser(prog="tf-ascend", description="Train TensorFlow 1.15 scripts on Ascend NPUs.")
    parser.add_argument("--version", action="version", version=f"tf-ascend {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
