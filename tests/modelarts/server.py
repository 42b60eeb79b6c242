"""The training API of ModelArts on loopback. It runs each job through `tf-ascend modelarts try`.

`python -m tests.modelarts.server` serves until Ctrl-C, and prints the variables to set. The server finds OBS as the
commands do, by OBS_ENDPOINT, so start it with that set.
"""
import contextlib
import http.server
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from tests import support
from tf_ascend import storage
from tf_ascend.storage.stores import remote_store
from tf_ascend.target.engines import ENGINES

PROJECT = "0123456789abcdef0123456789abcdef"
KEYS = {"OBS_ACCESS_KEY_ID": "MADEUPKEYID", "OBS_SECRET_ACCESS_KEY": "made-up-secret-0123456789"}


class Refusal(Exception):
    pass


def flavor(name, cards):
    return {"flavor_id": name, "flavor_name": f"Ascend: {cards}*Ascend 910", "flavor_type": "Ascend",
            "billing": {"code": f"{name}.code", "unit_num": cards}, "flavor_info": {"npu": {"unit_num": str(cards)}}}


class Job:
    """A job that stays Pending until `start` is called, or until a test sets its fields."""

    def __init__(self, request, folder):
        self.request, self.id, self.phase, self.exit_code = request, str(uuid.uuid4()), "Pending", None
        self.folder, self.log, self.process = folder / self.id, folder / f"{self.id}.log", None
        self.created = time.monotonic()

    def start(self, cards):
        algorithm = self.request["algorithm"]
        code = self.folder / Path(algorithm["code_dir"]).name
        storage.copy("obs:/" + algorithm["code_dir"], code)
        words = [f"--{each['name']}={each['value']}" for each in algorithm["parameters"]]
        for each in algorithm.get("inputs", ()):
            storage.copy("obs:/" + each["remote"]["obs"]["obs_url"], f"{self.folder / each['name']}/")
            words.append(f"--{each['name']}={self.folder / each['name']}")
        # A parameter reaches the job as it is, even if it is an address in OBS. So does it with --old-platform.
        command = [sys.executable, "-m", "tf_ascend", "modelarts", "try", code, "--old-platform", f"--cards={cards}"]
        with open(self.log, "wb") as log:
            self.process = subprocess.Popen([*map(str, command), *words], env=support.environment(), cwd=self.folder,
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.phase = "Running"

    def stop(self):
        self.phase = "Terminating" if self.process else "Terminated"
        if self.process:
            self.process.terminate()

    def describe(self):
        if self.process and self.exit_code is None and self.process.poll() is not None:
            self.exit_code = self.process.returncode
            self.phase = "Terminated" if self.phase == "Terminating" else "Failed" if self.exit_code else "Completed"
            storage.copy(self.log, f"obs:/{self.request['spec']['log_export_path']['obs_url']}worker-0.log")
        ends = [] if self.exit_code is None else [{"task": "worker-0", "exit_code": self.exit_code, "message": ""}]
        return {**self.request, "metadata": {**self.request["metadata"], "id": self.id}, "status": {
            "phase": self.phase, "tasks": ["worker-0"], "task_statuses": ends,
            "duration": int(1000 * (time.monotonic() - self.created))}}


class Platform:
    def __init__(self, folder, runs_jobs):
        self.folder, self.runs_jobs, self.url = folder, runs_jobs, None
        self.jobs, self.requests = [], []  # Oldest first. A request is (method, path below the project, headers).
        self.engines = sorted(set(ENGINES.values()))
        self.flavors = [flavor("modelarts.kat1.xlarge", 1), flavor("modelarts.kat1.8xlarge", 8)]
        self.preview_bytes = 5 * 2**20
        # Tests put faults here. It returns (status, body), or None to hang up; `answer()` does the real work.
        self.intercept = lambda method, path, answer: answer()
        self.lock = threading.Lock()

    def settings(self):
        return {"MODELARTS_ENDPOINT": self.url, "MODELARTS_PROJECT_ID": PROJECT}

    def answer(self, method, path, query, body):
        try:
            with self.lock:
                return self._route(f"{method} {path}", query, body)
        except Refusal as refusal:
            return refusal.args[0], {"error_code": "ModelArts.0000", "error_msg": refusal.args[1]}

    def _route(self, route, query, body):
        if route == "GET /training-job-engines":
            return 200, {"items": [{"engine_name": "Ascend-Powered-Engine", "engine_version": version}
                                   for version in self.engines]}
        if route == "GET /training-job-flavors":
            return 200, {"flavors": self.flavors}
        if route == "GET /training-job-names":
            return 200, {"is_duplicate": any(job.request["metadata"]["name"] in query["job_name"] for job in self.jobs)}
        if route == "POST /training-job-searches":
            jobs = [job.describe() for job in reversed(self.jobs)]
            for wanted in body.get("filters", ()):
                jobs = [job for job in jobs if job["status"][wanted["key"]] in wanted["value"]]
            return 200, {"items": jobs[body["offset"] * body["limit"]:][:body["limit"]]}
        if route == "POST /training-jobs":
            return 201, self._create(body).describe()
        for job in self.jobs:
            if route == f"GET /training-jobs/{job.id}":
                return 200, job.describe()
            if route == f"GET /training-jobs/{job.id}/tasks/worker-0/logs/preview" and job.log.exists():
                log = job.log.read_bytes()
                end = log[-self.preview_bytes:]
                return 200, {"content": end.decode(errors="replace"), "current_size": len(end), "full_size": len(log)}
            if route == f"POST /training-jobs/{job.id}/actions" and body == {"action_type": "terminate"}:
                if job.describe()["status"]["phase"] not in ("Creating", "Pending", "Running"):
                    raise Refusal(400, "The job cannot be stopped now.")
                job.stop()
                return 202, job.describe()
        raise Refusal(404, "Not found.")

    def _create(self, request):
        """Takes a name twice, so that tests see whether the client alone prevents a second job."""
        boot_file, spec = "obs:/" + request["algorithm"]["boot_file"], request["spec"]
        logs = "obs:/" + spec["log_export_path"]["obs_url"]
        cards = {each["flavor_id"]: each["billing"]["unit_num"] for each in self.flavors}
        if not (remote_store(boot_file).stat(boot_file) and remote_store(logs).is_folder(logs)):
            raise Refusal(400, "The boot file or the log's folder does not exist.")
        if spec["resource"]["flavor_id"] not in cards or not re.fullmatch(r"[\w-]{1,64}", request["metadata"]["name"]):
            raise Refusal(400, "The flavor or the name is not valid.")
        self.jobs.append(Job(request, self.folder))
        if self.runs_jobs:
            self.jobs[-1].start(cards[spec["resource"]["flavor_id"]])
        return self.jobs[-1]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        platform, url = self.server.platform, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = url.path.replace(f"/v2/{PROJECT}", "", 1)
        platform.requests.append((self.command, path, dict(self.headers)))
        if re.fullmatch(r"SDK-HMAC-SHA256 Access=\S+, .*Signature=\w{64}", self.headers.get("Authorization", "")):
            reply = platform.intercept(self.command, path,
                                       lambda: platform.answer(self.command, path, parse_qs(url.query), body))
        else:
            reply = 401, {"error_code": "APIGW.0301", "error_msg": "The request is not signed."}
        if reply:
            data = reply[1] if isinstance(reply[1], bytes) else json.dumps(reply[1]).encode()
            with contextlib.suppress(ConnectionError):  # The client may have stopped waiting.
                self.send_response(reply[0])
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(data)))
                self.send_header("Location", f"{platform.url}/moved")
                self.end_headers()
                self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serving(runs_jobs=True):
    """Yields a Platform. Its jobs end with it."""
    with tempfile.TemporaryDirectory() as folder, http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        platform = server.platform = Platform(Path(folder), runs_jobs)
        platform.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield platform
        finally:
            server.shutdown()
            for process in filter(None, (job.process for job in platform.jobs)):
                process.terminate()
                process.wait()


if __name__ == "__main__":
    with serving() as served, contextlib.suppress(KeyboardInterrupt):
        print("export", *(f"{name}={value}" for name, value in served.settings().items()), flush=True)
        threading.Event().wait()
