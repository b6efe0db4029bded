"""Cutting an agent's turn short for a spent budget, so that it can go on in its thread when there is more."""

from graphx.core.engine import attempts, budgets, spending, talking
from graphx.core.engine.engine import Engine
from graphx.core.engine.records import Attempt
from graphx.core.kinds import KINDS

WHY = "a budget interrupted it"


def enforce(engine: Engine) -> None:
    """At the end of each step."""
    run, schedule = engine.run, engine.schedule
    if not (engine.host.keeps_budgets and budgets.has_any(run)):
        return
    for attempt in [each for each in engine.records.attempts.values() if _can_interrupt(engine, each)]:
        if spending.why_held(engine, engine.records.instances[attempt.path]):
            attempts.stop(engine, attempt, "budget")
            attempts.drive(engine, attempt)
            continue
        for each in budgets.around(run, attempt.path):
            if each.budget.seconds is not None:
                when = engine.records.now + each.budget.seconds - each.seconds
                if when < schedule.alarms.get(attempt.owner, when + 1) - 0.01:
                    schedule.wake_at(attempt.owner, when)


def _can_interrupt(engine: Engine, attempt: Attempt) -> bool:
    """Nobody could tell what an external effect that is cut short has done, so such a turn is left to end."""
    return (
        KINDS[attempt.kind].is_agent
        and engine.host.busy.get(attempt.id) in ("start", "collect")
        and attempt.side_effect != "external"
        and not attempt.state.stop
    )


def can_go_on(attempt: Attempt, *, was_sent: bool) -> bool:
    """A review that looks again cannot wait under another node's leases, and an unused thread holds nothing."""
    return attempt.path == attempt.owner and (was_sent or attempt.state.follow_up is not None)


def set_aside(engine: Engine, attempt: Attempt, *, was_sent: bool) -> None:
    follow_up = attempts.after_interruption(attempt, "A spent budget", was_sent=was_sent)
    talking.set_aside(engine, attempt, WHY, follow_up)
