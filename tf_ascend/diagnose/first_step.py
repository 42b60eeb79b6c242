"""The script that `doctor` starts: it imports what training needs and trains one step, as a user's script would.

It writes what it has learnt to the file that its argument names, after each stage, since the next may abort.
"""
import importlib
import sys
import traceback
from typing import Any, Dict

from tf_ascend.base.files import write_json
from tf_ascend.target.installation import adapter_for, adapter_installed, backend_name, is_supported


def load(module: str) -> Dict[str, Any]:
    try:
        return {"version": str(getattr(importlib.import_module(module), "__version__", "installed"))}
    except Exception as error:
        absent = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        return {"error": None if absent else traceback.format_exc()}


def train() -> Dict[str, Any]:
    import tensorflow.compat.v1 as tf

    import tf_ascend

    tf.disable_v2_behavior()
    inputs = tf.placeholder(tf.float32, [4, 4])
    weights = tf.Variable(tf.ones([4, 1]))
    loss = tf.reduce_mean(tf.square(tf.matmul(inputs, weights)))
    step = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
    feed = {inputs: [[1.0] * 4] * 4}
    with tf_ascend.Session() as session:
        session.run(tf.global_variables_initializer())
        losses = [float(session.run([loss, step], feed)[0]) for _ in range(2)]
    return {"losses": losses, "offloaded": any(graph["offloaded"] for graph in tf_ascend.report()["graphs"][-1:])}


def main(path: str) -> None:
    learnt: Dict[str, Dict[str, Any]] = {}

    def try_import(module: str) -> None:
        write_json(path, {**learnt, module: {"error": ""}})  # What stays on file if the import kills the process.
        learnt[module] = load(module)

    for module in ("numpy", "google.protobuf", "h5py", "tensorflow"):
        try_import(module)
    version = learnt["tensorflow"].get("version")
    adapter = adapter_for(version)
    learnt[adapter] = {"error": None}
    if adapter_installed(adapter):
        try_import(adapter)
    write_json(path, learnt)
    if is_supported(version) or version and backend_name() == "plain":
        write_json(path, {**learnt, "step": train()})


if __name__ == "__main__":
    main(sys.argv[1])
