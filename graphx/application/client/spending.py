"""What a report says of a run's budget, and of its agents' silence."""

import time

from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.core.engine import budgets
from graphx.core.engine.records import Run
from graphx.core.kinds import KINDS
from graphx.protocol.report import BudgetReport
from graphx.protocol.statuses import RUN_ENDED

# A shorter silence is only a model at work.
_NOTABLE_SECONDS = 30.0


def budget_of(run: Run) -> BudgetReport | None:
    state = run.state
    if not (budgets.has_any(run) or state.overspent):
        return None
    totals = state.token_budget, state.usd_budget, state.time_budget
    return BudgetReport(*totals, state.time_spent, budgets.remarks(run), budgets.suggestion(run))


def ways_on(run: Run, resume: str) -> tuple[str, ...]:
    """The commands for a run that a budget holds back."""
    totals = budgets.suggestion(run)
    resume += f" --tokens {totals.tokens}" if totals.tokens else ""
    resume += f" --time {totals.seconds}s" if totals.seconds else ""
    if totals.usd:
        return (f"{resume} --usd {totals.usd}",)
    if run.state.unpriced:
        allowed = (each.budget.usd for each in (budgets.own(run), *run.state.allowances))
        return resume, f"{resume} --usd {next(filter(None, allowed), 1)}"
    return (resume,)


def silences(services: Services, reader: Reader, run: Run) -> dict[str, float]:
    """With no host, nobody listens."""
    if run.idle or run.status in RUN_ENDED or services.hosts.pid(run.id) is None:
        return {}
    found: dict[str, float] = {}
    for attempt in reader.open_attempts(run.id):
        state = attempt.state
        if (
            attempt.status == "active"
            and not state.ticket
            and (KINDS[attempt.kind].is_agent or state.idle_timeout)
        ):
            heard = services.logs.last_heard(f"{services.hosts.files(run.id)}/{attempt.serial}")
            seconds = time.time() - max(heard, state.issued_at)
            if seconds >= min(_NOTABLE_SECONDS, (state.idle_timeout or 2 * _NOTABLE_SECONDS) / 2):
                found[attempt.path] = round(seconds, 1)
    return found
