"""A person's decisions: answer, resolve, resume and cancel. Each returns the run's id.

A decision is committed here and carried out by the run's host. Call `ensure_host` or `follow` next.
"""

from graphx.application.callers import PERSON, Caller, refuse_attempts
from graphx.application.committer import Committer
from graphx.application.lookup import find_instance, find_run
from graphx.application.secrets import Secrets
from graphx.application.services import Services
from graphx.core.engine.messages import Answer, Cancel, Resolve, Resume
from graphx.core.engine.records import Attempt, Run
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import Place


def decide(
    services: Services, reference: str, decision: Answer | Resolve | Resume | Cancel, caller: Caller = PERSON
) -> str:
    with services.store.read() as reader:
        refuse_attempts(services, reader, caller, type(decision).__name__.lower())
        run = find_run(reader, reference)
        if isinstance(decision, Answer | Resolve):
            find_instance(reader, run.id, decision.path)
        if decision == Resume() and all(each.status != "blocked" for each in reader.current_instances(run.id)):
            # There is nothing to decide, so a long run need not be loaded twice.
            return run.id
        secrets = Secrets(reader.workflow(run.digest).secrets, services.environment)
        attempts = reader.open_attempts(run.id)
    if isinstance(decision, Resolve) and decision.action == "restore":
        for attempt in attempts:
            if attempt.owner == decision.path and attempt.status == "ambiguous":
                _refuse_moved_head(services, run, attempt)
    Committer(services, run.id).decide(secrets.mask(decision))
    return run.id


def place_of(run: Run, root: str) -> Place:
    origin = run.memo.site.place
    return Place(root, origin.origin, origin.ignore)


def _refuse_moved_head(services: Services, run: Run, attempt: Attempt) -> None:
    """The restore would refuse it too, but only after the person has gone."""
    head = services.workspaces.measure(place_of(run, attempt.workspace)).head
    if attempt.before and head != attempt.before.head:
        moved = f"HEAD has moved from {attempt.before.head} to {head} since {attempt.path} began"
        raise GraphXError(
            "head_moved", f"{moved}, so a restore is not safe; move it back, or use accept, retry or fail"
        )
