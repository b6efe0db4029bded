"""What an attempt may call. This guards against a wayward agent, not against hostile code."""

from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.core.engine.leases import overlap
from graphx.core.engine.records import Attempt
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Record


class Caller(Record, frozen=True):
    """The Codex thread behind a request, if any. A sub-agent has a parent, and a task at its root."""

    thread_id: str | None = None
    parent_thread_id: str | None = None
    root_thread_id: str | None = None
    # An MCP client, which may send a call twice.
    is_program: bool = False


PERSON = Caller()


def run_of(attempt: str) -> str:
    return attempt.partition("-")[0]


def attempt_behind(services: Services, reader: Reader, caller: Caller) -> Attempt | None:
    # A controller's task has no GRAPHX_ATTEMPT, but Codex names its thread and its session to its shells.
    of_shell = map(services.environment.get, ("CODEX_THREAD_ID", "CODEX_SESSION_ID"))
    for thread_id in (caller.thread_id, caller.parent_thread_id, caller.root_thread_id, *of_shell):
        if thread_id and (attempt := reader.attempt_of_thread(thread_id)):
            return attempt
    own = services.environment.get("GRAPHX_ATTEMPT")
    return reader.attempt(own) if own else None


def refuse_attempts(services: Services, reader: Reader, caller: Caller, action: str) -> None:
    if attempt := attempt_behind(services, reader, caller):
        who = f"{attempt.path} of run {run_of(attempt.id)}"
        raise GraphXError(
            "forbidden", f"this is {who}, and an attempt may not {action}; leave that to a person"
        )


def refuse_own_workspace(services: Services, reader: Reader, caller: Caller, workspace: str) -> None:
    """The new run would wait for a lease that is waiting for it."""
    attempt = attempt_behind(services, reader, caller)
    run = attempt and run_of(attempt.id)
    if run and any(
        each.run == run and each.workspace and overlap(each.workspace, workspace) for each in reader.leases()
    ):
        raise GraphXError(
            "forbidden", f"this is an attempt of run {run}, which holds {workspace}; use a `workflow` node"
        )
