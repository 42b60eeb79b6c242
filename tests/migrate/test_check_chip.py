"""The chip's limits, early ranks and OBS paths, as far as the source shows them."""
import pytest

HEAD = "import glob, os, tensorflow as tf; from npu_bridge.npu_init import *; import tf_ascend\n"


@pytest.mark.parametrize("code, expected", [
    ("tf.placeholder(tf.float64, [2])", "unsupported-dtype"),
    ("tf.get_variable('w', [2], dtype='complex64')", "unsupported-dtype"),
    ("tf.placeholder(tf.float32, [2], name='float64')", None),
    ("tf.boolean_mask(x, keep)", "value-dependent-shape"),
    ("data.map(lambda x: tf.boolean_mask(x, x > 0))", None),
    ("tf.math.is_nan(loss)", "nan-guard"),
    ("tf_ascend.Session(variable_memory_max_size='10737418240')", "option-conflict"),
    ("tf_ascend.Session(variable_memory_max_size='10737418240', graph_memory_max_size='21474836480')", None),
    ("rank = get_rank_id()", "hccl-not-initialised"),
    ("sess, stop = init_resource(); rank = get_rank_id()", None),
    ("root = 'obs://bucket/data'; os.walk(root)", "obs-as-file"),
    ("glob.glob(os.path.join('s3://bucket', name) + '/*')", "obs-as-file"),
    ("os.walk('data'); tf.gfile.Glob('obs://bucket/*')", None),
    ("mox.file.shift('os', 'mox'); os.walk('obs://bucket')", None),
])
def test_the_source_shows_it(command, save, code, expected):
    findings = command("check", save(HEAD + code))["findings"]
    assert [finding["code"] for finding in findings] == [expected] * bool(expected)
