"""A reference on stock TensorFlow against a replay in a session of ours: sound runs agree, and faults are named."""
import functools
import itertools

import numpy as np
import pytest

import tf_ascend
from tests.precision.dumps import compare, culprit

tf = pytest.importorskip("tensorflow.compat.v1")
pytestmark = pytest.mark.usefixtures("graph", "fresh_report")


@pytest.fixture
def judge(tmp_path):
    """Compares the steps of two models, which each take a batch and return a train op."""
    def dump(model, name, seed, session, **mode):
        with tf.Graph().as_default() as graph:
            tf.set_random_seed(seed)
            x = tf.placeholder(tf.float32, [8, 5, 4], name="x")
            step, start = model(x), [tf.global_variables_initializer(), tf.tables_initializer()]
            before = graph.as_graph_def()
            with session() as sess:
                sess.run(start)
                with tf_ascend.dumper(dump_path=tmp_path / name, **mode):
                    sess.run(step, {x: np.random.RandomState(seed).randn(8, 5, 4)})
            assert graph.as_graph_def() == before
        return tmp_path / name

    numbers = itertools.count()

    @functools.lru_cache()
    def reference(model):
        return dump(model, f"{next(numbers)}.h5", 0, tf.Session, use_dump=True)

    def both(original, port, **options):
        a = reference(original)
        b = dump(port, f"{next(numbers)}.h5", 1, lambda: tf_ascend.Session(**options), use_load=True, load_file_path=a)
        assert "not-replayed" not in [found["code"] for found in tf_ascend.report()["findings"]]
        return compare(a, b)

    return both


def dense(x, size, name):
    return tf.matmul(x, tf.get_variable(name, [int(x.shape[-1]), size]), name=f"{name}_product")


def loss_of(h):
    logits = dense(tf.reshape(h, [8, -1]), 3, "head")
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=np.arange(8) % 3, logits=logits))


def train(h, optimizer=None):
    optimizer = optimizer or tf.train.GradientDescentOptimizer(0.1)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        return optimizer.minimize(loss_of(h), tf.train.get_or_create_global_step())


def in_nested_conds(x, slope):
    def inner():
        h = tf.nn.dropout(dense(x, 4, "w"), rate=0.5)
        return tf.cond(tf.reduce_max(h) > 0, lambda: tf.nn.leaky_relu(h, slope, name="here"), lambda: h)

    return train(tf.cond(tf.random_uniform([]) < 2, inner, lambda: x))


def in_a_loop_with_dropout(x, slope):
    w = tf.get_variable("w", [4, 4])
    return train(tf.scan(lambda h, row: tf.nn.leaky_relu(tf.nn.dropout(row + h @ w, rate=0.3), slope), x, name="here"))


def behind_batch_norm(x, slope):
    h = tf.layers.batch_normalization(dense(x, 4, "w")[..., None], training=tf.placeholder_with_default(True, []))
    return train(tf.nn.leaky_relu(h, slope, name="here"))


def behind_layer_norm(x, slope):
    h = dense(x * np.float32(0.35), 16, "w")
    mean, variance = tf.nn.moments(h, [-1], keep_dims=True)
    return train(tf.nn.leaky_relu((h - mean) / (variance + 1e-8) ** 0.5, slope, name="here"))


def behind_strings(x, slope):
    words = tf.py_func(lambda: np.array([np.random.bytes(3) + b"\0" for _ in range(8)], object), [], tf.string)
    rows = tf.nn.embedding_lookup(tf.get_variable("e", [50, 4]), tf.strings.to_hash_bucket_fast(words, 50))
    return train(tf.nn.leaky_relu(x * tf.reshape(rows, [8, 1, 4]), slope, name="here"))


def behind_python(x, slope):
    h = tf.reshape(tf.py_func(lambda values: values * 2, [x], tf.float32), x.shape)
    return train(tf.nn.leaky_relu(dense(h, 4, "w"), slope, name="here"))


