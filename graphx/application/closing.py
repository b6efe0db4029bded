"""Runs `closing` nodes in the host. Unlike an adapter's executor, a step here can read the store.

A step must be safe to repeat: a new host runs again one that was cut off. It is not interrupted, so it limits
its own time. It returns its node's value, or raises GraphXError.
"""

from collections.abc import Callable

from graphx.application.receipts import keep_receipt
from graphx.application.services import Services
from graphx.protocol.branches import KEEP_RECEIPT
from graphx.protocol.errors import GraphXError, StoreError
from graphx.protocol.execution import Ending, Execution, Failed, Presence, Returned
from graphx.protocol.tasks import ClosingTask, Job
from graphx.protocol.values import JsonObject


def _keep_receipt(services: Services, job: Job) -> JsonObject:
    kept = keep_receipt(services, job.run)
    if kept.warning:
        services.logs.warn(job.files, kept.warning)
    return kept.to_dict()


# By the node's id.
_STEPS: dict[str, Callable[[Services, Job], JsonObject]] = {KEEP_RECEIPT: _keep_receipt}


class ClosingExecution(Execution):
    def __init__(self, services: Services, job: Job, task: ClosingTask) -> None:
        self._services, self._job, self._step = services, job, _STEPS[task.step]

    def start(self) -> None:
        """The work is done in `collect`, so that a later host takes it up in the same way."""

    def probe(self) -> Presence:
        return "running"

    def collect(self) -> Ending:
        try:
            return Returned(self._step(self._services, self._job))
        except StoreError:
            raise
        except GraphXError as error:
            return Failed(error.failure)

    def stop(self) -> bool:
        return True
