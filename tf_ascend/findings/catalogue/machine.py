"""The machine's set-up."""
from tf_ascend.findings.model import ERROR, WARNING, Kind

_INSTALL = ("In Python 3.7, run `pip install tensorflow==1.15.5 \"protobuf<3.21\"`; in 3.9 to 3.11, `pip install "
            "tensorflow==2.15.1`. On an NPU machine, choose an Ascend image that has TensorFlow 1.15 or 2.6.5.")

KINDS = [
    Kind("python-version", ERROR, "TensorFlow 1.15 needs Python 3.7, 2.6.5 up to 3.9, and 2.15 up to 3.11.",
         "Make a Python 3.7 environment (`conda create -n tf115 python=3.7`), or one of 3.11 on an Arm laptop."),
    Kind("tensorflow-missing", ERROR, "TensorFlow is not installed in this Python.", _INSTALL),
    Kind("tensorflow-version", ERROR, "Training needs TensorFlow 1.15 or 2.6.5; a rehearsal takes 2.15 too.", _INSTALL),
    Kind("protobuf-version", ERROR, "This protobuf is too new for TensorFlow 1.15.",
         "Run `pip install \"protobuf<3.21\"`."),
    Kind("numpy-version", ERROR, "This NumPy does not suit TensorFlow or CANN's op compiler.",
         "Run `pip install \"numpy<2\"` for CANN, or `pip install \"numpy>=1.16,<1.19\"` for TensorFlow 1.15; where a "
         "module was compiled against a newer NumPy, install that one."),
    Kind("h5py-version", WARNING, "TensorFlow 1.15's Keras cannot load .h5 models with h5py 3.",
         "Run `pip install \"h5py<3\"`."),
    Kind("package-broken", ERROR, "A package that training needs is installed, and fails when it is imported.",
         "Install it again, in a release that suits this Python and TensorFlow."),
    Kind("adapter-missing", ERROR, "The adapter (npu_bridge, or npu_device for TensorFlow 2) is not in this Python.",
         "Install CANN's TensorFlow plugin and source its set_env.sh (from CANN 8 on, put its folder on PYTHONPATH), "
         "or choose an image that has it. Without an NPU, start the script with `tf-ascend run`."),
    Kind("adapter-broken", ERROR, "A native library does not load: it was built for another TensorFlow or CANN.",
         "Install the adapter and the toolkit from one CANN release, beside TensorFlow 1.15.0. On aarch64, build "
         "TensorFlow with gcc 7.3.0 and -D_GLIBCXX_USE_CXX11_ABI=0."),
    Kind("cann-missing", ERROR, "The CANN toolkit is not installed.",
         "Install the toolkit (the driver alone is not enough), or choose an image that has it; then source its "
         "set_env.sh."),
    Kind("cann-environment", ERROR, "CANN's libraries and modules are not on this shell's paths.",
         "Run `source /usr/local/Ascend/ascend-toolkit/set_env.sh` (cann/set_env.sh in CANN 9) in the shell that "
         "starts the job; a non-interactive shell skips .bashrc. If there is no such file, install the toolkit."),
    Kind("op-list-missing", ERROR, "The adapter cannot read its list of supported ops.",
         "Source CANN's set_env.sh, so that ASCEND_OPP_PATH names the toolkit's opp folder; if the list is still "
         "missing, install the toolkit again."),
    Kind("driver-missing", ERROR, "The Ascend driver is not installed, not loaded or not visible.",
         "Install the driver. In a container, mount /usr/local/Ascend/driver and npu-smi from the host, and put the "
         "driver's lib64/driver and lib64/common on LD_LIBRARY_PATH."),
    Kind("device-missing", ERROR, "No NPU can be reached.",
         "Check `npu-smi info` on the host. Start a container with --device=/dev/davinciN, /dev/davinci_manager, "
         "/dev/devmm_svm and /dev/hisi_hdc, or privileged. On ModelArts, choose an Ascend flavour."),
    Kind("bad-device-id", ERROR, "The device id names no device that this process can see.",
         "Set ASCEND_DEVICE_ID from 0 to one less than the number of visible devices; it is not npu-smi's card id."),
    Kind("device-permission", ERROR, "This user or container may not use the device.",
         "Add the user to the group that owns /dev/davinci* (`usermod -aG HwHiAiUser USER`) and log in again. In a "
         "container, pass the device with --device and check that no other container holds it."),
    Kind("device-busy", ERROR, "Another process, often an earlier run, still holds the device.",
         "Find it with `tf-ascend smi` and end it (or the container that holds the card), wait 10 s and retry."),
    Kind("device-unhealthy", WARNING, "The driver reports a fault of the device.",
         "Read the fault with `npu-smi info -t health -i CARD -c CHIP`, and use another card until it is cleared."),
    Kind("static-tls", ERROR, "A library was loaded too late to get its thread-local memory.",
         "Load it first: `export LD_PRELOAD=` the path that the message names (often libgomp.so.1)."),
    Kind("step-failed", ERROR, "A tiny training step did not succeed.",
         "Fix what the message names, then run `tf-ascend doctor` again."),
]
