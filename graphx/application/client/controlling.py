"""What a controller and its tasks call: wait for something to do, bind a ticket, submit a result."""

import time
from itertools import accumulate

import msgspec

from graphx.application.client.base import run_of
from graphx.application.client.following import Following, can_detach
from graphx.application.client.reporting import attention_of
from graphx.application.lookup import find_run
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.core.engine.decisions import STOP_NOW, require_repeat
from graphx.core.engine.messages import Bind, Offer, Submit, TasksEnded
from graphx.core.engine.records import Attempt
from graphx.core.fields import object_schema
from graphx.core.ir import node_at
from graphx.core.kinds.agent import title_of
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.report import Contract, ControllerWork, Ticket
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.values import JsonObject
lazy from graphx.application.disclosing import mask_for
lazy from graphx.core.engine import present

# How long a task has to bind before its ticket is news again.
_OFFER_AGAIN = 60.0
# Only the controller can see that a task has died, so it is not kept waiting for long while one works.
_CHECK_ON_TASKS = 60.0
_TICKET_BYTES = limits.MCP_PROGRESS_BYTES // 2
_LAUNCHES = 3


class Controlling(Following):
    def await_work(self, reference: str, seconds: float, ended: tuple[str, ...] = ()) -> ControllerWork:
        """Replace a dead host, and return once there is something to do or the time is up.

        `ended` are the threads of tasks that the controller has seen end.
        """
        if ended:
            self.require_person("report that tasks have ended")
        with self._services.store.read() as reader:
            run = find_run(reader, reference).id
            is_attempt = self._attempt_behind(reader) is not None
            never_bound = any(reader.attempt_of_thread(each) is None for each in ended)
        if ended:
            self._committer(run).decide(TasksEnded(ended))
        self._wait_until(_Watch(self._services, run, is_attempt, never_bound).has_work, seconds)
        with self._services.store.read() as reader:
            tasks = _tasks(reader, run)
        unclaimed = [each for each in tasks if each.status == "offered" and not is_attempt]
        news = [each for each in unclaimed if _is_news(each)]
        tickets = _as_many_as_fit(news or sorted(unclaimed, key=lambda each: each.state.offered_at or 0))
        if tickets:
            self._committer(run).decide(Offer(tuple(each.ticket for each in tickets), self.caller.thread_id))
        threads = {each.handle: each.state.submission is not None for each in tasks if each.handle}
        return ControllerWork(run, tickets, max(0, len(news) - len(tickets)), threads)

    def bind(self, ticket: str) -> tuple[str, Contract]:
        """Make the caller the one task of an attempt. Returns the attempt's id and its contract."""
        attempt, thread_id = self._claimant(ticket)

        def is_free(reader: Reader) -> None:
            other = self._attempt_behind(reader)
            if other and other.id != ticket:
                raise GraphXError(
                    "already_bound", f"this task is attempt {other.id}, and a task does only one. {STOP_NOW}"
                )

        committer = self._committer(run_of(ticket))
        committer.decide(Bind(ticket, thread_id), is_free)
        self.detach(run_of(ticket))
        workflow, run = committer.definition()
        fields, directory = node_at(workflow, attempt.path).output, run.state.directory(attempt.workspace)
        schema = None if fields is None else object_schema(fields)
        prompt = attempt.input or ""
        if workflow.secrets and (engine := committer.engine) and committer.has_true_text:
            present.revive(engine, engine.records.instances[attempt.path].scope)
            mask = mask_for(engine, attempt.path, Secrets.of(self._services, workflow, run))
            prompt = mask(engine.records.attempts[ticket].input or "")
        return attempt.id, Contract(prompt, schema, attempt.workspace, directory, attempt.side_effect)

    def submit(self, ticket: str, output: JsonObject | str | None, error: str | None) -> None:
        """Hand in a result. It counts once the controller reports that the task has ended."""
        if (output is None) == (error is None):
            raise GraphXError("invalid_input", "pass either `output` or `error`")
        attempt, thread_id = self._claimant(ticket)
        committer = self._committer(run_of(ticket))
        submission = Submit(ticket, thread_id, output, error)
        if attempt.state.submitted and attempt.handle == thread_id:
            require_repeat(attempt, submission)
        else:
            committer.decide(submission)

    def _claimant(self, ticket: str) -> tuple[Attempt, str]:
        caller = self.caller
        if caller.parent_thread_id:
            raise GraphXError(
                "sub_agent", f"a sub-agent is not an independent task, so it cannot take a ticket. {STOP_NOW}"
            )
        if not caller.thread_id:
            raise GraphXError("invalid_input", "this client sends no thread id", "pass `threadId`")
        with self._services.store.read() as reader:
            attempt = reader.attempt(ticket)
        if attempt is None or not attempt.state.ticket:
            raise GraphXError("unknown_ticket", f"there is no ticket {ticket!r}. {STOP_NOW}")
        return attempt, caller.thread_id


