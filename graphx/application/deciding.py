"""A person's decisions: answer, resolve, resume and cancel. Each returns the run's id.

A decision is committed here and carried out by the run's host. Call `ensure_host` or `follow` next.
"""

import getpass
import os

from msgspec.structs import replace

from graphx.application.callers import PERSON, Caller, refuse_attempts
from graphx.application.committer import Committer
from graphx.application.lookup import find_instance, find_run
from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.core.engine.records import Attempt, Instance, Run
from graphx.core.kinds.worktree import checkouts_among
from graphx.protocol.decisions import Answer, Cancel, Resolve, Resume
from graphx.protocol.errors import GraphXError
from graphx.protocol.workspace import Place


def decide(
    services: Services, reference: str, decision: Answer | Resolve | Resume | Cancel, caller: Caller = PERSON
) -> str:
    with services.store.read() as reader:
        refuse_attempts(services, reader, caller, type(decision).__name__.lower())
        run = find_run(reader, reference)
        if isinstance(decision, Answer | Resolve):
            instance = find_instance(reader, run.id, decision.path)
            decision = replace(decision, given_by=_who(caller))
            if isinstance(decision, Resolve):
                decision = _about_one_attempt(decision, instance, reader.open_attempts(run.id), caller)
        attempts = reader.open_attempts(run.id)
    if isinstance(decision, Resolve) and decision.action == "restore":
        for attempt in attempts:
            is_meant = attempt.owner == decision.path and decision.attempt in (None, attempt.id)
            if is_meant and attempt.status == "ambiguous":
                _refuse_moved_head(services, run, attempt)
    Committer(services, run.id).decide(decision)
    return run.id


def _who(caller: Caller) -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"user {os.getuid()}"
    return f"{user}, through Codex thread {caller.thread_id}" if caller.thread_id else user


def _about_one_attempt(
    resolve: Resolve, instance: Instance, attempts: list[Attempt], caller: Caller
) -> Resolve:
    """A decision that names no attempt, and is the same as the last one, may be that one sent again.

    It is taken so where a mistake costs most: from a program, which repeats calls, and for an external effect.
    """
    earlier = instance.memo.choice
    # Trying a blocked check once more costs nothing.
    is_costly = instance.status == "ambiguous" or (instance.status == "blocked" and resolve.action == "accept")
    if resolve.attempt or not earlier or earlier.action != resolve.action or not is_costly:
        return resolve
    is_external = any(each.owner == instance.path and each.side_effect == "external" for each in attempts)
    return replace(resolve, attempt=earlier.attempt) if is_external or caller.is_program else resolve


def place_of(reader: Reader, run: Run, root: str) -> Place:
    own = run.memo.site.place
    if root == own.root:
        return own
    places = (site.place for site in checkouts_among(reader.current_instances(run.id)))
    return next((each for each in places if each.root == root), Place(root, own.origin, own.ignore))


def _refuse_moved_head(services: Services, run: Run, attempt: Attempt) -> None:
    """The restore would refuse it too, but only after the person has gone."""
    with services.store.read() as reader:
        place = place_of(reader, run, attempt.workspace)
    head = services.workspaces.measure(place).head
    if attempt.before and head != attempt.before.head:
        moved = f"HEAD has moved from {attempt.before.head} to {head} since {attempt.path} began"
        raise GraphXError(
            "head_moved", f"{moved}, so a restore is not safe; move it back, or use accept, retry or fail"
        )
