"""What `modelarts pack` writes and refuses."""
import io
import json
import os
import random
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests import support
from tests.storage.trees import read_tree, write_tree
from tf_ascend.cli import main


def modelarts(words):
    return main(["modelarts", *words.split()])


@pytest.fixture
def pack(capsys):
    def run(words=""):
        capsys.readouterr()
        assert modelarts(f"pack train.py --out ../job --json {words}") == 0
        result = json.loads(capsys.readouterr().out)
        result["left_out"] = {item["file"]: item["reason"] for item in result["left_out"]}
        return {**result, "project": sorted(read_tree(Path("../job/project")))}

    return run


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write_tree(tmp_path / "项目 1", {"train.py": "", "lib/net.py": ""}))
    return tmp_path / "项目 1"


def test_a_project_is_packed_without_its_data_and_clutter(project, capsys):
    left_out = [".git/config", ".env", "lib/__pycache__/net.pyc", "env/pyvenv.cfg", "data/big", "ckpt/old"]
    write_tree(project, {**dict.fromkeys(left_out, ""), "pip-requirements.txt": "\ufeffa.whl\r\njieba==1", "a.whl": ""})
    assert modelarts("pack train.py --out job --data-dir data --output_dir ./ckpt/") == 0
    assert sorted(os.listdir("job")) == [
        "a.whl", "packed.json", "pip-requirements.txt", "project", "tf_ascend.zip", "train_npu.py"]
    assert sorted(read_tree(project / "job/project")) == ["lib/net.py", "train.py"]
    printed = capsys.readouterr()
    assert "kB  project/lib/net.py" in printed.out and ".env is hidden" in printed.out
    assert "/BUCKET/job/train_npu.py" in printed.out and "cann_5.0.3" in printed.out and printed.err == ""


def test_packing_again_updates_the_folder_and_keeps_what_was_added(project, capsys):
    modelarts("pack train.py --out job")
    assert "--output-flag" in capsys.readouterr().err
    write_tree(project, {"job/notes.txt": "mine"})
    os.remove("lib/net.py")
    modelarts("pack train.py --out job --json")
    result = json.loads(capsys.readouterr().out)
    assert (result["packed"], result["kept"], result["removed"]) == (
        sorted(read_tree(project / "job")), ["notes.txt"], ["project/lib/net.py"])
    assert os.listdir("job/project") == ["train.py"] and (project / "job/notes.txt").read_text() == "mine"


def test_packing_again_keeps_edits_and_refuses_to_undo_one(project, pack, capsys):
    pack()
    job = project.parent / "job"
    edits = {"project/train.py": "fixed = 1", "project/notes.txt": "mine", "project/lib/net.py": "fixed = 2",
             "train_npu.py": (job / "train_npu.py").read_text() + "# edit"}
    write_tree(job, edits)
    os.remove("lib/net.py")
    for _ in range(2):
        assert pack()["kept"] == sorted(edits)
        assert all((job / name).read_text() == text for name, text in edits.items())
    write_tree(project, {"train.py": "other = 1", "notes.txt": "other", "new.py": ""})
    before = read_tree(job)
    assert modelarts("pack train.py --out ../job") == 2
    assert "project/notes.txt, project/train.py" in capsys.readouterr().err and read_tree(job) == before
    write_tree(project, {"train.py": "fixed = 1"})
    os.remove(job / "project/notes.txt")
    assert pack()["kept"] == ["project/lib/net.py", "train_npu.py"]


def test_a_link_in_the_code_folder_is_not_written_through(project, pack):
    pack()
    os.rename("../job/project/lib", "../mine")
    os.symlink(project.parent / "mine", "../job/project/lib")
    os.remove("lib/net.py")
    assert pack()["removed"] == []
    write_tree(project, {"lib/new.py": ""})
    assert modelarts("pack train.py --out ../job") == 2 and os.listdir("../mine") == ["net.py"]


def test_the_packed_library_which_is_laid_out_like_the_wheel_can_pack_the_same_again(project):
    assert modelarts("pack memnet --out ../one") == 0
    zipfile.ZipFile("../one/tf_ascend.zip").extractall("../site")
    assert os.path.isfile("../site/tf_ascend/_bundled/models/memnet/train.py")
    done = support.python("-S", "-m", "tf_ascend", "modelarts", "pack", "memnet", "--out", "../two",
                          cwd=project.parent / "site", env={"PYTHONPATH": None})
    assert done.returncode == 0, done.stderr
    packed = read_tree(project.parent / "one")
    assert len(packed) == 4 and packed["pip-requirements.txt"] == b"Pillow\n"
    assert read_tree(project.parent / "two") == packed


