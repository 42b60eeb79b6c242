"""Whole jobs: packed, then tried from an environment that has no tf_ascend, with data and outputs in MinIO."""
import json
import re
import signal
from pathlib import Path

import numpy as np
import pytest

from tests import support
from tests.modelarts.processes import started, wait_for
from tests.storage.trees import read_tree, write_tree
from tf_ascend import storage
from tf_ascend.cli import main
from tf_ascend.jobs.modelarts import outputs

# In the manner of a first port: folders hard-coded in a module beside the script, and no thought of a platform.
HARD_CODED = {
    "config.py": "PARAMETER_FILE = 'checkpoint/variable.ckpt'",
    "MNIST_data/points.txt": "stale, and left out of the code folder",
    "Train.py": """
import argparse, itertools, time
import numpy as np, tensorflow as tf
import config
parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int)
parser.add_argument("--linger", type=int, default=0)
args = parser.parse_args()
points = np.loadtxt("MNIST_data/points.txt", dtype="float32")
step, mean = tf.train.get_or_create_global_step(), tf.Variable(0.0)
x = tf.placeholder(tf.float32, [3])
train = tf.train.GradientDescentOptimizer(0.25).minimize(tf.reduce_mean((x - mean) ** 2), step)
saver, sess = tf.train.Saver(), tf.Session()
if tf.train.latest_checkpoint("checkpoint"):
    saver.restore(sess, config.PARAMETER_FILE)
else:
    sess.run(tf.global_variables_initializer())
for _ in range(args.steps):
    sess.run(train, {x: points})
saver.save(sess, config.PARAMETER_FILE)
print("step %d mean %.3f" % tuple(sess.run([step, mean])))
time.sleep(args.linger)
"""}
WITNESS = """
import json, os, sys
with open(sys.argv[2].partition("=")[2] + os.environ["RANK_ID"], "w") as file:
    json.dump({"argv": sys.argv, "cwd": os.getcwd(), "table": json.load(open(os.environ["RANK_TABLE_FILE"])),
               "env": {name: os.environ[name] for name in ("RANK_SIZE", "ASCEND_DEVICE_ID", "MA_MOUNT_PATH")}}, file)
"""


@pytest.fixture
def bare(tmp_path):
    """Settings for a command that finds tf_ascend only in the packed folder, and none of our other dependencies."""
    blocked = "sys.modules.update(dict.fromkeys(['bs4', 'tqdm', 'libcst', 'PIL', 'skimage', 'scipy', 'yaml']))"
    outside_the_job = f"'RANK_ID' in os.environ or sys.path.append({str(support.ROOT)!r})"
    site = write_tree(tmp_path / "site", {"sitecustomize.py": f"import os, sys\n{blocked}\n{outside_the_job}"})
    return {"cwd": tmp_path / "code 代码", "env": {"PYTHONPATH": site}}


@pytest.fixture
def with_pillow(bare):
    site = bare["env"]["PYTHONPATH"] / "sitecustomize.py"
    site.write_text(site.read_text().replace("'PIL', ", ""))


def pack(tmp_path, what, *words):
    assert main(["modelarts", "pack", str(what), "--out", str(tmp_path / "code 代码"), *words]) == 0


def trial(bucket, *words):
    return ["-m", "tf_ascend", "modelarts", "try", ".", f"--data_url={bucket.url}/data/",
            f"--train_url={bucket.url}/out/", *words]


def logs(bucket):
    return [text.decode() for name, text in bucket.contents("out/job_logs/").items() if name.endswith(".log")]


@pytest.mark.parametrize("cards", [1, 4])
def test_each_card_gets_what_the_platform_gives(bucket, tmp_path, cards):
    bucket.put({"data/a": b"a"})
    code = write_tree(tmp_path / "train", {"train_npu.py": WITNESS})
    done = support.python(*trial(bucket, f"--cards={cards}", "--lr", "0.1"), cwd=code)
    assert done.returncode == 0, done.stderr
    seen = {int(rank): json.loads(text) for rank, text in bucket.contents("out/").items()}
    assert sorted(seen) == list(range(cards))
    for rank, copy in seen.items():
        home = copy["env"].pop("MA_MOUNT_PATH")
        assert copy["argv"] == [f"{home}/user-job-dir/train/train_npu.py", f"--data_url={home}/inputs/data_url_0/",
                                f"--train_url={home}/outputs/train_url_0/", "--lr", "0.1", f"--num_gpus={cards}",
                                "--task_index=0"]
        assert copy["cwd"] == f"{home}/workspace/device{rank}"
        assert copy["env"] == {"RANK_SIZE": str(cards), "ASCEND_DEVICE_ID": str(rank)}
        assert len(copy["table"]["server_list"][0]["device"]) == cards


