"""What the chip computes and a CPU cannot is the rehearsal's limit, and no fault of the script."""
import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.rehearsal.helpers import by_hand, found


@pytest.mark.parametrize("layer", [
    lambda x: tf.nn.conv2d(x, tf.ones([2, 2, 3, 3]), 1, "SAME", data_format="NCHW"),  # here
    lambda x: tf.nn.max_pool(x, 2, 1, "SAME", "NCHW"),  # here
    lambda x: tf.nn.fused_batch_norm(x, tf.ones(3), tf.ones(3), data_format="NCHW")[0],  # here
    lambda x: tf.nn.conv2d(x, tf.ones([2, 2, 2, 2]), 1, "SAME"),  # here
])
def test_a_missing_cpu_kernel_is_not_passed_off_as_a_failure_of_the_device(layer):
    x = tf.placeholder(tf.float32, [2, 3, 4, 4])
    y, feeds = layer(x), {x: np.ones(x.shape)}
    with tf.Session() as stock, tf.Session(config=by_hand()) as sess:
        try:
            expected = stock.run(y, feeds)
        except tf.errors.OpError as error:
            with pytest.raises(type(error)) as raised:
                sess.run(y, feeds)
            assert "GEOP" not in raised.value.message and found("rehearsal-limit")[0]["severity"] == "warning"
        else:  # TensorFlow 2 has some of these kernels.
            assert not tf.__version__.startswith("1.")
            np.testing.assert_array_equal(sess.run(y, feeds), expected)
