"""Counting what turns spend, as they run, and saying why a node may spend no more."""

from msgspec.structs import replace

from graphx.core.engine import budgets
from graphx.core.engine.engine import Engine
from graphx.core.engine.messages import Ended, Spent
from graphx.core.engine.params import optional_text, params_of
from graphx.core.engine.records import Attempt, Instance
from graphx.core.kinds import KINDS
from graphx.protocol.execution import Answered, Returned
from graphx.protocol.providers import DEFAULT_PROVIDER, provider_named
from graphx.protocol.values import NO_USAGE, Usage


def count(engine: Engine, attempt: Attempt, spent: Spent, *, is_last: bool = False) -> None:
    """A fact holds its turn's running total, which replaces the one before. So nothing counts twice.

    The total only grows, except that a turn's last word corrects what was an estimate.
    """
    state, usage = attempt.state, spent.usage
    counted = state.counted if state.counted_turn == state.turn else NO_USAGE
    corrects = is_last and usage.total_tokens and counted.unreported_turns
    if usage.total_tokens > counted.total_tokens or corrects:
        state.counted, state.counted_turn = usage, state.turn
        _charge(engine, attempt, usage, counted)
        _note_unpriced(engine, attempt.path, spent.unpriced)


def count_end(engine: Engine, attempt: Attempt, ended: Ended) -> None:
    count(engine, attempt, Spent(attempt.id, attempt.state.turn, ended.usage, ended.unpriced), is_last=True)
    has_answered = KINDS[attempt.kind].asks_model and isinstance(ended.ending, Answered | Returned)
    if has_answered and attempt.state.counted_turn != attempt.state.turn:
        _charge(engine, attempt, replace(NO_USAGE, unreported_turns=1))
        who = "a controller's task" if attempt.state.ticket else f"provider {attempt.state.provider}"
        _note_unpriced(engine, attempt.path, (f"{who} (it reports no usage)",))


def _charge(engine: Engine, attempt: Attempt, usage: Usage, in_place_of: Usage = NO_USAGE) -> None:
    attempt.usage = (attempt.usage + usage).since(in_place_of)
    budgets.charge(engine.run, attempt.path, usage, in_place_of)


def _note_unpriced(engine: Engine, path: str, models: tuple[str, ...]) -> None:
    state = engine.run.state
    new = [each for each in models if each not in (*state.unpriced, *state.uncounted)]
    if new and budgets.counts_dollars(engine.run, path):
        state.unpriced += tuple(new)


def count_time(engine: Engine, seconds: float) -> None:
    host, attempts = engine.host, engine.records.attempts
    if (host.busy or host.calling) and budgets.has_any(engine.run):
        at_work = [attempts[each].path if each in attempts else each for each in (*host.busy, *host.calling)]
        budgets.charge_time(engine.run, seconds, at_work)


def why_held(engine: Engine, instance: Instance) -> str | None:
    """Why a node may not begin or go on with work, if so."""
    run, state = engine.run, engine.run.state
    if not (engine.host.keeps_budgets and budgets.has_any(run)):
        return None
    found = [line for each in budgets.around(run, instance.path) for line in budgets.excesses(each)]
    asks_model = KINDS[instance.kind].asks_model or instance.needs_agent
    if asks_model and budgets.counts_dollars(run, instance.path):
        if model := _named_model(engine, instance):
            _note_unpriced(engine, instance.path, (model,))
        # The user may have stated a price since.
        if (lacking := tuple(m for m in state.unpriced if not engine.host.has_price(m))) != state.unpriced:
            state.unpriced = lacking
        if lacking:
            found.append(
                f"No cost is known for {', '.join(lacking)}, so the budget in dollars cannot count it. "
                "State a price under [prices] in GraphX's config.toml and resume, "
                "or resume with --usd to go on without counting it."
            )
    return " ".join(found) or None


def _named_model(engine: Engine, instance: Instance) -> str | None:
    """The model that a node asks for, if it is certain to have no price."""
    if not KINDS[instance.kind].asks_model:
        return None
    params = params_of(instance)
    if instance.kind == "llm":
        is_true_name = engine.run.state.own_models is None
    else:
        is_true_name = provider_named(params.get("provider", DEFAULT_PROVIDER)).names_models
    model = optional_text(params, "model")
    return model if model and is_true_name and not engine.host.has_price(model) else None
