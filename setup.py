"""The wheel installs one top-level name, tf_ascend, and carries the models and data sets inside it."""
import re
import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent

# TensorFlow 1.15.5 caps NumPy and h5py by itself, but not protobuf. Its wheels are for Python 3.7 at the latest. A
# later Python gets 2.15, the last with Estimator. Only x86-64 has a build without the GPU code.
TENSORFLOW = [
    "tensorflow==1.15.5; python_version < '3.8'", "protobuf<3.21; python_version < '3.8'",
    "tensorflow-cpu==2.15.1; python_version >= '3.8' and platform_machine == 'x86_64'",
    "tensorflow==2.15.1; python_version >= '3.8' and platform_machine != 'x86_64'",
]
OBS = ["esdk-obs-python"]
MODELARTS = [*OBS, "huaweicloudsdkmodelarts>=3.1.219"]
DEV = [
    *MODELARTS, "hypothesis", "import-linter", "mock", "mypy", "Pillow", "pytest", "pytest-xdist", "ruff",
    "scikit-image", "wheel", "keras==2.3.1; python_version < '3.8'",
]


class BuildWithModels(build_py):
    """A top-level `datasets` would shadow other packages, so both folders go where `tf-ascend train` finds them."""

    def run(self):
        package = Path(self.build_lib, "tf_ascend")
        shutil.rmtree(package, ignore_errors=True)  # Or files of an earlier build would be shipped again.
        super().run()
        for name in ("models", "datasets"):
            shutil.copytree(ROOT / name, package / "_bundled" / name, ignore=shutil.ignore_patterns("__pycache__"))


setup(
    name="tf-ascend",
    version=re.search(r'__version__ = "(.+)"', (ROOT / "tf_ascend" / "__init__.py").read_text("utf-8")).group(1),
    description="Train TensorFlow 1.15 scripts on Ascend NPUs, and find their faults without one",
    long_description=(ROOT / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.7",
    packages=find_packages(include=["tf_ascend", "tf_ascend.*"]),
    include_package_data=True,
    install_requires=["absl-py", "beautifulsoup4>=4.10", "h5py", "libcst", "numpy", "Pillow", "tqdm",
                      "importlib-metadata>=3.7; python_version < '3.10'"],
    extras_require={"tensorflow": TENSORFLOW, "obs": OBS, "modelarts": MODELARTS, "horovod": ["horovod==0.28.1"],
                    "dev": DEV},
    entry_points={"console_scripts": ["tf-ascend = tf_ascend.cli:main"]},
    cmdclass={"build_py": BuildWithModels},
    zip_safe=False,
)
