"""An attempt that waits for its provider's rate or usage limit to reset, and then goes on in its thread."""

from graphx.core.engine import attempts
from graphx.core.engine.changes import timestamp
from graphx.core.engine.engine import Engine
from graphx.core.engine.params import timeout_of
from graphx.core.engine.records import Attempt
from graphx.core.kinds import KINDS
from graphx.protocol import limits
from graphx.protocol.execution import Limited
from graphx.protocol.values import Failure

# The first and the longest wait for a limit that names no reset.
_WAITS = (15.0, 900.0)


def wait(engine: Engine, attempt: Attempt, limited: Limited, *, was_sent: bool) -> Failure | None:
    """Begin the wait, or give the failure of an attempt that has no time for it."""
    state, owner = attempt.state, engine.records.instances[attempt.owner]
    assert state.deadline is not None
    first, longest = _WAITS
    wake_at = engine.records.now + min(first * 2.0 ** min(state.limits, 9), longest)
    if limited.reset_at is not None and limited.reset_at > state.issued_at:
        wake_at = min(
            max(limited.reset_at, engine.records.now + 1), engine.records.now + limits.DURATION_SECONDS
        )
    counts = _spends_timeout(engine, attempt, wake_at)
    if counts and wake_at >= state.deadline:
        cause = f"a rate limit did not clear in time for its timeout: {limited.message}"
        return Failure("timeout", f"{cause}; raise `timeout` to wait longer")
    state.wake_at = wake_at
    state.time_left = max(state.deadline - (wake_at if counts else engine.records.now), 1.0)
    state.limits += 1
    state.follow_up = attempts.after_interruption(attempt, "A usage limit", was_sent=was_sent)
    owner.reason = f"waiting until {timestamp(wake_at)} for a limit to reset: {limited.message}"
    engine.move_attempt(attempt, "limited", owner.reason)
    attempts.drive(engine, attempt)
    return None


def _spends_timeout(engine: Engine, attempt: Attempt, wake_at: float) -> bool:
    """A single request may be refused for ever, with no work done between.

    A reset that is further off than the whole default timeout is a quota's, and is worth the wait.
    """
    instance = engine.records.instances[attempt.path]
    if KINDS[attempt.kind].is_agent:
        return False
    return "timeout" in instance.node.params or wake_at - engine.records.now < timeout_of(instance)
