"""examples/tagger, from `port` to its page, its launchers and its job."""
import json
import re
import shlex
import shutil
import subprocess
import types

import pytest

from tests import support
from tests.browser import read_in_chromium
from tests.storage.trees import read_tree
from tf_ascend.delivery import verdict

pytest.importorskip("tensorflow")

MODEL_DIR = "模型 $(touch x) `touch y` 'a' <img src=x onerror=document.title=1>"
READER = """<script>
const all = selector => [...document.querySelectorAll(selector)];
document.body.textContent = JSON.stringify({
  title: document.title, images: document.images.length, loaded: performance.getEntriesByType("resource").length,
  text: document.body.innerText, badges: all(".badge").map(badge => badge.textContent),
  crosses: all("figure").map(chart => chart.querySelectorAll(".cross").length),
  heights: all(".curve").map(curve => curve.getBBox().height), bars: all(".bar i").map(bar => bar.offsetWidth),
  scrollsSideways: document.documentElement.scrollWidth > innerWidth,
});
</script>"""


@pytest.fixture(scope="module")
def ported(tmp_path_factory):
    project = tmp_path_factory.mktemp("port") / "my 项目 $HOME"
    project.mkdir()
    shutil.copy(support.ROOT / "examples/tagger/train.py", project)
    before, out = read_tree(project), project.with_name("out 'a'")
    done = support.cli("port", "--json", "--out", out, "train.py", "--steps=20", "--model_dir", MODEL_DIR, cwd=project)
    assert done.returncode == 0, done.stdout + done.stderr
    return types.SimpleNamespace(project=project, before=before, out=out, result=json.loads(done.stdout))


def test_port_fixes_the_float16_fault_and_names_the_ragged_batches(ported):
    result = ported.result
    ragged, epsilon = result["findings"][:2]
    assert (ragged["code"], ragged["severity"]) == ("ragged-batches", "warning") and "sess.run" in ragged["source"]
    assert (epsilon["code"], epsilon["is_fixed"]) == ("fp16-epsilon", True) and "1e-12" in epsilon["source"]
    assert result["attempts"][0]["overflowed_steps"] == 20 and 0 < result["deviation"] < 0.02
    assert result["settings"] == {"options": {"precision_mode": "allow_mix_precision"}, "loss_scale": "dynamic",
                                  "mixlist": {"black-list": {"to-add": ["Add"]}}}
    assert result["float32"][0]["losses"][-1] == pytest.approx(result["training"]["last_loss"], rel=1e-5)
    assert verdict.as_text(result).startswith("Ready, with 1 warning (back end rehearsal")
    assert re.search(r"(?m)^numpy==\d", (ported.out / "packages.txt").read_text())
    assert sorted(path.name for path in (ported.out / "test").iterdir()) == [
        "train_full_1p.sh", "train_performance_1p.sh"]
    assert read_tree(ported.project) == ported.before


def test_the_launcher_keeps_the_loss_and_leaves_the_record(ported, tmp_path):
    done = subprocess.run([ported.out / "test/train_full_1p.sh", "--output_path=结果 1", "--batch_size", "16"],
                          cwd=tmp_path, capture_output=True, encoding="utf-8", env=support.environment())
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Backend : rehearsal (these are not an NPU's figures)\nFinal Performance images/sec : " in done.stdout
    assert "float16 is simulated" in done.stdout and "no-loss-scaling" not in done.stdout
    folder, case = tmp_path / "结果 1", "my_项目_HOME_bs16_1p_acc"
    record = dict(line.split(" = ") for line in (folder / f"0/{case}.log").read_text("utf-8").splitlines())
    assert float(record["ActualFPS"]) > 0 and record["Backend"] == "rehearsal"
    losses = [*map(float, (folder / f"0/train_{case}_loss.txt").read_text().split())]
    assert losses == pytest.approx(ported.result["float32"][0]["losses"], rel=0.02)
    assert (folder / "project" / MODEL_DIR / "tagger.index").exists()
    assert not [*tmp_path.rglob("[xy]")] and read_tree(ported.project) == ported.before


def test_a_moved_delivery_trains_and_padding_removes_the_warning(ported, tmp_path):
    shutil.copytree(ported.out, tmp_path / "moved")
    away = ported.project.with_name("away")
    ported.project.rename(away)
    try:
        done = subprocess.run(["bash", "moved/test/train_performance_1p.sh", "--train_steps=5", "--pad_to=24"],
                              cwd=tmp_path, capture_output=True, encoding="utf-8", env=support.environment())
    finally:
        away.rename(ported.project)
    assert done.returncode == 0 and "found no fault" in done.stdout and "Trained 5 steps" in done.stdout, done.stdout
    assert [*(tmp_path / "moved/test/output").glob("*/0/*_bs16_1p_perf.log")]


def test_the_page_draws_in_chromium_and_keeps_text_as_text(ported, tmp_path):
    seen = read_in_chromium(ported.out / "port.html", READER, tmp_path)
    assert (seen["title"], seen["images"], seen["loaded"], seen["scrollsSideways"]) == ("tf-ascend port", 0, 0, False)
    assert shlex.quote(MODEL_DIR) in seen["text"] and "+ 1e-12)" in seen["text"] and "rehearsal" in seen["text"]
    assert seen["badges"][:2] == ["warning", "fixed"] and seen["crosses"] == [0, 20, 0]
    assert seen["heights"][0] > 100 and seen["heights"][2] == pytest.approx(seen["heights"][0], rel=0.02)
    assert len(seen["bars"]) > 5 and min(seen["bars"]) >= 2


def test_the_printed_command_names_a_job_that_keeps_the_settings(ported, tmp_path):
    """tests/test_docs.py submits such a job, as the walk-through does."""
    *submit, job, _ = shlex.split(ported.result["next"][1])
    assert submit == ["tf-ascend", "modelarts", "submit"]
    done = support.cli("modelarts", "try", job, "--train_url=out", cwd=tmp_path, env={"TMPDIR": tmp_path})
    log = done.stdout + done.stderr
    assert done.returncode == 0 and "float16 is simulated" in log, log
    loss = float(re.search(r"Trained 20 steps, loss \S+ to ([\d.]+)", log)[1])
    assert loss == pytest.approx(ported.result["training"]["last_loss"], rel=0.02)
    assert (tmp_path / "out/beside_script" / MODEL_DIR / "tagger.index").exists()
