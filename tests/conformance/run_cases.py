"""Replay cases.json under the rehearsal back end and compare with what the real adapter did.

    tf-ascend run --as-is run_cases.py [--master] [-k substring] [cases.json]

With --master, set TF_ASCEND_CANN=7.0.0. Each case runs in a forked child, because options are process-wide.
Compared: the outcome, the exception's type and first line (GeOp numbers aside), and the builds, evictions and device
runs of each call, from tf_ascend.report(). Where the adapter aborts, any exception will do.
"""
import argparse
import json
import os
import re
import resource
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import config_pb2, rewriter_config_pb2

import tf_ascend
from tf_ascend.tfcompat import message_of

COUNTS = ("builds", "evictions", "device_runs")


def build_graph(nodes):
    """Build the node list in the default graph; return {name: tensor or op}."""
    t = {}
    for name, op, inputs, a in nodes:
        x = [t[i] for i in inputs]
        if op == "placeholder":
            y = tf.placeholder(a.get("dtype", "float32"), a["shape"], name=name)
        elif op == "placeholder_with_default":
            y = tf.placeholder_with_default(tf.ones(a["default_shape"]), a["shape"], name=name)
        elif op == "variable":
            y = tf.Variable(np.full(a["shape"], 0.5, "float32"), name=name, use_resource=a.get("resource", False))
        elif op in ("matmul", "add", "multiply", "square", "reduce_mean", "reduce_sum", "identity"):
            y = getattr(tf, op)(*x, name=name)
        elif op in ("relu", "bias_add"):
            y = getattr(tf.nn, op)(*x, name=name)
        elif op == "sgd":
            y = tf.train.GradientDescentOptimizer(0.01).minimize(x[0], name=name)
        elif op == "init":
            y = tf.global_variables_initializer()
        elif op == "positives":
            y = tf.boolean_mask(x[0], x[0] > 0)
        elif op == "py_identity":
            y = tf.py_func(lambda v: v, x, tf.float32, name=name)
            y.set_shape(x[0].shape)
        elif op == "py_first_rows":
            y = tf.py_func(lambda v, n: v[:int(n)], x, tf.float32, name=name)
            y.set_shape([None] + x[0].shape.as_list()[1:])
        elif op == "scalar_summary":
            y = tf.summary.scalar(name, x[0])
        elif op == "dataset":
            data = tf.data.Dataset.from_tensor_slices(np.ones([a["rows"], 4], "float32"))
            data = data.batch(a["batch"], drop_remainder=a["drop_remainder"])
            if a["iterator"] == "one_shot":
                it = tf.data.make_one_shot_iterator(data)
            else:
                it = tf.data.make_initializable_iterator(data)
                t[name + "_init"] = it.initializer
            y = it.get_next()
        else:
            raise ValueError("unknown op %r" % op)
        t[name] = y
    return t


def build_config(spec, tmp):
    config = tf.ConfigProto()
    rewrite = config.graph_options.rewrite_options
    if spec.get("remapping", "OFF") == "OFF":
        rewrite.remapping = rewriter_config_pb2.RewriterConfig.OFF
    if spec.get("memory_optimization", "OFF") == "OFF":
        rewrite.memory_optimization = rewriter_config_pb2.RewriterConfig.OFF
    for entry in spec["optimizers"]:
        optimizer = rewrite.custom_optimizers.add()
        optimizer.name = "NpuOptimizer"
        for key, typed in entry.items():
            (field, value), = typed.items()
            if field == "s":
                value = value.replace("$TMP", tmp).encode()
            setattr(optimizer.parameter_map[key], field, value)
    return config


def run_call(sess, t, call, callables):
    fetches = [t[n] for n in call["fetch"]]
    feed = {}
    for name, spec in call.get("feed", {}).items():
        value = np.ones(spec) if isinstance(spec, list) else np.array(spec["value"])
        feed[t[name]] = value.astype(t[name].dtype.as_numpy_dtype)
    via = call.get("via", "run")
    if via == "run":
        return sess.run(fetches, feed)
    key = (via, tuple(call["fetch"]), tuple(call.get("feed", {})))
    if key not in callables and via == "make_callable":
        callables[key] = sess.make_callable(fetches, list(feed))
    elif key not in callables:
        callables[key] = sess._make_callable_from_options(config_pb2.CallableOptions(
            feed=[f.name for f in feed],
            fetch=[f.name for f in fetches if not isinstance(f, tf.Operation)],
            target=[f.name for f in fetches if isinstance(f, tf.Operation)]))
    return callables[key](*feed.values())


