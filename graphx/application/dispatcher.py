"""Carries out the engine's orders, and turns what happens into facts. It decides nothing."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import assert_never

from msgspec.structs import replace

from graphx.application import metering, scrubbing
from graphx.application.bookkeeping import Bookkeeper
from graphx.application.secrets import Secrets
from graphx.application.services import Executors, Services
from graphx.core.engine.calls import Functions, carry_out
from graphx.core.engine.messages import (
    AttemptOrder,
    Call,
    Close,
    Closed,
    Ended,
    Fact,
    Found,
    Measure,
    Measured,
    Order,
    Prepared,
    Recall,
    Recalled,
)
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Ending, Execution, Failed, NeverStarted, Stopped
from graphx.protocol.output import OutputWatch
from graphx.protocol.reads import CheckoutWatch
from graphx.protocol.tasks import (
    AgentTask,
    ClosingTask,
    CommandTask,
    Job,
    LlmTask,
    PullRequestTask,
    Task,
)
from graphx.protocol.values import NO_USAGE, Failure
lazy from graphx.application.closing import ClosingExecution

type Work = Callable[[], Fact | None]


def executor_name(task: Task) -> str:
    return task.provider if isinstance(task, AgentTask) else str(task.__struct_config__.tag)


class _Turn:
    __slots__ = ("checkout", "execution", "fault", "reported", "task", "watch")

    def __init__(self, execution: Execution, task: Task, fault: GraphXError | None) -> None:
        self.execution = execution
        # As the executor got it.
        self.task = task
        # Why it must not start. It can still be found and stopped.
        self.fault = fault
        # Taken by whoever reports the end: the turn's own thread, or the one that could not stop it.
        self.reported = threading.Lock()
        self.watch: OutputWatch | None = None
        self.checkout: CheckoutWatch | None = None


class Dispatcher:
    def __init__(
        self,
        services: Services,
        executors: Executors,
        base: str,
        secrets: Secrets,
        on_activity: Callable[[Job, str], None],
        post: metering.Post,
        *,
        reads_run: bool,
    ) -> None:
        self._post, self.prices = post, cache(services.prices)
        self._services, self._executors, self._secrets = services, executors, secrets
        self._on_activity = on_activity
        self._functions: Functions = partial(executors.function, base=base)
        self._turns: dict[str, _Turn] = {}
        self.books = Bookkeeper(services.workspaces)
        self._artifacts, self._reads_run = cache(services.artifacts), reads_run
        self.used: set[str] = set()

    def work_for(self, order: Order) -> Work:
        """Called in the order of the orders, so that a stop finds the execution that it is meant for."""
        match order:
            case AttemptOrder():
                return self._order_for(order)
            case Recall():
                return self._recall(order)
            case Measure():
                return partial(self._measure, order)
            case Call():
                return partial(carry_out, order, self._functions)
            case Close():
                return partial(self._close, order)
            case _:
                assert_never(order)

    def _order_for(self, order: AttemptOrder) -> Work:
        job = order.job
        if job.artifacts and order.action in ("start", "recover"):
            self._artifacts(job.artifacts).open_turn(job)
        match order.action:
            case "prepare":
                binds = order.hosted and isinstance(job.task, AgentTask) and job.handle is None
                return partial(self._prepare, order, self._turn(job) if binds else None)
            case "measure":
                return partial(self._measure_after_wait, order)
            case "steer":
                return partial(self._steer, job, self._turns.get(job.attempt))
            case "start":
                return partial(self._start, order, self._turn(job))
            case "recover":
                return partial(self._recover, order, self._turn(job, may_have_started=True))
            case "collect":
                return partial(self._collect, order, self._turn(job, may_have_started=True))
            case "finish":
                turn = self._turn(job, may_have_started=True) if order.hosted else None
                return partial(self._finish, order, turn)
            case "stop":
                return partial(self._stop, order, self._turns.get(job.attempt))
            case _:
                assert_never(order.action)

    def _turn(self, job: Job, *, may_have_started: bool = False) -> _Turn:
        if turn := self._turns.get(job.attempt):
            return turn
        fault = None
        if job.outlives_host:
            logs = self._services.logs
            if may_have_started and (kept := scrubbing.kept_job(logs, self._secrets, job.files, job.turn)):
                # The home may have been moved, and a deadline moves while the machine sleeps.
                job = replace(kept, files=job.files, deadline=job.deadline, keys=None)
            elif job.place.is_worktree:
                job, fault = self._in_worktree(job)
        turn = self._turns[job.attempt] = _Turn(self._open(job), job.task, fault)
        return turn

    def _open(self, job: Job) -> Execution:
        if isinstance(job.task, ClosingTask | PullRequestTask):
            return ClosingExecution(self._services, self._secrets, job, self._open_in_executor)
        return self._open_in_executor(job)

    def _open_in_executor(self, job: Job) -> Execution:
        name = executor_name(job.task)
        self.used.add(name)
        return self._executors.get(name).open(job, partial(self._on_activity, job))

    def _in_worktree(self, job: Job) -> tuple[Job, GraphXError | None]:
        """With the environment that points its programs at the worktree."""
        assert isinstance(job.task, CommandTask | AgentTask)
        try:
            env = self._services.workspaces.environment(job.place, job.task.env)
        except GraphXError as error:
            return job, error
        return replace(job, task=replace(job.task, env=env)), None

    def discard(self, attempt: str) -> Work:
        """For an attempt that was prepared and then dropped."""
        turn = self._turns.pop(attempt, None)

        def stop() -> None:
            if turn:
                turn.execution.stop()
            self.books.forget(attempt)

        return stop

    def close(self) -> Failure | None:
        failures = [failure for name in sorted(self.used) if (failure := self._executors.get(name).close())]
        return failures[0] if failures else None

    def _close(self, order: Close) -> Fact:
        for worktree in order.worktrees:
            # `gc` tries again.
            with suppress(GraphXError):
                self._services.workspaces.remove_staging(worktree)
        return Closed(self.close())

    def _recall(self, order: Recall) -> Work:
        kept = scrubbing.kept_job(self._services.logs, self._secrets, order.files, order.turn)
        if kept and kept.artifacts:
            # Before any other turn ends, and takes what this one wrote for its own.
            self._artifacts(kept.artifacts).open_turn(kept)
        return partial(Recalled, order.attempt, kept and kept.keys)

    def _measure(self, order: Measure) -> Fact:
        try:
            return Measured(
                order.path, {place.root: self._services.workspaces.measure(place) for place in order.places}
            )
        except GraphXError as error:
            return Measured(order.path, {}, error.failure)

    def _prepare(self, order: AttemptOrder, turn: _Turn | None) -> Fact:
        try:
            saved, before = self.books.prepare(order)
            return Prepared(order.job.attempt, before, turn and turn.execution.bind(), saved=saved)
        except GraphXError as error:
            return Prepared(order.job.attempt, fault=error.failure)

    def _measure_after_wait(self, order: AttemptOrder) -> Fact:
        try:
            files, rebased = self.books.after_wait(order)
            return Prepared(order.job.attempt, files, rebased=rebased)
        except GraphXError as error:
            return Prepared(order.job.attempt, fault=error.failure)

    def _steer(self, job: Job, turn: _Turn | None) -> None:
        assert isinstance(job.task, AgentTask)
        if turn:
            turn.execution.steer(job.task.guidance)

    def _start(self, order: AttemptOrder, turn: _Turn) -> Fact | None:
        try:
            if turn.fault:
                raise turn.fault
            if order.job.artifacts:
                self._artifacts(order.job.artifacts).begin_afresh(order.job)
            if order.measured:
                self.books.before_turn(order, turn.task)
            if order.job.outlives_host:
                job = replace(order.job, task=turn.task, keys=order.keys)
                scrubbing.keep_job(self._services.logs, self._secrets, job)
            if order.output_check and order.job.side_effect != "workspaceMutation":
                turn.watch = self._services.workspaces.watch_old_output(order.job.place, order.output_check)
            if checkout := self._checkout_watch(order, turn):
                turn.execution.make_ready()
                checkout.begin(order.hiding)
            turn.execution.start()
        except GraphXError as error:
            return self._end(order, turn, Failed(error.failure))
        return self._collect(order, turn)

    def _checkout_watch(self, order: AttemptOrder, turn: _Turn) -> CheckoutWatch | None:
        if order.watches_checkout and not turn.checkout:
            turn.checkout = self._services.workspaces.checkout_watch(replace(order.job, task=turn.task))
        return turn.checkout

    def _recover(self, order: AttemptOrder, turn: _Turn) -> Fact | None:
        last_at_work = self._services.logs.last_written(order.job.files)
        presence = turn.execution.probe()
        if presence == "running":
            return Found(order.job.attempt)
        if presence == "never_started":
            ended, last_at_work = self._end(order, turn, NeverStarted()), 0
        else:
            ended = self._collect(order, turn)
        ended = self.books.with_later_changes(order, ended, last_at_work)
        return ended and replace(ended, last_at_work=last_at_work / 1e9)

    def _collect(self, order: AttemptOrder, turn: _Turn) -> Ended | None:
        execution, job = turn.execution, order.job
        execution.on_usage = lambda: self._post(metering.spent_by(execution, job, self.prices, is_over=False))
        with metering.listening(self._services.logs, job, order.idle_timeout, self._post):
            ending = execution.collect()
        if self._secrets.names and (
            kept := scrubbing.kept_ending(self._services.logs, self._secrets, order.job)
        ):
            ending, turn.execution.usage = kept
        return self._end(order, turn, ending)

    def _finish(self, order: AttemptOrder, turn: _Turn | None) -> Fact | None:
        assert order.ending
        return self._end(order, turn, order.ending)

    def _stop(self, order: AttemptOrder, turn: _Turn | None) -> Fact | None:
        if turn is None or turn.execution.stop():
            return None
        return self._end(order, turn, Stopped(), stuck=True)

    def _end(
        self, order: AttemptOrder, turn: _Turn | None, ending: Ending, *, stuck: bool = False
    ) -> Ended | None:
        job, quiescent, usage = order.job, True, NO_USAGE
        if turn:
            if not turn.reported.acquire(blocking=False):
                return None
            quiescent, usage = not stuck and turn.execution.stop(), turn.execution.usage
            del self._turns[job.attempt]
        opened = turn.watch.stop() if turn and turn.watch else None
        reads = checkout.stop() if turn and (checkout := self._checkout_watch(order, turn)) else None
        if self._secrets.mask:
            ending = scrubbing.scrub(self._services.logs, self._secrets, job, ending, usage)
        ended = Ended(job.attempt, ending, quiescent, usage, model=turn and turn.execution.model, reads=reads)
        if turn and isinstance(job.task, AgentTask | LlmTask):
            spent = metering.spent_by(turn.execution, job, self.prices, is_over=True)
            ended = replace(ended, usage=spent.usage, unpriced=spent.unpriced, was_sent=turn.execution.was_sent)
        if turn and isinstance(job.task, AgentTask):
            talk = turn.execution
            ended = replace(ended, question=talk.question, heard=talk.heard, owes_reply=talk.owes_reply)
        try:
            if job.artifacts:
                take_back = quiescent and order.action == "finish" and order.restore is not None
                knew = self._reads_run or not turn or turn.execution.knows_artifacts
                self._artifacts(job.artifacts).close_turn(job, take_back=take_back, knew_folder=knew)
        except GraphXError as error:
            ended = replace(ended, fault=error.failure)
        return self.books.after_turn(order, ended, opened) if order.measured else ended
