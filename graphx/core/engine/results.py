"""What a turn comes to: a change that the node had no right to make, or else the result that its kind gives."""

from graphx.core.engine.messages import Ended
from graphx.core.engine.params import protected
from graphx.core.engine.records import Attempt, Instance
from graphx.core.kinds import EXECUTING, KINDS
from graphx.core.kinds.base import Finished, Result
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Answered, Failed
from graphx.protocol.values import Failure
from graphx.protocol.workspace import Revision, describe_paths


def result_of(instance: Instance, attempt: Attempt, ending: Finished | Failed, log_path: str) -> Result:
    if isinstance(ending, Failed):
        return Result(failure=ending.failure)
    try:
        return EXECUTING[instance.kind].result(instance, attempt, ending, log_path)
    except GraphXError as error:
        return Result(failure=error.failure)


def trespass(instance: Instance, attempt: Attempt, ended: Ended) -> Failure | None:
    """A change to the workspace that the node had no right to make, or that came while it was reading."""
    before, after, ending = attempt.found, ended.after, ended.ending
    if before is None or after is None or not KINDS[attempt.kind].runs_work:
        return None
    if attempt.side_effect != "none":
        return _forbidden_change(instance, before, ended)
    # With no path to name, the trees differ only in another verifier's reports.
    is_same = before.head == after.head and not ended.changed
    if is_same or (isinstance(ending, Answered) and ending.sandboxed):
        return None
    moved = f"HEAD (from {before.head} to {after.head})" if before.head != after.head else ""
    if has_undone(attempt, ended):
        undone = ended.traces.undone if ended.traces else ()
        deeds = [moved and f"moved {moved}", undone and f"undid the work in {describe_paths(undone)}"]
        what = " and ".join(each for each in deeds if isinstance(each, str) and each)
        message = f"it {what}, so its verdict is not about the work; check the files as they are"
        return Failure("undeclared_mutation", message)
    changes = " and ".join(filter(None, [describe_paths(ended.changed), moved]))
    fix = "stop what writes there, or have git ignore files that the node itself writes"
    return Failure(
        "undeclared_mutation", f"{changes} changed while {instance.path}, which only reads, ran; {fix}"
    )


def _forbidden_change(instance: Instance, before: Revision, ended: Ended) -> Failure | None:
    touched = protected(instance, (*ended.changed, *ended.wrote, *ended.deleted))
    deeds = [f"changed {describe_paths(touched)}"] if touched else []
    if ended.committed:
        deeds.append(f"committed or staged a change to {describe_paths(ended.committed)}")
    if not deeds:
        return None
    message = f"it {' and '.join(deeds)}, which `protect` forbids"
    if ended.committed:
        message += f"; take that out of git's index and history (HEAD was {before.head or 'absent'})"
    return Failure("protected_path", message)


def has_undone(attempt: Attempt, ended: Ended) -> bool:
    """Whether a verifier moved HEAD or took back uncommitted work."""
    if attempt.kind != "verifier" or attempt.before is None or ended.after is None:
        return False
    return attempt.before.head != ended.after.head or bool(ended.traces and ended.traces.undone)
