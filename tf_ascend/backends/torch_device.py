"""The device that a PyTorch script should compute on."""
import functools
import importlib
import sys
from typing import Any

from tf_ascend.base.errors import UserError
from tf_ascend.target.installation import device_nodes


def device(index: Any = None) -> Any:
    """Returns the `torch.device` to compute on: the NPU, else CUDA, else the CPU. The first call says which, on stderr.

    >>> import torch
    >>> model = torch.nn.Linear(4, 2).to(tf_ascend.torch.device())

    Args:
        index: The card, in any form that `Tensor.cuda` takes. The CPU ignores it.

    Raises:
        UserError: The machine has an NPU that PyTorch cannot use. The usual fallback would silently train on its CPU.
    """
    import torch

    kind = _choose()
    if index is None or kind == "cpu":
        return torch.device(kind)
    if isinstance(index, torch.device):
        index = index.index
    number = str(index).rpartition(":")[2]
    return torch.device(f"{kind}:{number}" if number.isdecimal() else kind)


@functools.lru_cache(maxsize=None)
def _choose() -> str:
    import torch

    kind = "npu" if _npu_works(torch) else "cuda" if torch.cuda.is_available() else "cpu"
    print(f"tf_ascend: PyTorch computes on {kind}", file=sys.stderr)
    return kind


def _npu_works(torch: Any) -> bool:
    try:
        importlib.import_module("torch_npu")  # Adds torch.npu.
    except Exception as error:  # A torch_npu that does not match torch or CANN fails in many ways.
        fault = (f"torch_npu cannot be imported ({error}). Install the torch_npu that matches torch "
                 f"{torch.__version__} and this machine's CANN, and source CANN's set_env.sh.")
    else:
        if torch.npu.is_available():
            return True
        fault = "torch_npu finds no usable card. Check ASCEND_RT_VISIBLE_DEVICES, and run `tf-ascend doctor`."
    if device_nodes():
        raise UserError(f"this machine has an NPU, but {fault}")
    return False
