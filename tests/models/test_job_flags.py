import pytest

from tests import support
from tf_ascend.base.errors import UserError
from tf_ascend.jobs import train


@pytest.mark.parametrize("flag, words", [
    ("--data_ulr=obs://bucket/mnist", "mean --data_url"), ("--Data-URL mnist", "mean --data_url"),
    ("--dataset=mnist", "in --data_url"), ("--input_dir /cache/in", "in --data_url"),
    ("--learning_rte=0.1", "mean --learning_rate"),
])
def test_a_flag_that_the_user_meant_is_refused(flag, words):
    with pytest.raises(UserError, match=words):
        train.refuse_if_meant("lenet", flag)
    for harmless in ("--world_size=8", "--cards=8", "--output_path=/cache/out"):
        train.refuse_if_meant("lenet", harmless)


def test_a_job_with_a_misspelt_data_flag_trains_nothing(tmp_path):
    done = support.python(support.ROOT / "run_scripts/modelarts_boot.py", f"--train_url={tmp_path}/out/",
                          "--data_ulr=/cache/mnist", cwd=tmp_path, env={"TF_ASCEND_BACKEND": "rehearsal"})
    assert done.returncode == 2 and "Did you mean --data_url?" in done.stderr
    assert not list(tmp_path.glob("out/*/ckpt"))
