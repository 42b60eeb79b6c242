"""`tf_ascend.torch.device` and a converted CUDA script, against PyTorch itself."""
import importlib.util
import re
import sys

import pytest

from tests import support

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")

# torch_npu's own way in: it names PyTorch's spare device type, and registers a module for it.
TORCH_NPU = """
import types, torch
torch.utils.rename_privateuse1_backend("npu")
torch._register_device_module("npu", types.SimpleNamespace(is_available=lambda: AVAILABLE))
"""
CHOICES = """
import sys, torch, tf_ascend
from unittest import mock
from tf_ascend.backends import torch_device

def choose(*, nodes=(), cuda=False):
    torch_device._choose.cache_clear()
    with mock.patch.object(torch_device, "device_nodes", lambda: nodes), \\
            mock.patch("torch.cuda.is_available", lambda: cuda):
        try:
            print(*(tf_ascend.torch.device(index) for index in (None, 1, "cuda:2", torch.device("cuda"))))
        except tf_ascend.base.errors.UserError as error:
            print(error)

choose()
choose(cuda=True)
choose(nodes=["davinci0"], cuda=True)
sys.path.append("vendor")
import torch_npu
for torch_npu.AVAILABLE in (False, True):
    choose(nodes=["davinci0"])
"""


def test_device_says_what_it_chose_and_never_hides_an_npu(save, tmp_path):
    save(TORCH_NPU, "vendor/torch_npu.py")
    result = support.python("-c", CHOICES, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    cpu, cuda, missing, unusable, npu = result.stdout.splitlines()
    assert (cpu, cuda, npu) == ("cpu cpu cpu cpu", "cuda cuda:1 cuda:2 cuda", "npu npu:1 npu:2 npu")
    assert "torch_npu cannot be imported" in missing and "no usable card" in unusable
    assert re.findall(r"computes on (\w+)", result.stderr) == ["cpu", "cuda", "npu"]


def test_resnet_written_for_cuda_trains_on_the_cpu(convert, tmp_path):
    mnist = support.shared("data/mnist")
    assert convert((support.ROOT / "examples/resnet18_cuda.py").read_text())[1] == []
    result = support.python("train.py", mnist, "--steps=8", "--batch_size=16", cwd=tmp_path, env={"OMP_NUM_THREADS": 1})
    assert result.returncode == 0, result.stderr
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", result.stdout)]
    assert len(losses) == 8 and min(losses[4:]) < losses[0] and "computes on cpu" in result.stderr


SAME = {
    "guard": "if torch.cuda.is_available():\n    print(torch.cuda.get_device_properties(0))",
    "rank": "def run(rank): return torch.device(rank)\nprint(run('meta'))",
    "backend": "print('nccl' if torch.distributed.is_nccl_available() else 'gloo')",
    "options": "def other(device): return device\nprint({'device': 'cuda'}, other(device='cuda'))",
    "hidden": "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = ''\n"
              "print('cuda' if torch.cuda.is_available() else 'cpu')",
}


def test_scripts_mean_the_same_on_a_machine_with_an_npu(convert, save, tmp_path):
    save(TORCH_NPU.replace("AVAILABLE", "True"), "torch_npu.py")
    before = [f"import torch\n{code}\n" for code in SAME.values()]
    results = [support.python("-c", "".join(codes), cwd=tmp_path)
               for codes in (before, [convert(code)[0] for code in before])]
    assert [result.returncode for result in results] == [0, 0] and results[0].stdout == results[1].stdout


DISTRIBUTED = """
import os, torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
torch.cuda.set_device(0)
layer = torch.nn.Linear(2, 1).cuda(0)
model = DistributedDataParallel(layer, device_ids=[torch.cuda.current_device()], output_device=0)
rank = dist.get_rank()
model(torch.ones(3, 2, device="cuda:0").to(rank).cuda(torch.cuda.current_device())).sum().backward()
print(dist.get_backend(), layer.bias.grad.item())
dist.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_distributed_script_written_for_nccl_runs_on_the_cpu(convert, tmp_path):
    assert convert(DISTRIBUTED)[1] == []
    result = support.python("train.py", cwd=tmp_path)
    assert result.stdout == "gloo 3.0\n", result.stderr
