"""What all verbs share: the services, and who is calling.

An agent that is one of a run's attempts may not decide in a person's place. That guards against a wayward
agent, not against hostile code.
"""

from collections.abc import Callable
from typing import Self

from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.core.engine.leases import overlap
from graphx.core.engine.records import Attempt
from graphx.protocol.errors import GraphXError
from graphx.protocol.requests import PERSON, Caller
lazy from graphx.application.committer import Committer


def run_of(attempt: str) -> str:
    return attempt.partition("-")[0]


class Verbs:
    def __init__(
        self, services: Services, caller: Caller = PERSON, checkpoint: Callable[[], None] = lambda: None
    ) -> None:
        self._services, self.caller, self._checkpoint = services, caller, checkpoint
        # Runs that were just started here. A host in this process need not load them again.
        self._started: dict[str, Committer] = {}

    def on_behalf_of(self, caller: Caller, checkpoint: Callable[[], None] | None = None) -> Self:
        """A client on the same store. Its waits often call `checkpoint`, which raises to give up."""
        return type(self)(self._services, caller, checkpoint or self._checkpoint)

    @property
    def home(self) -> str:
        return self._services.home

    def close(self) -> None:
        self._services.store.close()

    def require_person(self, action: str) -> None:
        """Raises if the caller is an attempt. The verbs that are for people call this themselves."""
        with self._services.store.read() as reader:
            attempt = self._attempt_behind(reader)
        if attempt:
            who = f"{attempt.path} of run {run_of(attempt.id)}"
            raise GraphXError(
                "forbidden", f"this is {who}, and an attempt may not {action}", "leave that to a person"
            )

    def _attempt_behind(self, reader: Reader) -> Attempt | None:
        caller = self.caller
        # A controller's task has no GRAPHX_ATTEMPT, but Codex names its thread and its session to its shells.
        of_shell = map(self._services.environment.get, ("CODEX_THREAD_ID", "CODEX_SESSION_ID"))
        for thread_id in (caller.thread_id, caller.parent_thread_id, caller.root_thread_id, *of_shell):
            if thread_id and (attempt := reader.attempt_of_thread(thread_id)):
                return attempt
        own = self._services.environment.get("GRAPHX_ATTEMPT")
        return reader.attempt(own) if own else None

    def _refuse_own_workspace(self, reader: Reader, workspace: str) -> None:
        """The new run would wait for a lease that is waiting for it."""
        attempt = self._attempt_behind(reader)
        run = attempt and run_of(attempt.id)
        if run and any(
            each.run == run and each.workspace and overlap(each.workspace, workspace)
            for each in reader.leases()
        ):
            raise GraphXError(
                "forbidden",
                f"this is an attempt of run {run}, which holds {workspace}",
                "use a `workflow` node",
            )

    def _committer(self, run: str) -> Committer:
        return Committer(self._services, run)
