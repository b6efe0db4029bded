"""Budgets, prices, and how a cost is written. Every cost is an estimate from list prices."""

from typing import Protocol

from graphx.protocol.values import Record, Usage


class Budget(Record, frozen=True):
    tokens: int | None = None
    usd: float | None = None
    seconds: float | None = None


NO_BUDGET = Budget()


class Share(Record, frozen=True):
    """The part of a turn's usage that a sub-agent or another model spent."""

    model: str | None
    usage: Usage


class Prices(Protocol):
    def cost(self, model: str, usage: Usage, *, is_one_request: bool = False) -> float | None:
        """In dollars, or None if the model has no price. Only one request's size can tell a higher tier."""
        ...


def dollars(usd: float) -> str:
    """A small sum keeps two digits that are not zero."""
    if not 0 < usd < 0.1:
        return f"${usd:,.2f}"
    whole, _, fraction = f"{float(f'{usd:.2g}'):.8f}".rstrip("0").partition(".")
    return f"${whole}.{fraction:0<2}"


def cost_of(usage: Usage) -> str:
    """`~$1.20`, with a `+` if part of it is not known; `$?` if none is; nothing if no model was asked."""
    if usage.estimated_usd is None:
        return "" if usage.is_priced else "$?"
    return f"~{dollars(usage.estimated_usd)}{'' if usage.is_priced else '+'}"


def cost_in_words(usage: Usage) -> str:
    if usage.estimated_usd is None:
        return "" if usage.is_priced else "cost unknown"
    return f"est. {dollars(usage.estimated_usd)}{'' if usage.is_priced else ' + unknown'}"
