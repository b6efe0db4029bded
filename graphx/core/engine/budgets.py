"""The budgets of a run and of its sub-workflows: what counts against them, and when they are spent.

These rules read only the run's own record, so that a decision and a report can use them too.
"""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from graphx.core.engine.notes import Allowance
from graphx.core.engine.params import whole_number
from graphx.core.engine.records import Run
from graphx.protocol.decisions import Resume
from graphx.protocol.durations import parse_duration
from graphx.protocol.spending import NO_BUDGET, Budget, dollars
from graphx.protocol.values import JsonObject, Usage

# Of the sub-workflows that ended past their budget, a report names this many.
_REMARKS = 5


def budget_from(keys: JsonObject) -> Budget:
    return Budget(
        whole_number(keys["tokens"], "budget.tokens", 0) if "tokens" in keys else None,
        keys.get("usd"),
        parse_duration(keys["time"]) if "time" in keys else None,
    )


def own(run: Run) -> Allowance:
    return Allowance("", run.state.budget, run.usage, run.state.time_spent)


def has_any(run: Run) -> bool:
    return bool(run.state.allowances) or run.state.budget != NO_BUDGET


def is_within(path: str, block: str) -> bool:
    return not block or path.startswith(f"{block}/")


def around(run: Run, path: str) -> Iterator[Allowance]:
    """The budgets that a node spends, the run's first."""
    yield own(run)
    yield from (each for each in run.state.allowances if is_within(path, each.path))


def counts_dollars(run: Run, path: str) -> bool:
    return any(each.budget.usd is not None for each in around(run, path))


def open_allowance(run: Run, path: str, budget: Budget) -> None:
    if all(each.path != path for each in run.state.allowances):
        run.state.allowances += (Allowance(path, budget),)


def close_allowance(run: Run, path: str) -> None:
    state = run.state
    for each in (each for each in state.allowances if each.path == path):
        state.overspent = (*state.overspent, *excesses(each, past=True))[:_REMARKS]
        state.allowances = tuple(other for other in state.allowances if other is not each)


def charge(run: Run, path: str, usage: Usage, in_place_of: Usage) -> None:
    run.usage = (run.usage + usage).since(in_place_of)
    if run.state.allowances:
        run.state.allowances = tuple(
            replace(each, usage=(each.usage + usage).since(in_place_of)) if is_within(path, each.path) else each
            for each in run.state.allowances
        )


def charge_time(run: Run, seconds: float, at_work: list[str]) -> None:
    """Only time under a budget is kept, as it changes the run's row in every step."""
    state = run.state
    if state.time_budget is not None:
        state.time_spent += seconds
    if any(each.budget.seconds is not None for each in state.allowances):
        state.allowances = tuple(
            replace(each, seconds=each.seconds + seconds)
            if any(is_within(path, each.path) for path in at_work)
            else each
            for each in state.allowances
        )


def _reached(allowance: Allowance, *, past: bool = False) -> tuple[bool, ...]:
    """For tokens, dollars and time."""
    budget, usage = allowance.budget, allowance.usage
    pairs = (
        (usage.total_tokens, budget.tokens),
        (usage.estimated_usd or 0.0, budget.usd),
        (allowance.seconds, budget.seconds),
    )
    return tuple(most is not None and (used > most if past else used >= most) for used, most in pairs)


def excesses(allowance: Allowance, *, past: bool = False) -> Iterator[str]:
    """A sentence for each part that is spent, or with `past` more than spent."""
    budget, usage, who = allowance.budget, allowance.usage, allowance.path or "the run"
    tokens, usd, time = _reached(allowance, past=past)
    verb = "was passed" if past else "is spent"
    if tokens:
        yield f"The budget of {budget.tokens:,} tokens {verb}: {who} has used {usage.total_tokens:,}."
    if usd:
        cost = dollars(usage.estimated_usd or 0.0)
        yield f"The budget of {dollars(budget.usd or 0.0)} {verb}: {who} has cost an estimated {cost}."
    if time:
        yield f"The budget of {budget.seconds:g}s {verb}: {who} took {allowance.seconds:.1f}s."


def remarks(run: Run) -> tuple[str, ...]:
    """What a report says, so that no run passes a budget in silence."""
    found = [*excesses(own(run), past=True), *run.state.overspent]
    if run.state.usd_budget is not None and not run.usage.is_priced:
        names = ", ".join((*run.state.uncounted, *run.state.unpriced))
        found.append(f"The budget in dollars misses what has no known cost{f': {names}' if names else ''}.")
    return tuple(found)


def suggestion(run: Run) -> Budget:
    """New totals that would let the run go on."""
    tokens, usd, seconds = list[int](), list[float](), list[float]()
    for each in (own(run), *run.state.allowances):
        reached = _reached(each)
        tokens += [2 * each.usage.total_tokens + 1] * reached[0]
        usd += [math.ceil(200 * (each.usage.estimated_usd or 0.0)) / 100] * reached[1]
        seconds += [2 * int(each.seconds) + 60] * reached[2]
    return Budget(max(tokens, default=None), max(usd, default=None), max(seconds, default=None))


def raise_to(run: Run, resume: Resume) -> bool:
    """Set new totals, and say whether anything changed.

    A total is for the sub-workflows that have spent theirs, if there are any. It then only raises the run's.
    """
    state, before = run.state, (run.state.budget, run.state.allowances, run.state.unpriced)
    for index, (part, total) in enumerate(
        (("tokens", resume.tokens), ("usd", resume.usd), ("seconds", resume.seconds))
    ):
        if total is None:
            continue
        spent = [each for each in state.allowances if _reached(each)[index]]
        if spent:
            state.allowances = tuple(
                replace(each, budget=replace(each.budget, **{part: total})) if each in spent else each
                for each in state.allowances
            )
        if not spent or (_reached(own(run))[index] and total > getattr(state.budget, part)):
            state.set_budget(replace(state.budget, **{part: total}))
    # Only a person who has been told of them can leave them out.
    if resume.usd is not None and run.attention and run.attention.kind == "budget":
        state.uncounted, state.unpriced = (*state.uncounted, *state.unpriced), ()
    return before != (state.budget, state.allowances, state.unpriced)