def in_a_function(x, slope):
    function = tf.function(lambda h: tf.nn.leaky_relu(tf.nn.dropout(h, rate=0.5), slope), autograph=False)
    with tf.name_scope("here"):
        h = function(dense(x, 4, "w"))
    return train(h)


@pytest.mark.parametrize("model", [in_nested_conds, in_a_loop_with_dropout, behind_batch_norm, behind_layer_norm,
                                   behind_strings, behind_python, in_a_function])
def test_a_sound_run_agrees_and_a_wrong_op_is_named(judge, model):
    right = functools.partial(model, slope=0.2)
    sound = judge(right, right)
    assert (sound["status"], sound["only_in_a"], sound["only_in_b"]) == (0, [], [])
    assert "here" in culprit(judge(right, lambda x: model(x, 0.4)))


def test_a_wrong_constant_in_a_loop_is_listed(judge):
    def model(x, leak):
        return train(tf.while_loop(lambda h: h[0, 0, 0] < 9, lambda h: h + tf.constant(leak, name="leak"), [x]))

    result = judge(lambda x: model(x, 1.0), lambda x: model(x, 1.5))
    assert culprit(result) == "while/Exit" and "while/leak:0" in result["findings"][1]["message"]


def scaled_by_hand(x, unscale):
    optimizer = tf.train.GradientDescentOptimizer(0.01)
    pairs = optimizer.compute_gradients(loss_of(tf.tanh(dense(x, 4, "w"))) * 128)
    return optimizer.apply_gradients([(g / unscale, w) for g, w in pairs], tf.train.get_or_create_global_step())


def original(x):
    return train(tf.tanh(dense(x, 4, "w")), tf.train.GradientDescentOptimizer(0.01))


def with_scaler(x, rate, scale="dynamic"):
    optimizer = tf_ascend.LossScaleOptimizer(tf.train.GradientDescentOptimizer(rate), scale)
    return train(tf.tanh(dense(x, 4, "w")), optimizer)


@pytest.mark.parametrize("port, sound", [
    (lambda x: with_scaler(x, 0.01), True), (lambda x: with_scaler(x, 0.01, 1000), True),
    (lambda x: with_scaler(x, -0.01), False), (lambda x: scaled_by_hand(x, 128), True),
    (lambda x: scaled_by_hand(x, 120), False),
])
def test_an_original_and_its_port_with_a_loss_scale_compare(judge, port, sound):
    result = judge(original, port)
    assert result["status"] == (0 if sound else 1)
    assert "warning" not in [found["severity"] for found in result["findings"]]
    assert sound or "update_" in culprit(result)
    assert any(row["op"].startswith("gradients/w_product_grad/MatMul") for row in result["tensors"])


@pytest.mark.parametrize("resource", [False, True], ids=["reference", "resource"])
def test_a_hand_written_update_in_the_wrong_direction_is_named(judge, resource):
    def model(x, move):
        w = tf.get_variable("w", [4, 4], use_resource=resource)
        change = 1e-4 * tf.gradients(tf.reduce_mean(tf.square(x @ w)), w)[0]
        return w.assign(move(w, change, name="moved"), name="update").op

    assert judge(lambda x: model(x, tf.subtract), lambda x: model(x, tf.subtract))["status"] == 0
    assert culprit(judge(lambda x: model(x, tf.subtract), lambda x: model(x, tf.add))) == "update"


@pytest.mark.parametrize("both", [False, True])
def test_a_scaler_that_puts_values_back_compares_with_its_original_and_itself(judge, both):
    def model(x, scaled):
        optimizer = tf.train.RMSPropOptimizer(0.01, momentum=0.9)
        return train(x, tf_ascend.LossScaleOptimizer(optimizer) if scaled else optimizer)

    result = judge(lambda x: model(x, both), lambda x: model(x, True))
    assert (result["status"], result["only_in_a"] if both else []) == (0, [])