def test_a_script_with_hard_coded_folders_trains_is_killed_and_resumes(bucket, tmp_path, bare):
    bucket.put({"data/points.txt": b"7 8 9"})
    script = write_tree(tmp_path / "LeNet", HARD_CODED) / "Train.py"
    pack(tmp_path, script, "--data-dir=MNIST_data", "--output-dir=checkpoint", "--", "--steps=1")
    with started(*trial(bucket, "--old-platform", "--linger=600"), **bare) as first:
        wait_for(lambda: bucket.get("out/checkpoint"), first)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(bare["cwd"])
            assert main(trial(bucket)[2:]) == 2  # The platform lets no second job share the output path.
    second = support.python(*trial(bucket, "--old-platform", "--steps=2"), **bare)
    assert second.returncode == 0, second.stdout + second.stderr
    assert "step 3 mean 7.000" in logs(bucket)[-1]  # Each step halves the distance to 8.


def test_a_failing_rank_fails_the_job_and_the_others_upload_as_they_end(bucket, tmp_path, bare):
    bucket.put({"data/a": b"a"})
    script = write_tree(tmp_path / "mine", {"train_npu.py": """
import argparse, os, pathlib, signal, sys, time
parser = argparse.ArgumentParser()
parser.add_argument("--data_url")
parser.add_argument("--out")
args = parser.parse_args()
if os.environ["RANK_ID"] == "0":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(pathlib.Path(args.out, "saved").write_text("late") and 0))
    pathlib.Path(args.out, "ready").write_bytes(open(args.data_url + "a", "rb").read())
    time.sleep(600)
while not os.path.exists(args.out + "ready"):
    time.sleep(0.1)
try:
    import a_module_that_the_image_lacks
except ImportError:
    sys.excepthook(*sys.exc_info())
    sys.exit(7)
"""}) / "train_npu.py"
    pack(tmp_path, script, "--output-flag=out")
    done = support.python(*trial(bucket, "--cards=2", "--old-platform"), **bare)
    assert done.returncode == 7, done.stdout + done.stderr
    assert (bucket.get("out/ready"), bucket.get("out/saved")) == (b"a", b"late")
    assert any(re.search("a_module_that_the_image_lacks.*Fix:", log, re.DOTALL) for log in logs(bucket))


def test_several_outputs_stay_apart_and_what_would_be_lost_is_named(tmp_path, bare):
    script = write_tree(tmp_path / "mine", {"helper.py": "", "train.py": """
import helper, pathlib, sys
for folder in ("best", "runs/last", sys.argv[1].partition("=")[2], ".", ".."):
    pathlib.Path(folder, "model.h5").write_text(pathlib.Path(folder).name)
"""}) / "train.py"
    pack(tmp_path, script, "--output-dir=best", "--output-dir=./runs/last/", "--output-flag=log_dir")
    done = support.cli("modelarts", "try", ".", f"--train_url={tmp_path}/out", **bare)
    assert done.returncode == 0, done.stdout + done.stderr
    assert {name: text for name, text in read_tree(tmp_path / "out").items() if name.endswith(".h5")} == {
        "best/model.h5": b"best", "runs/last/model.h5": b"last", "log_dir/model.h5": b"log_dir",
        "beside_script/model.h5": b""}
    assert "keeps none of them: user-job-dir/code 代码/model.h5. " in done.stderr


def test_a_script_has_its_own_flags_and_input_and_what_it_saved_beside_itself(folder_obs, tmp_path, bare, capfd):
    script = write_tree(tmp_path / "mine", {"notes.txt": "code", "src/train.py": """
import argparse, os
parser = argparse.ArgumentParser()
parser.add_argument("--init_method")
parser.add_argument("--job_name")
args = parser.parse_args()
print(args.init_method, args.job_name, open("data/raw.txt").read(), file=open("../model.h5", "a"))
os.remove("data/raw.txt")
"""}) / "src/train.py"
    pack(tmp_path, script, "--data-dir=data", f"--project={tmp_path}/mine")
    data = write_tree(tmp_path / "data", {"raw.txt": b"only copy"})
    for name, mode in [("worker", "--cards=1"), ("exp7", "--old-platform")]:
        assert main(["modelarts", "try", str(bare["cwd"]), f"--data_url={data}", "--train_url=obs://bucket/out", mode,
                     "--init_method=xavier", f"--job_name={name}"]) == 0
    assert "tf_ascend: warning" not in "".join(capfd.readouterr())
    assert read_tree(data) == {"raw.txt": b"only copy"}
    assert read_tree(folder_obs / "out/beside_script") == {
        "model.h5": b"xavier worker only copy\nxavier exp7 only copy\n"}


