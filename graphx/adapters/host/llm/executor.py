"""The executor for `llm` nodes. It imports pydantic-ai only when a request is made."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from contextvars import Context
from importlib.util import find_spec

lazy from anyio.from_thread import BlockingPortal
lazy from pydantic_ai.messages import ModelResponse
lazy from pydantic_ai.models import Model, infer_model

from graphx.adapters.host.functions.concurrency import AsyncTask, EventLoop
from graphx.adapters.host.functions.variables import seeing
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Ending, Execution, Executor, Failed, Lost, OnActivity, Presence, Stopped
from graphx.protocol.limits import CLEANUP_SECONDS, STOP_GRACE_SECONDS
from graphx.protocol.tasks import Job, LlmTask
lazy from graphx.adapters.host.llm import exchange, faults

# By the name in a node's `model`. Names that it lacks, or answers with None, are left to pydantic-ai.
type Models = Mapping[str, Model | str] | Callable[[str], Model | str | None]


class LlmExecutor(Executor):
    def __init__(
        self,
        models: Models | None = None,
        portal: BlockingPortal | None = None,
        variables: Context | None = None,
    ) -> None:
        self._given = models or {}
        self._models: dict[str, tuple[Model, bool]] = {}
        self._lock = threading.Lock()
        self.loop = EventLoop(portal)
        self.loop_lasts, self.variables = portal is not None, variables

    def check(self) -> None:
        if find_spec("pydantic_ai") is None:
            raise GraphXError(
                "missing_extra",
                "`llm` nodes need GraphX's llm extra, which is not installed",
                'in a clone of GraphX, run: pip install ".[llm]"',
            )

    def open(self, job: Job, on_activity: OnActivity) -> Execution:
        assert isinstance(job.task, LlmTask)
        return _Request(self, job.task)

    def close(self) -> None:
        self._models.clear()
        self.loop.close(STOP_GRACE_SECONDS)

    def model(self, name: str) -> tuple[Model, bool]:
        """The model, and whether it was made here."""
        with self._lock:
            if name not in self._models:
                given = self._given(name) if callable(self._given) else self._given.get(name)
                model = infer_model(given or name)
                self._models[name] = model, model is not given
            return self._models[name]


class _Request(Execution):
    def __init__(self, executor: LlmExecutor, task: LlmTask) -> None:
        self._executor = executor
        self._task = task
        self._started = False
        self._stopped = False
        self._sending: AsyncTask[ModelResponse] | None = None

    def start(self) -> None:
        self._started = True

    def probe(self) -> Presence:
        return "ended"

    def collect(self) -> Ending:
        if not self._started:
            return Lost("the host ended while the model was answering")
        try:
            self._executor.check()
            return seeing(self._executor.variables, self._ask)
        except GraphXError as error:
            return Failed(error.failure)

    def _ask(self) -> Ending:
        messages = exchange.messages(self._task)
        try:
            model, is_own = self._executor.model(self._task.model)
        except Exception as error:
            return faults.unavailable(self._task.model, error)
        sending = self._sending = AsyncTask(
            self._executor.loop,
            lambda: exchange.send(
                model, messages, self._task, is_own=is_own, loop_lasts=self._executor.loop_lasts
            ),
        )
        if self._stopped:
            sending.cancel()
        sending.start()
        if error := sending.outcome.exception():
            return Stopped() if self._stopped else faults.refused(self._task.model, model, error)
        response = sending.outcome.result()
        self.usage, self.model = exchange.usage(response), response.model_name
        return faults.unfinished(self._task.model, model, response) or exchange.answer(self._task, response)

    def stop(self) -> bool:
        self._stopped = True
        if self._sending is None:
            return True
        self._sending.cancel()
        return bool(wait([self._sending.outcome], CLEANUP_SECONDS).done)
