"""Requests to the platform through the official SDK: retries, errors and the parts of each reply that we use."""
import logging
import re
import sys
from typing import Any, Dict, Iterator, List, NamedTuple, Optional

from tf_ascend import __version__
from tf_ascend.base.errors import UserError
from tf_ascend.jobs.modelarts.remote.settings import read_settings
from tf_ascend.storage.retry import retry

STOPPABLE = ("Creating", "Pending", "Running")
_FAILED = ("Failed", "Abnormal")
_ENDED = ("Completed", "Terminated", *_FAILED)
_TIMEOUT_SECONDS = 60.0
_PAGE, _MOST_PAGES = 50, 20
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FIXES = {401: "Check the keys, MODELARTS_PROJECT_ID and this machine's clock.",
          403: "Check that these keys may use ModelArts, and that MODELARTS_PROJECT_ID is of the endpoint's region."}


class RefusedError(UserError):
    """The platform answered, and did not do what was asked."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class NoAnswerError(UserError):
    """No clear answer came, so the platform may or may not have done what was asked."""


class Flavor(NamedTuple):
    id: str
    name: str
    cards: int
    billing_code: Optional[str]


class Status(NamedTuple):
    id: str
    name: str
    phase: str
    seconds: int
    exit_code: Optional[int]
    message: Optional[str]
    train_url: Optional[str]
    tasks: List[str]

    def has_ended(self) -> bool:
        return self.phase in _ENDED

    def has_failed(self) -> bool:
        return self.phase in _FAILED


class Preview(NamedTuple):
    """The last 5 MB of a log."""

    text: str
    full_size: int
    is_whole: bool


class Client:
    def __init__(self) -> None:
        self.settings = read_settings()  # Before the SDK is even imported.
        try:
            from huaweicloudsdkcore.auth.credentials import BasicCredentials
            from huaweicloudsdkcore.http.http_config import HttpConfig
            from huaweicloudsdkmodelarts import v1
        except ImportError as error:
            raise UserError(f"this Python lacks the ModelArts SDK ({error}). Add it with: {sys.executable} -m pip "
                            "install huaweicloudsdkmodelarts") from None
        endpoint, project_id, key_id, secret, token = self.settings
        logging.getLogger("HuaweiCloud-SDK-ModelArtsClient").disabled = True  # It would log requests with their keys.
        # Without a user agent of ours, the SDK sends an ID of this machine along.
        config = HttpConfig(timeout=_TIMEOUT_SECONDS, retry_times=0, allow_redirects=False,
                            user_agent=f"tf-ascend/{__version__}")
        credentials = BasicCredentials(key_id, secret, project_id).with_security_token(token)
        self._api = v1
        self._sdk = (v1.ModelArtsClient.new_builder().with_credentials(credentials).with_endpoints([endpoint])
                     .with_http_config(config).with_exception_handler(_error_handler()).build())

    def engines(self) -> Dict[str, str]:
        """Returns the name of each preset engine, by its version."""
        reply = self._ask(self._sdk.show_training_job_engines, self._api.ShowTrainingJobEnginesRequest())
        return {item["engine_version"]: item["engine_name"] for item in reply.get("items") or ()}

    def flavors(self) -> List[Flavor]:
        """Returns the flavors that have NPUs."""
        reply = self._ask(self._sdk.show_training_job_flavors, self._api.ShowTrainingJobFlavorsRequest("Ascend"))
        found = [Flavor(item["flavor_id"], item.get("flavor_name") or item["flavor_id"],
                        int(_at(item, "flavor_info", "npu", "unit_num") or 0), _at(item, "billing", "code"))
                 for item in reply.get("flavors") or ()]
        return [flavor for flavor in found if flavor.cards]

    def is_taken(self, name: str) -> bool:
        request = self._api.ValidateTrainingJobNameRequest(job_name=name)
        return bool(self._ask(self._sdk.validate_training_job_name, request).get("is_duplicate"))

    def create(self, job: Dict[str, Any]) -> Status:
        """Sends the request once only: the API cannot tell a repeated request from a new one."""
        return self._status(self._ask_once(self._sdk.create_training_job, self._api.CreateTrainingJobRequest(job)))

    def status(self, job_id: str) -> Status:
        request = self._api.ShowTrainingJobDetailsRequest(job_id)
        return self._status(self._ask(self._sdk.show_training_job_details, request))

    def jobs(self, only_active: bool = False) -> Iterator[Status]:
        """Yields the project's jobs, newest first."""
        filters = [self._api.Filter("phase", "in", [*STOPPABLE, "Terminating"])] if only_active else None
        for page in range(_MOST_PAGES):
            search = self._api.JobSearches(offset=page, limit=_PAGE, sort_by="create_time", order="desc",
                                           filters=filters)
            items = self._ask(self._sdk.list_training_jobs, self._api.ListTrainingJobsRequest(search)).get("items")
            yield from map(self._status, items or ())
            if len(items or ()) < _PAGE:
                return

    def named(self, name: str) -> Optional[Status]:
        return next((job for job in self.jobs() if job.name == name), None)

    def find(self, name_or_id: str) -> Status:
        if _ID.fullmatch(name_or_id):
            return self.status(name_or_id)
        job = self.named(name_or_id)
        if not job:
            raise UserError(f"no job is named {name_or_id} among the project's newest {_PAGE * _MOST_PAGES:,}. "
                            "Give its ID, or see `tf-ascend modelarts status`.")
        return self.status(job.id)

    def log(self, job: Status) -> Optional[Preview]:
        """Returns the end of the first node's log, or None if there is none yet."""
        if not job.tasks:
            return None
        try:
            reply = self._ask(self._sdk.show_training_job_logs_preview,
                              self._api.ShowTrainingJobLogsPreviewRequest(job.id, job.tasks[0]))
        except RefusedError as error:
            if error.status in (400, 404):
                return None
            raise
        full_size = reply.get("full_size") or 0
        return Preview(reply.get("content") or "", full_size, (reply.get("current_size") or 0) >= full_size)

    def stop(self, job_id: str) -> None:
        self._ask(self._sdk.stop_training_job, self._api.StopTrainingJobRequest(job_id, {"action_type": "terminate"}))

    def _ask(self, call: Any, request: Any) -> Dict[str, Any]:
        def may_pass(error: Exception) -> bool:
            return isinstance(error, NoAnswerError) or (isinstance(error, RefusedError) and error.status == 429)

        return retry(lambda: self._ask_once(call, request), may_pass)

    def _ask_once(self, call: Any, request: Any) -> Dict[str, Any]:
        try:
            response = call(request)
            if response.status_code >= 300:
                raise NoAnswerError(f"HTTP {response.status_code}, a redirect")
            return dict(response.to_json_object() or {})
        except RefusedError as error:
            raise RefusedError(self._line(str(error)), error.status) from None
        except Exception as error:  # The SDK lets through those of requests, urllib3 and json.
            cause = getattr(error, "error_msg", None) or str(error)
            raise NoAnswerError(f"no clear answer from {self.settings.endpoint} ({self._line(cause)}). "
                                "Check the network and MODELARTS_ENDPOINT.") from None

    def _line(self, text: str) -> str:
        return " ".join(self.settings.redact(text).split())[:1000]

    def _status(self, job: Dict[str, Any]) -> Status:
        if not _at(job, "metadata", "id"):
            raise NoAnswerError(f"the answer of {self.settings.endpoint} names no job. Check MODELARTS_ENDPOINT.")
        ends = _at(job, "status", "task_statuses") or [{}]
        end = next((each for each in ends if each.get("exit_code")), ends[0])
        urls = [item.get("value") for item in _at(job, "algorithm", "parameters") or ()
                if item.get("name") == "train_url"]
        urls += [_at(item, "remote", "obs", "obs_url") for item in _at(job, "algorithm", "outputs") or ()]
        url = next((re.sub(r"^/", "obs://", url) for url in urls if url), None)
        return Status(job["metadata"]["id"], job["metadata"].get("name", ""), _at(job, "status", "phase") or "Creating",
                      (_at(job, "status", "duration") or 0) // 1000, end.get("exit_code"),
                      self._line(end.get("message") or "") or None, url, _at(job, "status", "tasks") or [])


def _at(reply: Any, *keys: str) -> Any:
    for key in keys:
        reply = (reply or {}).get(key)
    return reply


def _error_handler() -> Any:
    """Returns a handler that keeps the platform's `error_solution`, which the SDK's own drops."""
    from huaweicloudsdkcore.exceptions.exception_handler import ExceptionHandler

    class Handler(ExceptionHandler):
        def handle_exception(self, request: Any, response: Any) -> None:
            status = response.status_code
            try:
                body = dict(response.json())
            except (ValueError, TypeError):
                body = {}
            told = " ".join(str(body[key]) for key in ("error_code", "error_msg", "error_solution") if body.get(key))
            answer = f"HTTP {status} {told or response.reason}".rstrip(".")
            if status >= 500 or status == 408:
                raise NoAnswerError(answer)
            raise RefusedError(f"ModelArts refused: {answer}. {_FIXES.get(status, '')}", status)

    return Handler()
