"""What a controller and its tasks call: wait for something to do, bind a ticket, submit a result."""

import time

from graphx.application.callers import Caller, attempt_behind, refuse_attempts, run_of
from graphx.application.committer import Committer
from graphx.application.following import ensure_host, wait_until
from graphx.application.lookup import find_run
from graphx.application.reporting import attention_of
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.core.engine.decisions import STOP_NOW, require_repeat
from graphx.core.engine.jobs import title_of
from graphx.core.engine.messages import Bind, Offer, Submit, TasksEnded
from graphx.core.engine.records import Attempt
from graphx.core.fields import object_schema
from graphx.protocol.errors import GraphXError
from graphx.protocol.report import Contract, Ticket
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.values import JsonObject, Record

# How long a task has to bind before its ticket is news again.
_OFFER_AGAIN = 60.0
_TICKETS_AT_ONCE = 3
_LAUNCHES = 3


class ControllerWork(Record, frozen=True):
    run: str
    tickets: tuple[Ticket, ...]
    # Bound tasks whose end the controller has yet to report, and whether each has submitted.
    threads: dict[str, bool]


def await_work(
    services: Services, reference: str, seconds: float, caller: Caller, ended: tuple[str, ...] = ()
) -> ControllerWork:
    """Replace a dead host, and return once there is something to do or the time is up."""
    with services.store.read() as reader:
        run = find_run(reader, reference).id
        if ended:
            refuse_attempts(services, reader, caller, "report that tasks have ended")
        is_attempt = attempt_behind(services, reader, caller) is not None
    if ended:
        Committer(services, run).decide(TasksEnded(ended))
    launches = 0

    def has_work() -> bool:
        nonlocal launches
        with services.store.read() as reader:
            row = find_run(reader, run)
            if row.status in RUN_ENDED:
                return services.hosts.pid(run) is None
            kinds = {each.kind for each in attention_of(services, reader, row, reader.current_instances(run))}
            tasks = _tasks(reader, run) if row.dispatch == "controller" else []
        if "host" in kinds and launches < _LAUNCHES and not is_attempt:
            launches += 1
            ensure_host(services, run)
            return has_work()
        return bool(kinds) or any(_is_news(each) or each.memo.submission for each in tasks)

    wait_until(has_work, seconds)
    with services.store.read() as reader:
        tasks = _tasks(reader, run)
    unclaimed = [each for each in tasks if each.status == "offered" and not is_attempt]
    offered = ([each for each in unclaimed if _is_news(each)] or unclaimed)[:_TICKETS_AT_ONCE]
    if offered:
        Committer(services, run).decide(Offer(tuple(each.id for each in offered)))
    threads = {each.handle: each.memo.submission is not None for each in tasks if each.handle}
    return ControllerWork(run, tuple(map(_ticket, offered)), threads)


def _tasks(reader: Reader, run: str) -> list[Attempt]:
    tickets = [
        each for each in reader.open_attempts(run) if each.memo.ticket and each.status in ("offered", "active")
    ]
    return [each for each in tickets if not each.memo.task_ended and not each.memo.stop]


def _is_news(attempt: Attempt) -> bool:
    return attempt.status == "offered" and time.time() - (attempt.memo.offered_at or 0) > _OFFER_AGAIN


def _ticket(attempt: Attempt) -> Ticket:
    prompt = (
        f'You are a GraphX worker. First call the tool graphx_bind with ticket "{attempt.id}". '
        "If it answers with an error, stop at once. Otherwise do its contract yourself, call graphx_submit, "
        "and end your turn."
    )
    return Ticket(attempt.id, title_of(run_of(attempt.id), attempt), prompt)


def _claimant(services: Services, ticket: str, caller: Caller) -> tuple[Attempt, str]:
    if caller.parent_thread_id:
        raise GraphXError(
            "sub_agent", f"a sub-agent is not an independent task, so it cannot take a ticket. {STOP_NOW}"
        )
    if not caller.thread_id:
        raise GraphXError("invalid_input", "this client sends no thread id; pass `threadId`")
    with services.store.read() as reader:
        attempt = reader.attempt(ticket)
    if attempt is None or not attempt.memo.ticket:
        raise GraphXError("unknown_ticket", f"there is no ticket {ticket!r}. {STOP_NOW}")
    return attempt, caller.thread_id


def bind(services: Services, ticket: str, caller: Caller) -> tuple[str, Contract]:
    """Make the caller the one task of an attempt. Returns the attempt's id and its contract."""
    attempt, thread_id = _claimant(services, ticket, caller)

    def is_free(reader: Reader) -> None:
        other = attempt_behind(services, reader, caller)
        if other and other.id != ticket:
            raise GraphXError(
                "already_bound", f"this task is attempt {other.id}, and a task does only one. {STOP_NOW}"
            )

    committer = Committer(services, run_of(ticket))
    committer.decide(Bind(ticket, thread_id), is_free)
    ensure_host(services, run_of(ticket))
    state = committer.state
    fields, subdirectory = state.instances[attempt.path].node.output, state.run.memo.subdirectory
    directory = f"{attempt.workspace}/{subdirectory}" if subdirectory else attempt.workspace
    schema = None if fields is None else object_schema(fields)
    return attempt.id, Contract(attempt.input or "", schema, attempt.workspace, directory, attempt.side_effect)


def submit(
    services: Services, ticket: str, caller: Caller, output: JsonObject | str | None, error: str | None
) -> None:
    """Hand in a result. It counts once the controller reports that the task has ended."""
    if (output is None) == (error is None):
        raise GraphXError("invalid_input", "pass either `output` or `error`")
    attempt, thread_id = _claimant(services, ticket, caller)
    committer = Committer(services, run_of(ticket))
    secrets = Secrets(committer.definition()[0].secrets, services.environment)
    if secrets.missing:
        names = ", ".join(secrets.missing)
        message = f"this MCP server lacks {names}, so it cannot mask the result"
        raise GraphXError("secrets", f"{message}; the user must list that in the server's env_vars")
    submission = secrets.mask(Submit(ticket, thread_id, output, error))
    if attempt.memo.submitted and attempt.handle == thread_id:
        require_repeat(attempt, submission)
    else:
        committer.decide(submission)
