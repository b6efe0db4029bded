"""Whether a failed attempt is followed by another, and when."""

import zlib

from graphx.core.engine.machines import max_steps, step_limit
from graphx.core.engine.params import params_of, texts, whole_number
from graphx.core.engine.records import Attempt, Instance
from graphx.protocol.durations import parse_duration
from graphx.protocol.values import Failure, JsonObject, Record
from graphx.protocol.workspace import Revision

_HOPELESS = (
    "workspace_missing", "head_moved", "merge_conflict", "submodule_changed", "unsafe_repository",
    "points_outside", "outside_worktree", "too_large_to_save", "edited_dependency", "unanswered",
)  # fmt: skip
# A second attempt would start from the forbidden change, and so get away with it.
_NEED_RESTORE = ("protected_path", "undeclared_mutation")
# What a shell answers when SIGHUP, SIGKILL or SIGTERM has killed its program.
_KILLED = (129, 137, 143)
_LONGEST_DELAY = 86400.0


class NextTry(Record, frozen=True):
    delay: float
    restore: Revision | None


def is_named_for_retry(instance: Instance, failure: Failure, tries: int) -> bool:
    """A verifier's no, or a change under a reader, is tried again only if `retry.on` names it."""
    policy = params_of(instance).get("retry")
    return bool(policy) and failure.code in texts(policy.get("on", [])) and tries < _most_attempts(policy)


def _most_attempts(policy: JsonObject) -> int:
    return whole_number(policy.get("maxAttempts", 1), "retry.maxAttempts", 1)


def _is_retried(policy: JsonObject, attempt: Attempt, code: str, spent: int) -> bool:
    if spent >= _most_attempts(policy):
        return False
    if "on" in policy:
        return code in texts(policy["on"])
    return attempt.side_effect != "external" and code not in _HOPELESS


def would_repeat_killed_work(instance: Instance, attempt: Attempt, exit_code: int) -> bool:
    """Whether a mutation's next attempt would start from what a killed program left half done."""
    policy = params_of(instance).get("retry")
    if exit_code not in _KILLED or attempt.state.stop or not policy:
        return False
    is_undone = policy.get("restore") and attempt.side_effect != "external"
    return not is_undone and _is_retried(policy, attempt, "exit_code", instance.state.spent + 1)


def retry_after(instance: Instance, attempt: Attempt, failure: Failure) -> NextTry | None:
    policy = params_of(instance).get("retry")
    if not policy or not _is_retried(policy, attempt, failure.code, instance.state.spent):
        return None
    # A restore that failed is still owed.
    snapshot = instance.state.restore or attempt.baseline
    restore = snapshot if policy.get("restore") and attempt.side_effect != "none" else None
    if (
        failure.code in _NEED_RESTORE
        and not restore
        and (failure.code == "protected_path" or "on" not in policy)
    ):
        return None

    block = instance.scope.block
    if (
        block.kind == "machine"
        and block.children
        and block.children.steps + instance.state.spent >= max_steps(block)
    ):
        raise step_limit(block)

    longest = parse_duration(policy.get("maxDelay", _LONGEST_DELAY))
    growth = min(float(policy.get("factor", 2)), 1000.0) ** min(instance.state.spent - 1, 100)
    delay = min(parse_duration(policy.get("delay", 0)) * growth, longest)
    # The attempt's id is random, and is the only source of chance.
    chance = zlib.crc32(attempt.id.encode()) / 2**32
    return NextTry(delay * (1 - min(float(policy.get("jitter", 0)), 1.0) * chance), restore)
