import importlib.util
import json
import os
import sys

import pytest

from tests import support
from tests.diagnose.support import INFO, call_json, install_npu_smi, printing
from tf_ascend.cli import main
from tf_ascend.device import rank_table
from tf_ascend.diagnose import doctor, trial
from tf_ascend.diagnose.trial import Package, Trial
from tf_ascend.target import installation

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the machines that are played here are Linux ones")
needs_tensorflow = pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs TensorFlow")
VERSIONS = {"numpy": "1.18.5", "google.protobuf": "3.20.3", "h5py": "2.10.0", "tensorflow": "1.15.0", "npu_bridge": "1"}


def found(shown):
    assert all(finding["mend"] for finding in shown["findings"])
    return {finding["code"]: finding["severity"] for finding in shown["findings"]}


@needs_tensorflow
def test_rehearsal_is_ready_and_the_step_ran_on_the_cpu(tmp_path):
    variables = {"TF_ASCEND_BACKEND": "rehearsal", "TF_ASCEND_REPORT": tmp_path / "report.json"}
    done = support.cli("doctor", cwd=tmp_path, env=variables)
    assert done.returncode == 0
    assert "ran on the CPU" in done.stdout and "Rehearsal is ready" in done.stdout
    assert list(tmp_path.iterdir()) == []


@pytest.mark.npu
def test_the_real_adapter_offloads_the_step(tmp_path):
    shown = json.loads(support.cli("doctor", "--json", cwd=tmp_path).stdout)
    assert (shown["backend"], shown["ran_on"]) == ("npu", "npu" if installation.device_nodes() else "adapter")
    assert list(tmp_path.iterdir()) == []


@needs_tensorflow
def test_an_adapter_that_does_not_load_is_explained(tmp_path):
    (tmp_path / "npu_bridge.py").write_text("raise OSError('libge_runner.so: cannot open shared object file')")
    done = support.cli("doctor", "--json", env={"PYTHONPATH": f"{tmp_path}:{support.ROOT}", "TF_ASCEND_BACKEND": None})
    shown = json.loads(done.stdout)
    assert (done.returncode, shown["backend"], shown["ran_on"]) == (1, "npu", None)
    assert [finding["code"] for finding in shown["findings"]].count("cann-environment") == 1


