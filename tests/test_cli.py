"""What all commands have in common."""
import pytest

from tests.support import cli, python
from tf_ascend.cli import COMMANDS, main

SHOWS_IMPORTS = """
import atexit, sys
from tf_ascend.cli import main
atexit.register(lambda: print("tensorflow" in sys.modules))
main(sys.argv[1:])
"""


@pytest.mark.parametrize("name", COMMANDS)
def test_help_loads_no_tensorflow(name):
    done = python("-c", SHOWS_IMPORTS, name, "--help")
    assert done.returncode == 0 and done.stdout.startswith(f"usage: tf-ascend {name}")
    assert done.stdout.endswith("False\n")


@pytest.mark.parametrize("flag", ["-h", "--help"])
def test_only_the_long_help_has_the_details(flag, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["modelarts", "pack", flag])
    shown = capsys.readouterr().out
    assert "--data-flag NAME" in shown and ("### What is packed" in shown) == (flag == "--help")


@pytest.mark.parametrize("args", [["chek"], ["--nothing"], ["smi", "--nothing"]])
def test_a_wrong_call_gets_one_line_and_status_2(args):
    done = cli(*args)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


@pytest.mark.parametrize("args", [["check", __file__], ["compare", "a.h5", "b.h5"]])
def test_a_missing_dependency_is_named(args):
    done = python("-S", "-m", "tf_ascend", *args)  # Without site-packages.
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "-m pip install" in done.stderr
