"""The executor for Python functions."""

import contextvars
import fcntl
import inspect
import os
import threading
import traceback
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any

from graphx.adapters.host.functions.concurrency import AsyncTask, Cancelled, EventLoop
from graphx.adapters.host.functions.context import Backing, Context
from graphx.adapters.host.functions.directory import Directory, noting_reads
from graphx.adapters.host.functions.loading import load
from graphx.adapters.host.functions.parameters import Parameters, misfit
from graphx.adapters.host.functions.reliance import note_new_modules
from graphx.adapters.host.functions.resources import CleanupFault, Resources
from graphx.adapters.host.functions.results import describe, plain
from graphx.adapters.host.functions.variables import seeing
from graphx.adapters.host.processes import stop_attempt
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import (
    Ending,
    Execution,
    Executor,
    Failed,
    Lost,
    OnActivity,
    Presence,
    Returned,
    Stopped,
)
from graphx.protocol.limits import CLEANUP_SECONDS, STOP_GRACE_SECONDS
from graphx.protocol.tasks import FunctionTask, Job
from graphx.protocol.values import Failure, Json

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

    from graphx.adapters.host.workspace.snapshots import GitWorkspaces

REGISTERED = "<registered>:"


class FunctionExecutor(Executor):
    """`grace` is how long `stop` waits for sync code; `cleanup`, for async code and for each resource.

    Unless functions may be called `in_worktrees`, the process is spared what it takes to watch them.
    """

    def __init__(
        self,
        callables: Mapping[str, Callable[..., Any]] = {},
        portal: BlockingPortal | None = None,
        workspaces: GitWorkspaces | None = None,
        *,
        variables: contextvars.Context | None = None,
        in_worktrees: bool = True,
        grace: float = STOP_GRACE_SECONDS,
        cleanup: float = CLEANUP_SECONDS,
    ) -> None:
        self._callables, self._in_worktrees = callables, in_worktrees
        self._prepared: dict[tuple[str, str], tuple[Callable[..., Any], Parameters]] = {}
        self.workspaces, self.variables = workspaces, variables
        self.grace = grace
        self.cleanup = cleanup
        self.loop = EventLoop(portal)
        self.run_resources = Resources(cleanup)
        if callables:
            note_new_modules()

    def by_position(self, call: str, base: str) -> Callable[..., Json]:
        """A router or a reducer. Like a node's function, it gets the models that its annotations ask for."""
        function, parameters = self.prepare(call, base)

        def called(*values: Json) -> Json:
            named = parameters.arguments(dict(zip(parameters.names, values, strict=False)))
            return plain(function(*named.values(), *values[len(named) :]))

        return lambda *values: seeing(self.variables, lambda: called(*values))

    def prepare(self, call: str, base: str) -> tuple[Callable[..., Any], Parameters]:
        """The callable that `call` names, or a GraphXError: `missing_callable` or `cannot_start`."""
        if prepared := self._prepared.get((call, base)):
            return prepared
        if call.startswith(REGISTERED) and call not in self._callables:
            raise GraphXError(
                "missing_callable",
                f"{call.removeprefix(REGISTERED)} is a Python callable that this process was not given",
                "resume the run from the program that built its workflow",
            )
        if call in self._callables:
            function = self._callables[call]
        else:
            with noting_reads() if self._in_worktrees else nullcontext():
                function = load(call, base)
        note_new_modules()
        return self._prepared.setdefault(
            (call, base), (function, Parameters(function, call.removeprefix(REGISTERED)))
        )

    def open(self, job: Job, on_activity: OnActivity) -> Execution:
        assert isinstance(job.task, FunctionTask)
        return _Call(self, job, job.task)

    def close(self) -> Failure | None:
        resources, self.run_resources = self.run_resources, Resources(self.cleanup)
        faults = resources.close(None)
        self.loop.close(self.grace)
        return Failure("cleanup", _summary(faults)) if faults else None


class _Unusable(Exception):
    """Keeps GraphX's own faults apart from a GraphXError that the function raised."""

    def __init__(self, error: GraphXError) -> None:
        super().__init__(error.message)
        self.failure = error.failure