MADE_UP = "m4deUp" * 6
PRIVATE = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{MADE_UP}\n"


def zipped(name, text):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, text)
    return data.getvalue()


def tarred(name):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo(name))
    return data.getvalue()


KEYS = {
    **dict.fromkeys(["keys/KeyPair-1.PEM", "id_rsa", "kaggle.json", "prod.env", "credentials (1).csv"], "x"),
    "notes.txt": "x\n" * 3_000_000 + PRIVATE,
    "account.json": json.dumps({"private_key": PRIVATE}),
    "密钥.csv": "User Name,Access Key Id,Secret Access Key\r\nnobody,MADEUP,MADEUP".encode("utf-16"),
    "obs.txt": f"密钥\nSK：{MADE_UP}".encode("gbk"),
    "start.sh": "export OBS_SECRET_ACCESS_KEY=madeupsecret123\n",
    "conf.yaml": "db:\n  password: made-up-1  # Ours.\n",
    "upload.py": f"mox.file.set_auth(ak='A', sk='{MADE_UP}')",
    "env.py": 'os.environ["AWS_SECRET_ACCESS_KEY"] = "made/up+1"',
    "flags.py": f"parser.add_argument('--sk', type=str, default='{MADE_UP}')",
    "pair.py": f"ObsClient('{MADE_UP[:20]}',\n    '{MADE_UP}1234')",
    "a.ipynb": json.dumps({"source": [f'wandb.login(key="{MADE_UP}")']}),
    "index.cfg": "url = https://nobody:madeup@127.0.0.1/simple",
    "hub.md": f"use ghp_{MADE_UP}",
    "obs.xml": "<obs><secretKey>madeup123</secretKey></obs>",
    "core-site.xml": "<name>fs.obs.secret.key</name>\n  <value>madeup123</value>",
    "backup.zip": zipped("a/b.txt", PRIVATE),
    "home.tar.gz": tarred(".ssh/id_ed25519"),
}
HARMLESS = {
    "id_rsa.pub": "ssh-rsa x", "secrets.py": "import os", "key_points.txt": "1 2",
    "vocab.txt": "password\ntoken\nsk\n",
    "words.csv": "password,123456\n", "bert.json": '{"pad_token": "[PAD]", "mask": "0123456789abcdef0123456789"}',
    "client.py": "Client(secret_access_key=args.secret1, password=os.environ['PASSWORD'])\npassword = read_it_1\n"
                 "api_key = '<your key>'\nsecret_key = ''\nSECRET_KEY = 'OBS_SECRET_KEY'\ntoken = 'end_of_sentence'",
    "run.sh": 'export SECRET_ACCESS_KEY=${SK}\ngit clone https://127.0.0.1:80/a@b\n',
    "weights.bin": bytes(random.Random(0).choices(range(256), k=200_000)), "cut.zip": b"PK\x03\x04",
}


def test_keys_are_left_out_and_named_unless_asked_for(project, pack):
    write_tree(project, {**KEYS, **HARMLESS})
    result = pack()
    assert sorted(result["left_out"]) == sorted(KEYS) and MADE_UP not in str(result)
    assert result["project"] == sorted([*HARMLESS, "lib/net.py", "train.py"])
    assert "line 3000001" in result["left_out"]["notes.txt"]
    os.remove("notes.txt")
    result = pack("--include id_rsa --include upload.py --include keys")
    assert KEYS.keys() & result["project"] == {"id_rsa", "upload.py"}


def test_a_key_in_the_script_itself_is_refused_with_a_fix_that_works(project, pack, capsys):
    write_tree(project, {"train.py": f"\nsecret_key = '{MADE_UP}'"})
    assert modelarts("pack train.py --out ../job") == 2
    message = capsys.readouterr().err
    assert "line 2" in message and "--include" in message and MADE_UP not in message and not os.path.exists("../job")
    assert "train.py" in pack("--include train.py")["project"]


def test_links_that_leave_the_project_or_lead_to_what_is_left_out_are_named(project, pack):
    write_tree(project.parent, {"common/util.py": "", "common/id_rsa": "", "common/b.txt": ""})
    write_tree(project, {".hidden/a": "", "data/big": "", "a.pem": ""})
    links = {"common": "../common", "b.txt": "../common/b.txt", "dead": "gone", "lib/up": "..", "shown": ".hidden/a",
             "alias": "data", "plain.txt": "a.pem"}
    for name, target in {**links, "net.py": "lib/net.py"}.items():
        os.symlink(target, name)
    result = pack("--data-dir data")
    assert result["project"] == ["lib/net.py", "net.py", "train.py"]
    assert sorted(result["left_out"]) == sorted([*links, ".hidden", "a.pem"])
    result = pack("--data-dir data --include common")
    assert "common/util.py" in result["project"] and "common" not in result["left_out"]
    assert "common/id_rsa" in result["left_out"]


