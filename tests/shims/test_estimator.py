import json
import os

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import tf_ascend
from tests.shims.support import either_adapter, errors, last_entry, severities
from tests.support import cli

stand_in = pytest.mark.rehearsal_only


def model_fn(features, mode):
    loss = tf.reduce_sum(tf.square(features - tf.get_variable("centre", initializer=0.0)))
    train_op = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def endless():
    return tf.data.Dataset.from_tensors([1.0, 2.0]).repeat()


def uneven():
    return tf.data.Dataset.from_tensor_slices([1.0, 2.0, 3.0, 4.0, 5.0]).batch(2)


@stand_in
def test_loops_overshoot_the_last_step(serve):
    npu = serve()
    estimator = npu.NPUEstimator(model_fn, config=npu.NPURunConfig(iterations_per_loop=5))
    assert estimator.train(endless, max_steps=12).get_variable_value("global_step") == 15
    assert os.path.basename(estimator.model_dir) in os.listdir() and errors() == []


@stand_in
def test_a_missing_job_id_is_remembered(serve, monkeypatch):
    npu = serve(JOB_ID="")
    for _ in range(2):
        with pytest.raises(ValueError, match="JOB_ID"):
            npu.NPUEstimator(model_fn, config=npu.NPURunConfig())
        monkeypatch.setenv("JOB_ID", "1")


@stand_in
def test_it_demands_its_own_config(serve):
    with pytest.raises(ValueError, match="NPURunConfig"):
        serve().NPUEstimator(model_fn, config=tf.estimator.RunConfig())


@stand_in
def test_its_entry_overrides_the_dynamic_input_of_the_callers(serve):
    npu = serve()
    proto = npu.npu_config_proto()
    last_entry(proto)["dynamic_input"].b = True
    estimator = npu.NPUEstimator(model_fn, config=npu.NPURunConfig(session_config=proto, enable_data_pre_proc=False))
    assert len(proto.graph_options.rewrite_options.custom_optimizers) == 2
    with pytest.raises(tf.errors.InternalError, match="is dynamic"):
        estimator.train(uneven)


@stand_in
@pytest.mark.parametrize("cann, severity", [("5.0.3", "error"), ("7.0.0", "warning")])
def test_as_is_a_stock_estimator_ignores_the_run_config(serve, cann, severity):
    npu = serve(cann=cann)
    tf.estimator.Estimator(model_fn, "model", npu.NPURunConfig()).train(endless, steps=1)
    assert severities("run-config-ignored") == [severity]
    assert any(graph["offloaded"] for graph in tf_ascend.report()["graphs"]) == (severity == "warning")


SCRIPT = """
import tensorflow.compat.v1 as v1
from npu_bridge.npu_init import *
from tests.shims.test_estimator import model_fn, uneven

config = NPURunConfig(enable_data_pre_proc=False, precision_mode="force_fp32")
for kind in NPUEstimator, tf.estimator.Estimator:
    estimator = kind(model_fn, kind.__name__, config).train(uneven)
    entry = estimator.config.session_config.graph_options.rewrite_options.custom_optimizers[-1]
    print("result", estimator.get_variable_value("global_step"), entry.parameter_map["precision_mode"].s.decode())
"""


@either_adapter
def test_plain_run_needs_no_job_id_cures_shapes_and_configures_a_stock_estimator(tmp_path, backend):
    (tmp_path / "train.py").write_text(SCRIPT)
    done = cli("run", "--report=report.json", "train.py", cwd=tmp_path, env={"JOB_ID": None})
    assert done.stdout.count("result 3 force_fp32") == 2, done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["backend"] == backend and "error" not in {found["severity"] for found in report["findings"]}
    assert all(graph["offloaded"] for graph in report["graphs"] if "GradientDescent" in graph["fetches"])


@stand_in
def test_the_host_call_and_the_output_hook_get_every_step(serve):
    npu, called, collected = serve(), [], []

    def with_host_call(features, mode):
        spec = model_fn(features, mode)
        host_call = (lambda x: tf.py_func(lambda got: called.append(got.sum()), [x], []), {"x": features})
        hook = npu.NPUOutputTensorHook({"loss": spec.loss}, [spec.train_op], collected.append, 2)
        return npu.NPUEstimatorSpec(mode, None, spec.loss, spec.train_op, training_hooks=[hook], host_call=host_call)

    npu.NPUEstimator(with_host_call, config=npu.NPURunConfig()).train(endless, steps=3)
    assert called == [3, 3, 3] and list(map(len, collected)) == [2, 1]


@stand_in
def test_a_keras_model_becomes_an_estimator_with_its_weights(serve):
    npu = serve()
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[2], use_bias=False, name="line")])
    model.compile(tf.keras.optimizers.SGD(0.1), "mse")
    model.set_weights([np.ones((2, 1))])
    estimator = npu.keras_to_npu.model_to_npu_estimator(model, config=npu.NPURunConfig(model_dir="model"))
    estimator.train(lambda: tf.data.Dataset.from_tensors(([[1.0, 0.0]], [[0.0]])).repeat(), steps=1)
    tf.keras.backend.set_session(None)
    np.testing.assert_allclose(estimator.get_variable_value("line/kernel"), [[0.8], [1]])
    assert isinstance(estimator, npu.NPUEstimator) and errors() == []