class _Call(Execution):
    # Defaults on the class, since most calls never need these and each step counts microseconds.
    knows_artifacts = False
    _started = False
    _stopped = False
    _task: AsyncTask[Any] | None = None
    _backing: Backing | None = None
    _abandoned: Future[None] | None = None
    _directory: Directory | None = None

    def __init__(self, executor: FunctionExecutor, job: Job, task: FunctionTask) -> None:
        self._executor = executor
        self._job = job
        self._call = task
        # Held while the function's own code runs, and until the ending is ready.
        self._working = threading.Lock()
        self._collecting = threading.Lock()

    def start(self) -> None:
        self._started = True

    def probe(self) -> Presence:
        return "ended"

    def collect(self) -> Ending:
        if not self._started:
            return Lost("the host ended while the function was running")
        with self._collecting:
            try:
                value, error = seeing(self._executor.variables, self._outcome), None
            except BaseException as raised:
                value, error = None, raised
            if error is None and self._backing is None and not self._stopped:
                return Returned(value)
            return self._conclude(value, error)

    def stop(self) -> bool:
        self._stopped = True
        if not self._started:
            return not _is_running_elsewhere(self._job) and stop_attempt(self._job.attempt)
        if self._task:
            self._task.cancel()
        if self._backing:
            self._backing.stop_signal.set()
        alone = self._stop_processes()
        ended = self._working.acquire(timeout=self._executor.cleanup if self._task else self._executor.grace)
        if ended:
            self._working.release()
        elif self._abandoned:
            with suppress(Exception):
                self._abandoned.set_result(None)
        else:
            return False
        # Wait for the resources, whose closing has its own limit.
        with self._collecting:
            return alone and ended

    def _stop_processes(self) -> bool:
        if self._backing and self._backing.may_have_processes:
            return stop_attempt(self._job.attempt)
        return True

    def _outcome(self) -> Json:
        with self._working:
            if self._stopped:
                return None
            try:
                function, parameters = self._executor.prepare(self._call.call, self._call.base)
                arguments = parameters.arguments(self._call.arguments)
            except GraphXError as error:
                raise _Unusable(error) from error.__cause__
            if self._job.place.is_worktree:
                self._directory = Directory(self._job)
            elif not parameters.contexts:
                return self._invoke(function, arguments)
            executor, self.knows_artifacts = self._executor, bool(parameters.contexts)
            backing = Backing(executor.loop, Resources(executor.cleanup), executor.run_resources)
            self._backing, abandoned = backing, Future[None]()
            self._abandoned = abandoned
        arguments |= dict.fromkeys(parameters.contexts, Context(self._job, backing, executor.workspaces))

        def work() -> Json:
            with self._working, self._directory.entered(function) if self._directory else nullcontext():
                return self._invoke(function, arguments)

        # On a thread of its own, to have its own directory, and so that its resources close even if it hangs.
        outcome = backing.lane.submit(lambda: seeing(executor.variables, work))
        wait((outcome, abandoned), return_when=FIRST_COMPLETED)
        return outcome.result() if outcome.done() else None

    def _invoke(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Json:
        if self._stopped:
            return None
        marker = None if self._job.side_effect == "none" else _mark_running(self._job)
        try:
            result = function(**arguments)
            if inspect.isawaitable(result):
                result = self._await(result)
        except TypeError as error:
            # With no frame below this one, the function's own code never ran.
            never_ran = error.__traceback__ and error.__traceback__.tb_next is None
            if never_ran and (fault := misfit(function, self._call.call.removeprefix(REGISTERED), arguments)):
                raise _Unusable(fault) from None
            raise
        finally:
            note_new_modules()
            if marker is not None:
                _unmark_running(self._job, marker)
        try:
            return _fields(result)
        except GraphXError as error:
            raise _Unusable(error) from None

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        task = self._task = AsyncTask(self._executor.loop, lambda: awaitable)
        if self._stopped:
            task.cancel()
        with self._directory.left() if self._directory else nullcontext():
            task.start()
        if isinstance(task.outcome.exception(), Cancelled) and inspect.iscoroutine(awaitable):
            # If it never began, Python would warn.
            awaitable.close()
        return task.outcome.result()

    def _conclude(self, value: Json, error: BaseException | None) -> Ending:
        """Close the node's resources. The first error stays the main one."""
        stopped = self._stopped
        if error and not (stopped and isinstance(error, Cancelled)):
            self._log(error)
        faults: list[CleanupFault] = []
        if self._backing:
            cause = error or (Cancelled("the node was stopped") if stopped else None)
            faults = self._backing.scopes["node"].close(cause)
            self._backing.lane.close()
        for fault in faults:
            self._log(fault.error, f"While closing {fault.resource}:\n")
        if stopped:
            return Stopped(_summary(faults))
        if self._directory and self._directory.refusal:
            error = _Unusable(self._directory.refusal)
        if error is None:
            return Failed(Failure("cleanup", _summary(faults))) if faults else Returned(value)
        name = self._call.call.removeprefix(REGISTERED)
        own = isinstance(error, _Unusable)
        main = error.failure if own else Failure("exception", f"{name} raised {describe(error)}")
        return Failed(Failure(main.code, f"{main.message}; also, {_summary(faults)}") if faults else main)

    def _log(self, error: BaseException, heading: str = "") -> None:
        shown = error.__cause__ if isinstance(error, _Unusable) else error
        if shown is None:
            return
        report = traceback.TracebackException.from_exception(shown)
        # The frames that led to the function are ours, and no help to its author.
        ours = os.path.dirname(__file__)
        last = max((at for at, frame in enumerate(report.stack) if frame.filename.startswith(ours)), default=-1)
        if last + 1 < len(report.stack):
            del report.stack[: last + 1]
        # The ending must reach the host even on a full disk.
        with suppress(OSError), open(self._job.log, "a", encoding="utf-8", errors="backslashreplace") as log:
            log.writelines([heading, *report.format()])


def _fields(result: object) -> Json:
    value = plain(result)
    if value is not None and not isinstance(value, dict):
        fix = "return a mapping of its output fields, a model, a dataclass or None"
        raise GraphXError("invalid_output", f"the function returned {type(result).__name__}", fix)
    return value  # pyright: ignore[reportUnknownVariableType]


def _summary(faults: list[CleanupFault]) -> str:
    return "; ".join(f"closing {fault.resource} failed with {describe(fault.error)}" for fault in faults)


def _mark_running(job: Job) -> int:
    """A lock that tells other processes that the function may still write. It ends with this process."""
    marker = os.open(f"{job.files}.running", os.O_RDONLY | os.O_CREAT, 0o600)
    fcntl.flock(marker, fcntl.LOCK_EX)
    return marker


def _unmark_running(job: Job, marker: int) -> None:
    with suppress(OSError):
        os.unlink(f"{job.files}.running")
    os.close(marker)


def _is_running_elsewhere(job: Job) -> bool:
    try:
        with open(f"{job.files}.running", "rb") as marker:
            fcntl.flock(marker, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