def play(case, graphs, tmp, emit):
    """Run one case in this process; emit one dict per call."""
    graph = tf.Graph()
    with graph.as_default():
        t = build_graph(graphs[case["graph"]])
    sessions, callables = {}, {}
    for call in case["calls"]:
        i, seen = call.get("session", 0), {"outcome": "ok"}
        before = {key: tf_ascend.report()[key] for key in COUNTS}
        try:
            if i not in sessions:
                sessions[i], callables[i] = tf.Session(graph=graph, config=build_config(case["sessions"][i], tmp)), {}
            if call.get("close"):
                callables[i].clear()
                sessions.pop(i).close()
            else:
                run_call(sessions[i], t, call, callables[i])
        except Exception as e:  # the outcome under test
            text = (message_of(e) if isinstance(e, tf.errors.OpError) else str(e)).split("\n")[0].replace(tmp, "$TMP")
            seen = {"outcome": "error", "type": type(e).__name__, "text": text}
        seen.update({key: tf_ascend.report()[key] - before[key] for key in COUNTS})
        emit(seen)


def observe(case, graphs):
    """Run one case in a child process; return what each call did."""
    with tempfile.TemporaryDirectory() as tmp:
        tmp = os.path.realpath(tmp)
        out, err = os.path.join(tmp, "out"), os.path.join(tmp, "err")
        sys.stdout.flush()
        pid = os.fork()
        if pid == 0:
            try:
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                signal.alarm(120)
                os.chdir(tmp)
                os.dup2(os.open(err, os.O_WRONLY | os.O_CREAT), 2)
                for key, value in case.get("env", {}).items():
                    os.environ.pop(key, None) if value is None else os.environ.update({key: value})
                with open(out, "w", buffering=1) as f:
                    play(case, graphs, tmp, lambda s: print(json.dumps(s), file=f))
            except BaseException:
                sys.excepthook(*sys.exc_info())
                sys.stderr.flush()
                os._exit(1)
            os._exit(0)
        status = os.waitpid(pid, 0)[1]
        seen = [json.loads(line) for line in Path(out).read_text().splitlines()] if os.path.exists(out) else []
        if status:
            log = Path(err).read_text(errors="replace").replace(tmp, "$TMP")
            fatal = re.findall(r": F [^\]]*\] (.*)", log)
            aborted = os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGABRT
            seen.append({"outcome": "abort" if aborted else "crash", "text": fatal[-1] if fatal else log[-400:]})
        return seen


def differences(case, seen, master):
    for n, call in enumerate(case["calls"]):
        want = call.get("expect_master", call["expect"]) if master else call["expect"]
        got = seen[n] if n < len(seen) else {"outcome": "missing"}
        if want["outcome"] == "abort" and got["outcome"] in ("abort", "error"):
            return
        for key in ("outcome", "type", "text") + COUNTS:
            expected, actual = want.get(key), got.get(key)
            if key == "text":
                expected, actual = (re.sub(r"GeOp\d+_\d+", "GeOp", s or "") for s in (expected, actual))
            if key in want and actual != expected:
                yield "call %d: %s is %r, expected %r" % (n, key, actual, expected)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="?", default=Path(__file__).resolve().with_name("cases.json"))
    parser.add_argument("--master", action="store_true", help="expect what the December 2023 adapter does")
    parser.add_argument("-k", default="")
    args = parser.parse_args()
    import npu_bridge  # noqa: F401

    with open(args.cases) as f:
        doc = json.load(f)
    cases, failed = [c for c in doc["cases"] if args.k in c["id"]], 0
    for case in cases:
        problems = list(differences(case, observe(case, doc["graphs"]), args.master))
        failed += bool(problems)
        for problem in problems:
            print("FAIL %s: %s" % (case["id"], problem))
    print("%d of %d cases match" % (len(cases) - failed, len(cases)))
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
