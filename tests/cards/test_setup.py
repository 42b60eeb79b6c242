"""The launchers' choice of Python, and the wheel. Nothing here reaches the network."""
import glob
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT, environment, python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the launchers are for Linux")


@pytest.fixture
def checkout(tmp_path):
    """The set-up scripts alone, on a machine whose PATH holds the basic tools and no Python."""
    if glob.glob("/usr/local/python3.[7-9]*"):
        pytest.skip("this machine has a Python where the scripts look whatever PATH says")
    root = tmp_path / "my 目录"
    shutil.copytree(ROOT / "run_scripts", root / "run_scripts", ignore=shutil.ignore_patterns("output"))
    shutil.copy(ROOT / "setup.py", root)
    (tmp_path / "bin").mkdir()
    for tool in ("bash", "cat", "cksum", "dirname", "flock", "mktemp", "rm", "touch"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    program(tmp_path / "bin" / "uname", "echo x86_64")
    return root


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def source(checkout, shown="$PYTHON", **variables):
    home = checkout.parent
    env = environment(**{
        "PATH": home / "bin", "HOME": home, "PYENV_ROOT": None, "PYTHONPATH": None, "TF_ASCEND_PYTHON": None,
        "ASCEND_OPP_PATH": None, "TF_ASCEND_BACKEND": "rehearsal", **variables})
    script = f'source "$0/run_scripts/python.sh"; echo "{shown}"'
    return subprocess.run(["bash", "-euc", script, checkout], env=env, capture_output=True, encoding="utf-8")


def assert_refused(result, cause):
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1) and cause in result.stderr


def test_a_python_with_tensorflow_is_found_behind_a_dead_shim(checkout):
    program(checkout.parent / "bin" / "python3", "exit 127")
    python_with(checkout.parent, "python3.7", "1.15.5")
    assert source(checkout, "$PYTHON $PYTHONPATH").stdout == f"python3.7 {checkout}\n"
    assert not (checkout / ".venv").exists()


def test_the_python_that_has_the_adapter_wins_and_nothing_is_installed(checkout):
    home = checkout.parent
    python_with(home, "python3", "1.15.5")
    python_with(home, "python3.7", "1.15.5", "npu_bridge")
    assert source(checkout, extra="horovod").stdout == "python3.7\n"
    assert not (checkout / ".venv").exists()


def test_canns_script_is_loaded_once_and_may_be_careless(checkout):
    program(checkout.parent / "Ascend/ascend-toolkit/set_env.sh", "false; export ASCEND_OPP_PATH=/new$NEVER_SET")
    shown, chosen = "$ASCEND_OPP_PATH ${-//[^eu]}", {"TF_ASCEND_PYTHON": sys.executable}
    assert source(checkout, shown, **chosen).stdout == "/new eu\n"
    assert source(checkout, shown, ASCEND_OPP_PATH="/old", **chosen).stdout == "/old eu\n"


@pytest.mark.parametrize("body", ["exit 127", "exit 0", f'exec "{sys.executable}" -S "$@"'])
def test_a_wrong_python_gets_one_line(checkout, body):
    program(checkout / "wrong", body)
    assert_refused(source(checkout, TF_ASCEND_PYTHON=checkout / "wrong"), "TF_ASCEND_PYTHON")


def test_where_tensorflow_cannot_be_had_one_line_says_so(checkout):
    assert_refused(source(checkout), "needs Python 3.7")
    program(checkout.parent / "bin" / "uname", "echo aarch64")
    assert_refused(source(checkout), "2.15 needs 3.9 to 3.11")


def python_with(home, name, tensorflow, *modules):
    """Puts a Python on PATH that seems to have these packages."""
    site = home / f"site-{name}"
    for module in ("tensorflow", *modules):
        program(site / module / "__init__.py", "")
    program(site / "google/protobuf/__init__.py", "__version__ = '3.19.6'")
    (site / f"tensorflow-{tensorflow}.dist-info").mkdir()
    program(home / "bin" / name, f'PYTHONPATH="{site}:$PYTHONPATH" exec "{sys.executable}" -S "$@"')


def test_tensorflow_2_15_is_taken_only_where_1_15_cannot_be_had(checkout):
    python_with(checkout.parent, "python3", "2.15.1")
    program(checkout.parent / "bin" / "uname", "echo arm64")
    result = source(checkout)
    assert result.stdout == "python3\n" and "python3 has 2.15 instead" in result.stderr
    python_with(checkout.parent, "python3.7", "1.15.5")
    result = source(checkout)
    assert (result.stdout, result.stderr) == ("python3.7\n", "")


def test_cann_9_and_its_adapter_for_tensorflow_2_are_found(checkout):
    home = checkout.parent
    program(home / "Ascend/cann/set_env.sh", "export ASCEND_OPP_PATH=/nine")
    program(home / "Ascend/tfplugin/npu_device/__init__.py", "")
    python_with(home, "python3", "1.15.5")
    python_with(home, "python", "2.6.5")
    assert source(checkout, "$PYTHON $ASCEND_OPP_PATH").stdout == "python /nine\n"


def test_on_arm_a_venv_is_made_from_a_later_python(checkout):
    home = checkout.parent
    python_with(home, "made", "2.15.1")
    program(home / "new/bin/python", '[ "$2" = pip ] || exec made "$@"')
    program(home / "bin/python3.7", "echo '(3, 7)'")
    program(home / "bin/python3.10",
            f"""echo '(3, 10)'; [ "$2" != venv ] || {shutil.which("cp")} -r "{home}/new" "$4" """)
    program(home / "bin/uname", "echo aarch64")
    for _ in range(2):
        result = source(checkout)
        assert result.stdout == f"{checkout}/.venv/bin/python\n" and "has 2.15 instead" in result.stderr
    assert "installing" not in result.stderr


def test_a_users_own_venv_is_never_replaced(checkout):
    program(checkout / ".venv" / "bin" / "python", "echo '(3, 11)'")
    assert_refused(source(checkout), "Move it away")
    assert (checkout / ".venv" / "bin" / "python").exists()


def test_the_wheel_has_one_top_level_name_and_trains_outside_the_checkout(tmp_path):
    pytest.importorskip("wheel")
    copy, site = tmp_path / "copy", tmp_path / "site"
    copy.mkdir()
    for name in ("tf_ascend", "models", "datasets"):
        shutil.copytree(ROOT / name, copy / name)
    for name in ("setup.py", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    built = python("setup.py", "-q", "bdist_wheel", cwd=copy)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(copy.glob("dist/*.whl"))) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(site)
    prefixes = {"tf_ascend": "", "models": "tf_ascend/_bundled/", "datasets": "tf_ascend/_bundled/"}
    assert names == {
        prefix + path.relative_to(copy).as_posix() for folder, prefix in prefixes.items()
        for path in (copy / folder).rglob("*") if path.is_file() and path.suffix != ".pyc"}
    trained = python("-m", "tf_ascend", "train", "lenet", "--train_steps=2", cwd=tmp_path, env={"PYTHONPATH": site})
    assert trained.returncode == 0, trained.stdout + trained.stderr
