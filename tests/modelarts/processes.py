"""Jobs that run in the background while a test watches."""
import contextlib
import subprocess
import sys
import time

from tests import support

HURRIED = {"outputs._SHORTEST_PAUSE_SECONDS": 0.05, "outputs._LONGEST_PAUSE_SECONDS": 0.05,
           "claim._RENEWAL_SECONDS": 0.2, "claim._EXPIRY_SECONDS": 2.0}


def hurried_boot(code):
    """Python's arguments for a code folder's boot file, with short pauses."""
    settings = "".join(f"{name} = {seconds}\n" for name, seconds in HURRIED.items())
    return ["-c", f"import runpy, sys\nfrom tf_ascend.jobs.modelarts import claim, outputs\n{settings}"
            "del sys.argv[0]\nrunpy.run_path(sys.argv[0], run_name='__main__')", code / "train_npu.py"]


@contextlib.contextmanager
def started(*args, env=None, **settings):
    process = subprocess.Popen([sys.executable, *map(str, args)], env=support.environment(**(env or {})), **settings)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert not process or process.poll() is None, "the job ended early"
        assert time.monotonic() < deadline
        time.sleep(0.02)
