"""Source code."""
from tf_ascend.findings.model import ERROR, WARNING, Kind

KINDS = [
    Kind("unused-config", ERROR, "A config with NPU options is built, but never used or replaced before its use.",
         "Pass this config to the session or Estimator, or delete it."),
    Kind("torch-data-parallel", WARNING, "torch_npu does not support nn.DataParallel.",
         "Use DistributedDataParallel with one process per card, or drop the wrapper for one card."),
    Kind("torch-float64", WARNING, "The NPU has no float64: torch_npu casts it to float32.",
         "Use float32, or keep this computation on the CPU."),
    Kind("torch-device-test", WARNING, "A test for CUDA is false on the NPU, so its branch is silently skipped.",
         "Test device.type != \"cpu\" instead, if the branch suits the NPU too."),
    Kind("torch-cuda-call", WARNING, "A call for CUDA fails on the NPU, or answers that there is no device.",
         "Use torch.npu's call of that name, and .to(tf_ascend.torch.device()) for .cuda(). `tf-ascend convert` ports "
         "the sure ones, and says why it leaves the others."),
    Kind("file-skipped", WARNING, "A file or a notebook's cell could not be read, so it was not checked or converted.",
         "Remove the cause that the message names, or port this part by hand."),
    Kind("file-not-written", ERROR, "A converted file could not be saved. It is as it was.",
         "Check its folder's permissions and the free space, and convert again."),
]
