import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import tf_ascend
from tests.shims.support import errors, last_entry, severities

pytestmark = pytest.mark.rehearsal_only


def train_once(config=None):
    train_op = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(tf.Variable(1.0)))
    with tf.Session(config=config) as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(train_op)
    return tf_ascend.report()["graphs"][-1]["offloaded"]


@pytest.mark.parametrize("cann, module, offloads", [
    ("5.1.RC1", "npu_bridge.npu_init", False), ("5.1.RC2", "npu_bridge.npu_init", True),
    ("7.0.0", "npu_bridge", False)])
def test_importing_npu_init_patches_sessions_on_later_releases(serve, cann, module, offloads):
    serve(cann=cann, module=module)
    assert train_once() == offloads
    assert errors() == ([] if offloads else ["session-on-cpu"])


def test_host_only_wins_over_that_patch(serve):
    serve(cann="7.0.0")
    with tf_ascend.host_only():
        assert not train_once()


def test_npu_config_proto_adds_one_bare_entry_in_place(serve):
    npu, config = serve(), tf.ConfigProto(log_device_placement=True)
    assert npu.npu_config_proto(npu.npu_config_proto(config)) is config
    assert len(config.graph_options.rewrite_options.custom_optimizers) == 1 and not last_entry(config)
    assert config.allow_soft_placement and not config.log_device_placement
    assert train_once(npu.npu_run_config_init(tf.estimator.RunConfig(session_config=config)).session_config)


def test_set_graph_exec_config_frees_only_the_marked_run(serve):
    npu, x = serve(), tf.placeholder(tf.float32, [None])
    free, locked = npu.util.set_graph_exec_config((x * 2).name, True, "lazy_recompile"), x * 3
    with tf.Session(config=npu.npu_config_proto()) as sess:
        sess.run(locked, {x: [1]})
        assert [sess.run(free, {x: values}).tolist() for values in ([1], [1, 2])] == [[2], [2, 4]]
        with pytest.raises(tf.errors.InternalError, match="is dynamic"):
            sess.run(locked, {x: [1, 2]})


@pytest.mark.parametrize("mixed", [False, True])
def test_the_host_scope_counts_only_under_mixed_compilation(serve, mixed):
    npu, x = serve(), tf.placeholder(tf.float32, [2])
    with npu.npu_scope.without_npu_compile_scope():
        kept = tf.square(x, name="kept")
    config = npu.npu_config_proto()
    last_entry(config)["mix_compile_mode"].b = mixed
    with tf.Session(config=config) as sess:
        sess.run(kept + x, {x: [1, 2]})
    assert ("kept" in tf_ascend.report()["graphs"][-1]["host_ops"]) == mixed


@pytest.mark.parametrize("option, steps", [(4, 4), (1, 1)])
def test_a_loop_needs_the_option_too(serve, option, steps):
    npu, count = serve(), tf.Variable(0)
    config = npu.npu_config_proto()
    last_entry(config)["iterations_per_loop"].i = option
    with tf.Session(config=config) as sess:
        sess.run(count.initializer)
        sess.run(npu.util.set_iteration_per_loop(sess, count.assign_add(1).op, 4))
        assert sess.run(count) == steps


def test_a_fed_loop_runs_and_is_an_error_finding(serve):
    npu, x, total = serve(), tf.placeholder(tf.int32, []), tf.Variable(0)
    config, loop = npu.npu_config_proto(), npu.util.IterationPerLoop()
    last_entry(config)["iterations_per_loop"].i = 3
    op = loop.create_iteration_per_loop_var(total.assign_add(x).op)
    with tf.Session(config=config) as sess:
        sess.run(total.initializer)
        loop.load_iteration_per_loop_var(sess, 3)
        sess.run(op, {x: 5})
        assert sess.run(total) == 15
    assert errors() == ["loop-on-one-batch"]


def test_init_resource_tells_the_ranks_and_fixes_process_options(serve):
    npu = serve()
    with pytest.raises(NameError, match="init_resource"):
        npu.get_npu_rank_size()
    first, second = npu.npu_config_proto(), npu.npu_config_proto()
    last_entry(first)["precision_mode"].s, last_entry(second)["precision_mode"].s = b"force_fp16", b"force_fp32"
    sess, shutdown = npu.init_resource(first)
    assert (npu.get_npu_rank_id(), npu.get_npu_rank_size(), tf_ascend.report()["builds"]) == (0, 1, 0)
    train_once(second)
    npu.shutdown_resource(sess, shutdown)
    npu.close_session(sess)
    assert severities("process-option-dropped") == ["error"]


def test_the_plugin_pins_process_options_until_its_shutdown(serve):
    npu = serve(cann="7.0.0")
    config = npu.npu_config_proto()
    last_entry(config)["precision_mode"].s = b"force_fp32"
    npu.npu_plugin.npu_resource_init(precision_mode="force_fp16")
    train_once(config)
    npu.npu_plugin.npu_resource_shutdown()
    train_once(config)
    assert len(severities("process-option-dropped")) == 1


