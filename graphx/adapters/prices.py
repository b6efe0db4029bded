"""What models cost: the user's own prices, and else those that come with `genai-prices`. Nothing is fetched."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

lazy from genai_prices import types
lazy from genai_prices.data_snapshot import get_snapshot
lazy from genai_prices.types import ModelPrice

from graphx.adapters.files.settings import Price
from graphx.protocol.values import Usage

_MILLION = 1_000_000


class ListPrices:
    def __init__(self, own: Mapping[str, Price], *, only_own: bool = False) -> None:
        self._only_own = only_own
        self._own = {name.lower(): price for name, price in own.items()}

    def cost(self, model: str, usage: Usage, *, is_one_request: bool = False) -> float | None:
        read, written = usage.cached_input_tokens, usage.cache_write_tokens
        # Some providers leave cached tokens out of the input, or reasoning out of the output.
        sent = max(usage.input_tokens, read + written)
        made = max(usage.output_tokens, usage.total_tokens - sent)
        vendor, name = _parts(model.lower())
        if own := self._own.get(model.lower()) or self._own.get(name):
            rates = (own.input, own.cached_input, own.cache_write, own.output)
            counts = zip((sent - read - written, read, written, made), rates, strict=True)
            return sum(count * (own.input if rate is None else rate) for count, rate in counts) / _MILLION
        if self._only_own or (listed := _listed(vendor, name)) is None:
            return None
        if not is_one_request:
            listed = types.ModelPrice(
                **{key: getattr(each, "base", each) for key, each in vars(listed).items()}
            )
        counted = types.Usage(
            input_tokens=sent, cache_read_tokens=read, cache_write_tokens=written, output_tokens=made
        )
        with suppress(ValueError):
            return float(listed.calc_price(counted)["total_price"])
        return None


def _parts(model: str) -> tuple[str | None, str]:
    """pydantic-ai writes `openai:gpt-5`, and OpenCode `openai/gpt-5`."""
    at = min((model.find(mark) for mark in ":/" if mark in model), default=None)
    return (None, model) if at is None else (model[:at], model[at + 1 :])


def _listed(vendor: str | None, name: str) -> ModelPrice | None:
    # A gateway that is not listed is taken to charge what the model's maker does.
    for provider in dict.fromkeys((vendor, None)):
        with suppress(LookupError):
            model = get_snapshot().find_provider_model(name, None, provider, None)[1]
            price = model.get_prices(datetime.now(UTC))
            # An entry with no rate for tokens would come to nothing.
            return price if vars(price).get("input_mtok") is not None else None
    return None