class _Watch:
    """Tells whether a run has work for its controller, at a cost that does not grow with the run."""

    def __init__(self, services: Services, run: str, is_attempt: bool, offer_again: bool) -> None:
        self._services, self._hosts, self._run = services, Following(services), run
        self._is_attempt, self._offer_again = is_attempt, offer_again
        # A host would inherit an attempt's mark, and be stopped with it.
        self._launches = 0 if "GRAPHX_ATTEMPT" in services.environment else _LAUNCHES
        self._began = time.monotonic()
        self._seen: tuple[int, bool, int | None] | None = None
        self._not_before = self._not_after = 0.0

    def has_work(self) -> bool:
        now, services = time.monotonic(), self._services
        if now < self._not_before:
            return False
        with services.store.read() as reader:
            row = find_run(reader, self._run)
            seen = reader.last_event(self._run), row.idle, services.hosts.pid(self._run)
        if row.status in RUN_ENDED:
            return seen[2] is None
        # Other runs and the clock bring work without an event.
        if seen == self._seen and now < self._not_after:
            # After a long wait, a little more matters less than an idle core.
            self._not_before = now + min(0.2, (now - self._began) / 20)
            return False
        found = self._look()
        self._seen, self._not_after = seen, now + 1
        self._not_before = now + min(1, 10 * (time.monotonic() - now))
        return found

    def _look(self) -> bool:
        services, run = self._services, self._run
        # Asked first: a host that is leaving, or has just come, will yet change what the run needs.
        at_rest = self._hosts.is_at_rest(run)
        with services.store.read() as reader:
            row = find_run(reader, run)
            kinds = {each.kind for each in attention_of(services, reader, row, reader.current_instances(run))}
            tasks = _tasks(reader, run) if row.dispatch == "controller" and not self._is_attempt else []
        if "host" in kinds and self._launches and can_detach(row):
            self._launches -= 1
            self._hosts.detach(run)
            return self._look()
        return (bool(kinds) and (at_rest or not row.idle)) or any(map(self._is_work, tasks))

    def _is_work(self, task: Attempt) -> bool:
        if task.status == "offered":
            return self._offer_again or _is_news(task)
        return task.state.submission is not None or time.monotonic() - self._began > _CHECK_ON_TASKS


def _as_many_as_fit(attempts: list[Attempt]) -> tuple[Ticket, ...]:
    tickets = [_ticket(each) for each in attempts]
    sizes = accumulate(len(msgspec.json.encode(each)) for each in tickets)
    return tuple(tickets[: max(1, sum(size <= _TICKET_BYTES for size in sizes))])


def _tasks(reader: Reader, run: str) -> list[Attempt]:
    if find_run(reader, run).state.cancelling:
        return []
    tickets = [
        each for each in reader.open_attempts(run) if each.state.ticket and each.status in ("offered", "active")
    ]
    return [each for each in tickets if not each.state.task_ended and not each.state.stop]


def _is_news(attempt: Attempt) -> bool:
    return attempt.status == "offered" and time.time() - (attempt.state.offered_at or 0) > _OFFER_AGAIN


def _ticket(attempt: Attempt) -> Ticket:
    prompt = f"Find the MCP tool graphx_bind, call it with ticket {attempt.id}, and do as it says."
    return Ticket(attempt.id, title_of(run_of(attempt.id), attempt), prompt)