def test_keras_clips_gradients_of_their_true_size(judge):
    def model(x, wrap):
        with tf.variable_scope("model", use_resource=True):
            loss = loss_of(x)
        return wrap(tf.keras.optimizers.SGD(0.1, clipnorm=0.1)).get_updates(loss, tf.trainable_variables())

    result = judge(lambda x: model(x, lambda optimizer: optimizer), lambda x: model(x, tf_ascend.LossScaleOptimizer))
    assert result["status"] == 0 and any("clip_by_norm" in row["op"] for row in result["tensors"])


def test_a_weight_that_the_port_does_not_train_is_named(judge):
    def model(x, trained):
        return tf.train.GradientDescentOptimizer(0.01).minimize(
            loss_of(dense(x, 4, "w")), var_list=tf.trainable_variables()[:trained])

    assert "update_head" in culprit(judge(lambda x: model(x, 2), lambda x: model(x, 1)))


def test_a_read_that_races_with_the_update_is_recorded_before_it(judge):
    def model(x):
        bias = tf.get_variable("bias", [4], initializer=tf.zeros_initializer())
        step = train(x + bias)
        with tf.control_dependencies([tf.linalg.det(tf.eye(200) + x[0, 0, 0]).op]):  # Slow, so most likely after it.
            return [step, tf.reduce_sum(tf.abs(bias), name="size")]

    result = judge(model, model)
    assert result["status"] == 0 and [row["cosine"] for row in result["tensors"] if row["op"] == "size"] == [1]


def test_a_rate_that_races_with_the_step_counter_is_recorded_before_it(judge):
    def model(x):
        step = tf.get_variable("step", initializer=0, trainable=False, use_resource=True)
        with tf.control_dependencies([tf.linalg.det(tf.eye(200) + x[0, 0, 0]).op]):
            rate = 0.1 / (1 + tf.cast(step.read_value(), tf.float32))
        return [train(x, tf.train.GradientDescentOptimizer(rate)), step.assign_add(1, read_value=False)]

    result = judge(model, model)
    assert result["status"] == 0 and not [one for one in result["not_compared"] if "races" in one["reason"]]


def test_an_output_that_shares_a_weights_memory_is_recorded_before_the_update(judge):
    def model(x):
        return train(x @ tf.transpose(tf.get_variable("w", [4, 4]), [0, 1]), tf.train.AdamOptimizer(1))

    assert max(row["max_abs_error"] for row in judge(model, model)["tensors"]) < 1e-5


def two_layers(x, size=1.0, last=tf.tanh):
    h = tf.nn.relu(tf.layers.batch_normalization(tf.layers.conv2d(x[..., None], 4, 2), training=True))
    h = dense(tf.layers.flatten(tf.layers.max_pooling2d(h, 2, 1)), 16, "w") * size
    return loss_of(last(h))


@pytest.mark.parametrize("mode", ["allow_fp32_to_fp16", "allow_mix_precision"])
def test_a_sound_model_agrees_in_simulated_float16(judge, monkeypatch, mode):
    monkeypatch.setenv("TF_ASCEND_FLOAT16", "on")
    result = judge(lambda x: tf.train.AdamOptimizer().minimize(two_layers(x)),
                   lambda x: tf_ascend.LossScaleOptimizer(tf.train.AdamOptimizer(), 1024).minimize(two_layers(x)),
                   precision_mode=mode)
    assert result["status"] == 0, result["findings"][0]["message"]
    assert max(row["relative_euclidean"] or 0 for row in result["tensors"]) > 1e-4


def test_an_op_that_saturates_only_behind_a_float16_product_is_named(judge):
    def model(x):
        loss = two_layers(x, 500, lambda h: tf.square(h, name="here") / 5e5)
        return tf.train.GradientDescentOptimizer(0.1).minimize(loss)

    result = judge(model, model, precision_mode="allow_mix_precision")
    assert culprit(result) == "here" and "at 65504" in result["findings"][0]["message"]


def test_a_replay_leaves_no_trace_in_the_report(judge):
    judge(original, original)
    assert not [graph for graph in tf_ascend.report()["graphs"] if any("tf_ascend_" in name for name in graph["feeds"])]