@pytest.mark.parametrize("source, code", [
    ("raise ModuleNotFoundError('gone', name='tensorflow')", "tensorflow-missing"),
    ("raise TypeError('Descriptors cannot not be created directly.')", "protobuf-version"),
    ("raise ValueError('odd')", "package-broken"),
    ("import os; os.kill(os.getpid(), 9)", "killed"),
    ("__version__ = '2.22.0'", "tensorflow-version"),
])
def test_a_tensorflow_that_does_not_work(tmp_path, monkeypatch, capsys, source, code):
    (tmp_path / "tensorflow.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("TF_ASCEND_BACKEND", "rehearsal")
    status, shown = call_json(capsys, "doctor")
    assert (status, shown["ran_on"]) == (1, None) and shown["checks"][-1]["state"] != "ok"
    assert {name for name, severity in found(shown).items() if severity == "error"} - {"python-version"} == {code}


def test_a_step_that_hangs(monkeypatch, capsys):
    monkeypatch.setattr(trial, "TIMEOUT_S", 0.001)
    assert found(call_json(capsys, "doctor")[1])["step-failed"] == "error"


def test_doctor_itself_loads_no_tensorflow(tmp_path):
    (tmp_path / "tensorflow.py").write_text("")
    script = "import sys; from tf_ascend.cli import main; main(['doctor']); print('tensorflow' in sys.modules)"
    done = support.python("-c", script, env={"PYTHONPATH": f"{tmp_path}:{support.ROOT}"})
    assert done.stdout.splitlines()[-1] == "False"


class Machine:
    """The files of a sound NPU machine, and what the child would learn there."""

    def __init__(self, root, monkeypatch):
        self.root, self.setenv, self.patch = root, monkeypatch.setenv, monkeypatch
        self.versions, self.step = dict(VERSIONS), ([16.0, 13.5], True, None)
        self.op_list = root / "toolkit/latest/opp/framework/built-in/tensorflow/npu_supported_ops.json"
        self.write(self.op_list, '{"MatMul": {}}')
        self.write("toolkit/latest/ascend_toolkit_install.info", "version=5.0.3\n")
        for name in ("toolkit/set_env.sh", "dev/davinci2", "dev/davinci_manager", "dev/devmm_svm", "dev/hisi_hdc"):
            self.write(name, "")
        self.npu_smi(printing(INFO.replace("Warning", "OK     ")))
        for name in ("TF_ASCEND_BACKEND", "RANK_SIZE", "RANK_TABLE_FILE", "ASCEND_DEVICE_ID", "LD_LIBRARY_PATH"):
            monkeypatch.delenv(name, raising=False)
        self.setenv("ASCEND_OPP_PATH", str(root / "toolkit/latest/opp"))
        monkeypatch.setattr(installation, "adapter_installed", lambda name="npu_bridge": True)
        monkeypatch.setattr(installation, "device_nodes", lambda: sorted((root / "dev").glob("davinci*")))
        monkeypatch.setattr(doctor, "run_trial", lambda: Trial(
            {name: Package(version) for name, version in self.versions.items()}, *self.step))

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def npu_smi(self, script):
        install_npu_smi(self.root, self.patch, script)

    def ranks(self, size, table):
        self.setenv("RANK_SIZE", str(size))
        self.setenv("RANK_ID", "0")
        if table:
            self.write("table.json", table)
            self.setenv("RANK_TABLE_FILE", str(self.root / "table.json"))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


TWO_CARDS = json.dumps(rank_table.invented(2).to_json())


def test_a_sound_machine(machine, capsys):
    machine.ranks(2, TWO_CARDS)
    status, shown = call_json(capsys, "doctor")
    assert (status, shown["backend"], shown["ran_on"], shown["findings"]) == (0, "npu", "npu", [])
    checks = {check["name"]: check["found"] for check in shown["checks"]}
    assert (checks["CANN"], checks["driver"]) == ("5.0.3", "22.0.1, 2 x 910A")
    assert sys.executable in checks["Python"] and checks["target"] == "CANN 5.0.3, chip 910"


def test_a_machine_of_today_with_tensorflow_2(machine, capsys):
    machine.versions = {"numpy": "1.23.5", "google.protobuf": "3.19.6", "h5py": "3.1.0", "tensorflow": "2.6.5",
                        "npu_device": "1"}
    machine.write("toolkit/latest/ascend_toolkit_install.info", "version=9.0.0\n")
    machine.npu_smi(printing(INFO.replace("Warning", "OK     ").replace("910A ", "910B3")))
    status, shown = call_json(capsys, "doctor")
    checks = {check["name"]: check["found"] for check in shown["checks"]}
    assert (status, found(shown), checks["npu_device"], checks["target"]) == (0, {}, "loads", "CANN 9.0.0, chip A2")
    machine.versions["tensorflow"] = "2.15.1"
    assert found(call_json(capsys, "doctor")[1])["tensorflow-version"] == "error"
    machine.setenv("TF_ASCEND_BACKEND", "rehearsal")
    assert found(call_json(capsys, "doctor")[1]) == {}


def test_an_adapter_in_its_own_folder_is_found(machine, capsys):
    machine.versions["npu_bridge"] = None
    machine.write("Ascend/tfplugin/npu_bridge/__init__.py", "")
    machine.setenv("HOME", str(machine.root))
    main(["doctor"])
    assert f"export PYTHONPATH={machine.root}/Ascend/tfplugin:" in capsys.readouterr().out


@pytest.mark.parametrize("spoil, code, severity", [
    (lambda m: m.versions.update(numpy="2.0.1"), "numpy-version", "error"),
    (lambda m: m.versions.update(numpy="1.21.6"), "numpy-version", "warning"),
    (lambda m: m.versions.update(h5py="3.8.0"), "h5py-version", "warning"),
    (lambda m: m.versions.update({"google.protobuf": "4.24.4"}), "protobuf-version", "warning"),
    (lambda m: m.write("toolkit/latest/ascend_toolkit_install.info", "version=99.0.0"), "unknown-release", "warning"),
    (lambda m: m.write("toolkit/latest/ascend_toolkit_install.info", ""), "unknown-release", "warning"),
    (lambda m: m.setenv("TF_ASCEND_CHIP", "A3"), "bad-environment", "error"),
    (lambda m: m.setenv("CM_WORKER_SIZE", "8"), "bad-environment", "error"),
    (lambda m: m.op_list.unlink(), "op-list-missing", "error"),
    (lambda m: m.write(m.op_list, "{"), "op-list-missing", "error"),
    (lambda m: m.write(m.op_list, "{}"), "op-list-missing", "error"),
    (lambda m: m.npu_smi("echo dcmi module initialize failed. ret is -8005"), "device-missing", "error"),
    (lambda m: m.npu_smi("echo dcmi model initialized failed, because the device is used"), "device-busy", "error"),
    (lambda m: m.npu_smi("echo libdrvdsmi_host.so: cannot open shared object file"), "driver-missing", "error"),
    (lambda m: m.npu_smi(printing(INFO)), "device-unhealthy", "warning"),
    (lambda m: (m.root / "dev/davinci2").unlink(), "device-missing", "error"),
    (lambda m: (m.root / "dev/davinci_manager").unlink(), "device-missing", "error"),
    (lambda m: m.patch.setattr(os, "access", lambda path, mode: "davinci2" not in str(path)), "device-permission",
     "error"),
    (lambda m: m.setenv("ASCEND_DEVICE_ID", "2"), "bad-device-id", "error"),
    (lambda m: m.setenv("ASCEND_DEVICE_ID", "0,1"), "bad-environment", "error"),
    (lambda m: m.ranks(8, TWO_CARDS), "bad-rank-table", "error"),
    (lambda m: m.ranks(2, "{"), "bad-rank-table", "error"),
    (lambda m: m.ranks(2, None), "bad-rank-table", "error"),
    (lambda m: setattr(m, "step", ([16.0, 13.5], False, None)), "session-on-cpu", "error"),
    (lambda m: setattr(m, "step", ([0.0, 0.0], True, None)), "step-failed", "error"),
])
def test_each_fault_is_named_alone(machine, capsys, spoil, code, severity):
    spoil(machine)
    status, shown = call_json(capsys, "doctor")
    assert (status, found(shown)) == (int(severity == "error"), {code: severity})


def test_an_unset_environment_names_the_script_to_source(machine, capsys):
    machine.versions["npu_bridge"] = None
    assert main(["doctor"]) == 1
    out = capsys.readouterr().out
    assert f"source {machine.root}/toolkit/set_env.sh" in out and "adapter-missing" in out and "Not ready" in out


def test_an_offloaded_step_is_not_said_to_run_on_an_npu_that_is_not_there(machine, capsys):
    for node in (machine.root / "dev").iterdir():
        node.unlink()
    status, shown = call_json(capsys, "doctor")
    assert (status, shown["ran_on"], found(shown)) == (1, "adapter", {"device-missing": "error"})


def test_a_rehearsal_is_never_said_to_run_on_the_npu(machine, capsys):
    machine.setenv("TF_ASCEND_BACKEND", "rehearsal")
    machine.op_list.unlink()
    status, shown = call_json(capsys, "doctor")
    assert (status, shown["ran_on"], found(shown)) == (0, "cpu", {"op-list-missing": "warning"})
