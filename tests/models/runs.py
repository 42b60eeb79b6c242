"""Starting the launchers, and reading what they leave."""
import json
import subprocess
import sys

import tensorflow.compat.v1 as tf

from tests.support import ROOT, environment

TINY = {
    "lenet": ["--batch_size=16"],
    "alexnet": ["--preset=small", "--image_size=32", "--dense_units=32", "--width=0.1", "--batch_size=4"],
    "memnet": ["--preset=small", "--blocks=2", "--recursions=1", "--filters=8"],
}


def start(output, *flags, script="train_full_1p.sh", **variables):
    """Runs from the output's parent, since a launcher must work from anywhere. Float32 lets runs be compared."""
    variables.setdefault("TF_ASCEND_FLOAT16", "off")
    command = ["bash", str(ROOT / "run_scripts" / script), f"--output_path={output}", *map(str, flags)]
    return subprocess.Popen(command, env=environment(TF_ASCEND_PYTHON=sys.executable, **variables), cwd=output.parent,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")


def launch(output, *flags, status=0, **settings):
    process = start(output, *flags, **settings)
    out, err = process.communicate(timeout=900)
    assert process.returncode == status, out + err
    assert "Traceback" not in out + err and "deprecat" not in out + err
    return subprocess.CompletedProcess(process.args, status, out, err)


def read(output, name="summary.json", folder="0"):
    return json.loads((output / folder / name).read_text(encoding="utf-8"))


def weights(output):
    reader = tf.train.load_checkpoint(str(output / "0" / "ckpt"))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map() if name.startswith("network/")}


def assert_clean_report(output):
    report = read(output, "report.json")
    assert [finding for finding in report["findings"] if finding["severity"] != "note"] == []
    assert max(graph["builds"] for graph in report["graphs"]) == 1


def run_frozen(path, inputs):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(tf.GraphDef.FromString(path.read_bytes()), name="")
        return session.run("output:0", {"input:0": inputs})