def test_dropout_gelu_rnn_and_collectives_on_one_rank(serve):
    npu, ones = serve(), tf.ones([4, 500])
    outputs, _ = npu.npu_rnn.npu_dynamic_rnn(tf.nn.rnn_cell.BasicRNNCell(3), tf.ones([5, 2, 4]), dtype=tf.float32)
    with tf.Session(config=npu.npu_config_proto()) as sess:
        dropped, gelu, mean, sent = sess.run([
            npu.npu_ops.dropout(ones, 0.25, noise_shape=[1, 500], seed=1), npu.npu_unary_ops.gelu([1.0, -1.0]),
            npu.npu_allreduce(tf.constant(3.0)), npu.hccl_ops.broadcast([tf.constant(2.0)], 0)])
    assert set(dropped.flat) == {0, 4} and (dropped == dropped[0]).all() and 0.8 < dropped.mean() < 1.2
    np.testing.assert_allclose(gelu, [0.8412, -0.1588], atol=1e-4)
    assert (mean, sent, outputs.shape.as_list()) == (3, [2], [5, 2, 3])
    assert npu.npu_ops.dropout(ones, 1.0) is ones


@pytest.mark.parametrize("make", [
    lambda npu, x: npu.npu_ops.dropout(x, 0.5), lambda npu, x: npu.hccl_ops.allreduce(x, "sum")])
def test_device_only_ops_fail_in_a_cpu_session(serve, make):
    result = make(serve(), tf.random_normal([2]))
    with tf.Session() as sess, pytest.raises(tf.errors.InternalError, match="Missing 0-th output"):
        sess.run(result)


def test_the_strategy_gives_each_rank_its_shard(serve):
    strategy = serve(RANK_SIZE="2", RANK_ID="1").npu_strategy.NPUStrategy()
    shard = strategy.experimental_distribute_dataset(tf.data.Dataset.range(4)).batch(4)
    with tf_ascend.host_only(), tf.Session() as sess:
        assert sess.run(tf.data.make_one_shot_iterator(shard).get_next()).tolist() == [1, 3]
    assert strategy.num_replicas_in_sync == 2


def test_an_overflow_skips_the_whole_step_and_the_scale_follows_the_vendors_rule(serve):
    npu, weight, slope = serve(), tf.Variable(0.0), tf.placeholder(tf.float32, [])
    manager = npu.ExponentialUpdateLossScaleManager(8, incr_every_n_steps=2, decr_ratio=0.5)
    optimizer = npu.NPULossScaleOptimizer(npu.npu_tf_optimizer(tf.train.GradientDescentOptimizer(1)), manager)
    train_op = optimizer.minimize(weight * slope, tf.train.get_or_create_global_step())
    scales = []
    with tf.Session(config=npu.npu_config_proto()) as sess:
        sess.run(tf.global_variables_initializer())
        for value in (1, 1, np.inf, 1, np.inf, 1, 1):
            assert sess.run([train_op, "overflow_status_reduce_all:0"], {slope: value})[1] == (value == 1)
            scales.append(sess.run("loss_scale:0"))
        assert sess.run([weight, tf.train.get_global_step()]) == [-5, 5]
    assert scales == [8, 16, 16, 16, 8, 8, 16]
    assert [tf_ascend.report()["training"][key] for key in ("skipped_steps", "loss_scale")] == [2, 16]
    assert {"good_steps", "bad_steps"} < {variable.op.name for variable in tf.global_variables()}


@pytest.mark.parametrize("checks, expected", [(True, 0), (False, -np.inf)])
def test_a_fixed_scale_can_go_without_the_check(serve, checks, expected):
    npu, weight = serve(), tf.Variable(0.0)
    optimizer = npu.NPULossScaleOptimizer(tf.train.GradientDescentOptimizer(1), npu.FixedLossScaleManager(4, checks))
    train_op = optimizer.minimize(weight * np.inf)
    with tf.Session(config=npu.npu_config_proto()) as sess:
        sess.run(weight.initializer)
        sess.run(train_op)
        assert sess.run(weight) == expected


@pytest.mark.parametrize("as_is", [True, False])
def test_keras_meets_the_short_last_batch_only_as_is(serve, as_is):
    npu = serve(as_is)
    sess = npu.set_keras_session_npu_config()
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[1], kernel_initializer="zeros")])
    model.compile(npu.npu_keras_optimizer(tf.keras.optimizers.SGD(0.1)), "mse")
    try:
        model.fit(np.ones(5), np.ones(5), batch_size=2, verbose=0, callbacks=npu.npu_callbacks_append())
        assert not as_is and model.predict([1])[0] > 0.5
    except tf.errors.InternalError as error:
        assert as_is and "is dynamic" in error.message
    finally:
        npu.close_session(sess)
        tf.keras.backend.set_session(None)
