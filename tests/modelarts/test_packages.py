"""`try` and the packages that the platform would install."""
import pytest

from tests.storage.trees import write_tree
from tf_ascend.cli import main

LIST = "\ufeffnumpy>=1\r\nAbsl_Py  # 注释\r\nnot-here==1.0\r\nmy_2-2.0-py3-none-any.whl\r\nold; python_version<'3'\r\n"


@pytest.mark.parametrize("source, status, mentions", [("import not_here", 1, 2), ("", 0, 1)])
def test_try_names_the_listed_packages_that_are_missing(tmp_path, capfd, source, status, mentions):
    code = write_tree(tmp_path / "job", {"train_npu.py": source, "pip-requirements.txt": LIST})
    assert main(["modelarts", "try", str(code), f"--train_url={tmp_path}/out"]) == status
    told = capfd.readouterr().err
    assert told.count("lacks not-here, my_2, which") == mentions
    assert f"-m pip install not-here==1.0 {code}/my_2-2.0-py3-none-any.whl\n" in told


def test_the_jobs_own_path_decides(tmp_path, capfd, monkeypatch):
    code = write_tree(tmp_path / "job", {"train_npu.py": "", "pip-requirements.txt": "opencv-python-headless\n"})
    site = write_tree(tmp_path / "site", {"opencv_python-4.0.dist-info/METADATA": "Name: opencv-python\n"})
    monkeypatch.setenv("PYTHONPATH", str(site))
    assert main(["modelarts", "try", str(code), f"--train_url={tmp_path}/out"]) == 0
    assert "lacks" not in capfd.readouterr().err
