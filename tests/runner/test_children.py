import json
import os
import sys

import pytest

from tests.storage.trees import write_tree
from tests.support import ROOT, cli, python

pytestmark = pytest.mark.skipif(os.name != "posix", reason="starts shell scripts")

# It catches everything, saves in `finally`, and has threads that never end.
STUBBORN = """
import numpy as np, tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
x = tf.train.batch([tf.ones([4])], 8)
loss = tf.reduce_mean(tf.layers.dense(x, 1) ** 2)
step = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
saver, sess, log = tf.train.Saver(), tf.Session(), open("log.txt", "w")
sess.run(tf.global_variables_initializer())
tf.train.start_queue_runners(sess, daemon=False)
print(sess._config)
for _ in range(50):
    try:
        print(sess.run([step, loss])[1], file=log)
    except BaseException:
        pass
    finally:
        saver.save(sess, "ckpt/model", _)
"""


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tmp").mkdir()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    (tmp_path / "bin/python3").chmod(0o700)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")


def test_a_trainer_behind_a_shell_script_gets_the_flags_and_stops_without_saving_more(tmp_path):
    write_tree(tmp_path, {"boot.py": "import os\nos.system('bash start.sh')", "代码/train.py": STUBBORN,
                          "start.sh": "cd 代码\nPYTHONPATH=. python3 train.py\nexit 0"})
    done = cli("run", "--max-steps=3", "--set=stream_max_parallel_num=AIcoreEngine:7", "--report=report.json",
               "--dump=step.h5", "boot.py", timeout=200)
    assert done.returncode == 0 and "AIcoreEngine:7" in done.stdout, done.stderr
    losses = [float(line) for line in (tmp_path / "代码/log.txt").read_text().split()]
    training = json.loads((tmp_path / "report.json").read_text())["training"]
    assert [training[key] for key in ("steps", "batch_size", "first_loss", "last_loss")] == pytest.approx(
        [len(losses), 8, losses[0], losses[2]], rel=1e-5)
    assert sorted(path.name for path in tmp_path.glob("代码/ckpt/*.index")) == ["model-0.index", "model-1.index"]
    assert done.stderr.count("Trained 3 steps") == 1 and (tmp_path / "step.h5").is_file()
    assert not list(tmp_path.glob("tmp/tf-ascend-*"))


def test_max_steps_leaves_the_last_keras_file_whole(tmp_path):
    write_tree(tmp_path, {"train.py": """
import numpy as np, tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[4])])
model.compile("sgd", "mse")
save = tf.keras.callbacks.ModelCheckpoint("model.h5")
model.fit(np.ones([8, 4]), np.ones(8), batch_size=4, epochs=9, verbose=0, callbacks=[save])
""", "model.h5": "earlier"})
    done = cli("run", "--max-steps=2", "train.py", env={"TF_ASCEND_BACKEND": "plain"})
    assert done.returncode == 0 and done.stderr.count("Trained 2 steps") == 1, done.stderr
    assert (tmp_path / "model.h5").read_text() == "earlier"


@pytest.mark.parametrize("child, status", [
    ("import not_installed", 1), ("import moxing, sys; sys.exit(2)", 1), ("import moxing; exit(2)", 1),
    ("import moxing, os; os.kill(os.getpid(), 9)", 1), ("import moxing, os; os._exit(3)", 1),
    ("import moxing, os; os._exit(0)", 0), ("import moxing, sys; sys.exit()", 0)])
def test_a_failure_that_the_shell_script_hides_is_the_status(tmp_path, child, status):
    write_tree(tmp_path, {"start.sh": "python3 train.py\ntrue", "train.py": child})
    done = cli("run", "start.sh")
    assert (done.returncode, "a child failed: train.py" in done.stderr) == (status, bool(status)), done.stderr


@pytest.mark.parametrize("call", [
    "os.system('bash missing.sh --key=secret')", "os.system('bash missing.sh'); os._exit(0)",
    "subprocess.call(['bash', 'missing.sh'], env={'PATH': os.defpath})", "os.popen('bash missing.sh').close()"])
def test_a_command_that_fails_is_the_status(tmp_path, call):
    write_tree(tmp_path, {"boot.py": f"import os, subprocess\n{call}"})
    done = cli("run", "boot.py")
    assert done.returncode == 1 and "a child failed: bash missing.sh." in done.stderr and "secret" not in done.stderr


def test_a_child_without_tensorflow_is_as_it_was(tmp_path):
    shows = "import sys, sitecustomize; print(sys.path, sitecustomize.MINE, [m for m in sys.modules if 'ascend' in m])"
    write_tree(tmp_path, {"site/sitecustomize.py": "MINE = 1", "show.py": shows,
                          "boot.py": "import os\nos.system('python3 show.py')"})
    env = {"PYTHONPATH": f"{tmp_path / 'site'}:{ROOT}"}
    expected, got = python("boot.py", env=env), cli("run", "boot.py", env=env)
    assert got.stdout == expected.stdout and got.stdout.endswith(" 1 []\n"), got.stderr


def test_a_wrapper_that_searches_the_path_again_does_not_loop(tmp_path):
    write_tree(tmp_path, {"start.sh": "python3 -c 'import moxing; print(1)'",
                          "shims/python3": '#!/bin/bash\nPATH="${PATH/$PWD\\/shims:/}"\nexec python3 "$@"\n'})
    (tmp_path / "shims/python3").chmod(0o700)
    assert cli("run", "start.sh", env={"PATH": f"{tmp_path}/shims:{os.environ['PATH']}"}, timeout=60).stdout == "1\n"


@pytest.mark.parametrize("start, ending", [("", "\n"), ("\ufeff", "\r\n")])
def test_a_shell_script_gets_its_name_and_arguments_and_gives_its_status(tmp_path, start, ending):
    (tmp_path / "启动.SH").write_bytes(f'{start}echo "$0|$1|$2"{ending}exit 5{ending}'.encode())
    done = cli("run", "启动.SH", "a b", "--max-steps=x")
    assert (done.returncode, done.stdout) == (5, "启动.SH|a b|--max-steps=x\n")


def test_a_run_inside_a_run_follows_the_outer_flags(tmp_path):
    write_tree(tmp_path, {"start.sh": "python3 -m tf_ascend run --max-steps=20 --loss-scale=8 show.py",
                          "show.py": "from tf_ascend.runtime.process import PROCESS as P\n"
                                     "print(P.member.family.flags.words())"})
    assert cli("run", "--max-steps=2", "start.sh").stdout == "['--loss-scale=8.0', '--max-steps=2']\n"