def test_requirements_come_from_the_lists_and_the_imports_that_the_script_reaches(project, pack):
    write_tree(project, {
        "requirements.txt": "EasyDict>=1.9  # 配置\r\ntensorflow_gpu==1.15\r\nNumPy==1.16\r\nscipy==1.2\r\n"
                            "-r more.txt\r\n".encode("utf-16"),
        "more.txt": "opencv-python==4.2 \\\n  --hash=sha256:00\npywin32\n-e git+https://127.0.0.1/a\nw/b-1-any.whl\n"
                    "tensorflow-text\n-r requirements.txt",
        "w/b-1-any.whl": "", "unused.py": "import pandas", "lib/__init__.py": "", "lib/yaml.py": "import jieba",
        "train.py": "# coding: gbk\nimport os, easydict, cv2, b, yaml, tensorflow, moxing  # 训练\n"
                    "from lib import net\n"
                    "os.system('python child.py')\ntry: import optional\nexcept ImportError: pass".encode("gbk"),
        "lib/net.py": "from . import layers\nimport keras, pytest, no_such_module",
        "lib/layers.py": "def f():\n    from PIL import Image\n    import old", "old.py": "print 'x'",
        "child.py": "import sklearn"})
    result = pack()
    assert (project.parent / "job/pip-requirements.txt").read_text().splitlines() == result["requirements"] == [
        "EasyDict>=1.9", "scipy", "opencv-python==4.2", "b-1-any.whl", "Pillow", "keras==2.3.1", "pytest",
        "scikit-learn", "PyYAML"]
    assert "b-1-any.whl" in result["packed"]
    assert result["dropped_requirements"] == ["tensorflow_gpu==1.15", "NumPy==1.16", "pywin32"]
    assert result["unresolved"] == [
        "-e git+https://127.0.0.1/a (more.txt)",
        "tensorflow-text (more.txt), which would replace the image's TensorFlow",
        "the imports of old.py, which this Python cannot parse",
        "import no_such_module (lib/net.py:2)"]


def test_a_job_that_needs_nothing_installs_nothing(pack):
    assert "pip-requirements.txt" not in pack()["packed"]


@pytest.mark.parametrize("words, message", [
    ("pack resnet --out job", "neither a .py or .sh file nor one of lenet"),
    ("pack lenet --out job --data-dir data", "for scripts"),
    ("pack train.py --out lib", "not empty"),
    ("pack train.py --out obs://bucket/job", "not on this machine"),
    ("pack train.py --out .", "holds the project"),
    ("pack train.py --out job --project lib", "not inside"),
    ("pack train.py --out job --data-dir ../data", "--project"),
    ("pack train.py --out job --output-dir .", "folder of its own"),
    ("pack train.py --out job --data-dir a --output-dir a/b", "inside another"),
    ("pack train.py --out job --data-flag a=b", "not a flag's name"),
    ("pack train.py --out job --include ..", "no file or folder inside"),
    ("try lib --train_url=out", "no boot file"),
])
def test_a_wrong_call_is_one_line_and_changes_nothing(project, capsys, words, message):
    before = read_tree(project)
    assert modelarts(words) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and read_tree(project) == before


def test_a_misspelt_flag_of_pack_is_not_taken_for_the_trainer(capsys):
    with pytest.raises(SystemExit, match="2"):
        modelarts("pack train.py --out job --data-dirs=data")
    assert "go after --" in capsys.readouterr().err


def test_over_5_gb_is_refused_and_over_50_mb_is_advice(capsys):
    with open("weights.npy", "wb") as file:
        file.truncate(5 * 10**9 + 1)
    assert modelarts("pack train.py --out job") == 2
    assert "weights.npy" in capsys.readouterr().err and not os.path.exists("job")
    os.truncate("weights.npy", 51 * 10**6)
    assert modelarts("pack train.py --out job") == 0
    assert "advises 50 MB" in capsys.readouterr().out


@pytest.mark.parametrize("fits, too_much, message", [
    ([f"lib/{number}.txt" for number in range(993)], "lib/more.txt", "1,001 files and folders"),
    (["d/" * 30 + "a"], "d/" * 31 + "a", "32 levels")])
def test_the_limits_on_entries_and_levels(project, capsys, fits, too_much, message):
    write_tree(project, dict.fromkeys(fits, ""))
    assert modelarts("pack train.py --out ../job") == 0
    assert len(capsys.readouterr().out.splitlines()) < 40
    write_tree(project, {too_much: ""})
    assert modelarts("pack train.py --out ../job") == 2 and message in capsys.readouterr().err
