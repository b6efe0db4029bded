"""The steps after a landing that read the store, which an adapter's executor cannot.

They read it in `collect`, on a worker's thread. A step must be safe to repeat: a new host runs again one that
was cut off.
"""

import threading
from collections.abc import Callable

from msgspec.structs import replace

from graphx.application.receipts import keep_receipt
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.protocol.errors import GraphXError, StoreError
from graphx.protocol.execution import Ending, Execution, Failed, Presence, Returned, Stopped
from graphx.protocol.tasks import Job, PullRequestTask
lazy from graphx.application.pull_requests import described


class ClosingExecution(Execution):
    """Keeps the receipt, or writes the pull request's text and hands the job to its executor."""

    def __init__(
        self, services: Services, secrets: Secrets, job: Job, open_in_executor: Callable[[Job], Execution]
    ) -> None:
        self._services, self._secrets, self._job, self._open = services, secrets, job, open_in_executor
        self._lock, self._is_stopped = threading.Lock(), False
        # Even before there is a text, it can stop a gh that an earlier host left.
        self._handed_on = open_in_executor(job) if isinstance(job.task, PullRequestTask) else None

    def start(self) -> None:
        """The work is done in `collect`, so that a later host takes it up in the same way."""

    def probe(self) -> Presence:
        return "running"

    def collect(self) -> Ending:
        task = self._job.task
        return self._open_pull_request(task) if isinstance(task, PullRequestTask) else self._keep_receipt()

    def stop(self) -> bool:
        with self._lock:
            self._is_stopped = True
        return not self._handed_on or self._handed_on.stop()

    def _keep_receipt(self) -> Ending:
        """It is not interrupted, so it limits its own time."""
        try:
            kept = keep_receipt(self._services, self._job.run)
        except StoreError:
            raise
        except GraphXError as error:
            return Failed(error.failure)
        if kept.warning:
            self._services.logs.warn(self._job.files, kept.warning)
        return Returned(kept.to_dict())

    def _open_pull_request(self, task: PullRequestTask) -> Ending:
        try:
            job = replace(self._job, task=described(self._services, self._secrets, self._job.run, task))
        except StoreError:
            raise
        except GraphXError as error:
            return Failed(error.failure)
        with self._lock:
            if self._is_stopped:
                return Stopped()
            self._handed_on = self._open(job)
        self._handed_on.start()
        return self._handed_on.collect()