@pytest.mark.parametrize("mode", ["--cards=1", "--old-platform"])
def test_results_that_were_said_to_be_kept_outlive_later_tries(folder_obs, tmp_path, bare, capfd, mode):
    script = write_tree(tmp_path / "mine", {"train.py": """
import os, sys
if sys.argv[2:]:
    open("out/weights.bin", "w").write("hours of training")
    os.rename(sys.argv[2], sys.argv[2] + "-away")
    open(sys.argv[2], "w").close()  # The bucket cannot be reached.
"""}) / "train.py"
    pack(tmp_path, script, "--output-dir=out")
    words = ["modelarts", "try", str(bare["cwd"]), "--train_url=obs://bucket/out", mode, "--", "--bucket"]
    assert main([*words, str(folder_obs)]) == 2
    kept = re.search("kept in (.*) until", "".join(capfd.readouterr()))[1]
    folder_obs.unlink()
    assert main(words) == 0
    assert Path(kept, "weights.bin").read_text() == "hours of training"
    assert f"{kept} still holds" in "".join(capfd.readouterr())


def test_a_models_relative_paths_are_taken_from_the_jobs_data(tmp_path, bare, with_pillow):
    storage.copy(support.ROOT / "datasets/samples/photos/train", tmp_path / "data/clean")
    storage.copy(support.ROOT / "datasets/samples/photos/test/camera.png", tmp_path / "data/clean/held out/a.png")
    pack(tmp_path, "memnet")
    done = support.cli("modelarts", "try", ".", f"--data_url={tmp_path}/data", f"--train_url={tmp_path}/out",
                       "--preset=small", "--filters=2", "--train_steps=1", "--eval_path", "clean/held out", **bare)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads((tmp_path / "out/0/summary.json").read_bytes())["metrics"]["samples"] == 1
    assert "warning" not in done.stderr


def test_alexnet_trains_is_stopped_and_resumes(bucket, tmp_path, bare, with_pillow):
    from PIL import Image

    noise = np.random.RandomState(0)
    for name in (f"{part}/{kind}/{number}.jpg" for part in ("train", "val") for kind in "ab" for number in range(4)):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise.randint(0, 256, (80, 80, 3), "uint8")).save(tmp_path / "data" / name)
    storage.copy(tmp_path / "data", f"{bucket.url}/data")
    pack(tmp_path, "alexnet")
    small = ["--preset=small", "--image_size=67", "--dense_units=8", "--batch_size=2", "--checkpoint_steps=20"]
    with started(*trial(bucket, *small, "--train_steps=100000"), **bare) as first:
        wait_for(lambda: re.search(rb'^model_checkpoint_path: ".*-[1-9]', bucket.get("out/0/ckpt/checkpoint") or b""),
                 first)
        first.terminate()
        assert first.wait(600) == 128 + signal.SIGTERM
    reached = int(re.search(rb"-(\d+)", bucket.get("out/0/ckpt/checkpoint"))[1])
    second = support.python(*trial(bucket, *small, f"--train_steps={reached + 2}", "--colour=red"), **bare)
    assert second.returncode == 0, second.stdout + second.stderr
    assert "ignoring --colour=red" in second.stdout and "num_gpus" not in second.stdout
    summary = json.loads(bucket.get("out/0/summary.json"))
    assert (summary["first_step"], summary["steps"], summary["metrics"]["samples"]) == (reached, reached + 2, 8)


def test_a_finished_job_that_is_extended_files_each_loss_once(bucket, tmp_path, bare, monkeypatch):
    monkeypatch.setattr(outputs, "_SHORTEST_PAUSE_SECONDS", 0.1)  # So that uploads meet the run's working files.
    pack(tmp_path, "lenet")
    for steps in (3, 5):
        assert main(["modelarts", "try", str(bare["cwd"]), f"--train_url={bucket.url}/out/", "--batch_size=8",
                     "--iterations_per_loop=1", f"--train_steps={steps}"]) == 0
    assert len(bucket.get("out/0/train_LeNet_bs8_1p_acc_loss.txt").split()) == 5

    summary = bucket.get("out/0/summary.json")  # A clone of the job with another rate must not take the credit.
    assert main(["modelarts", "try", str(bare["cwd"]), f"--train_url={bucket.url}/out/", "--batch_size=8",
                 "--train_steps=5", "--learning_rate=0.0001"]) == 2
    assert bucket.get("out/0/summary.json") == summary


def test_the_boot_file_insists_on_an_npu(tmp_path):
    from tf_ascend.target.installation import adapter_installed

    if adapter_installed():
        pytest.skip("needs a machine without the adapter")
    done = support.python(support.ROOT / "run_scripts/modelarts_boot.py", f"--train_url={tmp_path}/out/", cwd=tmp_path,
                          env={"PYTHONPATH": None, "TF_ASCEND_BACKEND": None})
    assert done.returncode != 0
    (log,) = tmp_path.glob("out/job_logs/*.log")
    assert "npu_bridge" in log.read_text()
