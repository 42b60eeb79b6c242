"""Uploads a planned job and creates it, once."""
import contextlib
import sys
import time

from tf_ascend import storage
from tf_ascend.base.errors import UserError
from tf_ascend.jobs.modelarts.remote.client import Client, NoAnswerError, Status
from tf_ascend.jobs.modelarts.remote.plan import Plan
from tf_ascend.storage.addresses import join
from tf_ascend.storage.stores import remote_store

_LOOKS, _LOOK_SECONDS = 6, 5.0


def check_new(client: Client, plan: Plan) -> None:
    """Raises UserError if the job exists, or if another one is writing to its output."""
    if client.is_taken(plan.name):
        raise UserError(f"the job {plan.name} exists already, so no new one was created. See `tf-ascend modelarts "
                        f"status {plan.name}`. To run it once more, give a new --name.")
    for job in client.jobs(only_active=True):
        if not job.has_ended() and job.train_url and join(job.train_url, "") == plan.train_url:
            raise UserError(f"the job {job.name} is {job.phase}, and has {plan.train_url} as its output. Wait for it, "
                            "stop it, or name another --train_url.")


def submit(client: Client, plan: Plan) -> Status:
    """Returns the new job. If the answer is lost, it looks for the job by name, and never asks a second time."""
    storage.copy(plan.folder, plan.code_url)
    for url in (plan.log_url, plan.train_url):  # The platform needs the first; the second shows that we may write.
        remote_store(url).make_folder(url)
    check_new(client, plan)  # The question and the upload may have taken long.
    doubt = (f"The job may exist, and be billed: look with `tf-ascend modelarts status {plan.name}`. If it is not "
             "there in a few minutes, repeat the same command.")
    try:
        try:
            return client.create(plan.request())
        except NoAnswerError as error:
            print(f"tf-ascend: the answer was lost. Looking for {plan.name}.", file=sys.stderr)
            for _ in range(_LOOKS):
                time.sleep(_LOOK_SECONDS)
                with contextlib.suppress(UserError):
                    job = client.named(plan.name)
                    if job:
                        return job
            raise UserError(f"{error} {doubt}") from None
    except KeyboardInterrupt:
        print(f"tf-ascend: interrupted. {doubt}", file=sys.stderr)
        raise
