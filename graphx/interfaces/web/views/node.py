"""One node, or one attempt of it."""

import msgspec
from msgspec.structs import replace

from graphx.application.client import Client
from graphx.core.expressions.tree import Const
from graphx.interfaces.showing.snapshot import state_of
from graphx.interfaces.showing.text import readable
from graphx.interfaces.web.forms import entries
from graphx.interfaces.web.views import QueryString
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.providers import DEFAULT_PROVIDER
from graphx.protocol.report import AttemptReport, AttemptResult
from graphx.protocol.spending import cost_in_words
from graphx.protocol.values import NO_USAGE, JsonObject


def attempt_state(attempt: AttemptReport, result: AttemptResult) -> str:
    return "unpassed" if attempt.status == "succeeded" and result.passed is False else attempt.status


def node(client: Client, reference: str, query: QueryString) -> JsonObject:
    """The node as it stands, with its latest attempt. With `attempt`, all is that attempt's own."""
    details, definition = client.node_details(reference, query.path), client.definition(reference, query.path)
    report, tries = details.report, client.attempts(reference, query.path)
    results = client.results(reference, [query.path])
    chosen = next((each for each in tries if each.number == query.attempt), None)
    if query.attempt is not None and chosen is None:
        raise GraphXError("unknown_attempt", f"{query.path} has no attempt {query.attempt}")
    shown, state = chosen or (tries[-1] if tries else None), state_of(definition, report)
    if chosen:
        result, state = results[chosen.attempt], attempt_state(chosen, results[chosen.attempt])
        times = {"started_at": chosen.started_at, "ended_at": chosen.ended_at}
        report = replace(report, value=result.value, error=chosen.error, reason=None, **times)
    usage = chosen.usage if chosen else sum((each.usage for each in tries), NO_USAGE)
    thread = shown.thread_id if shown else report.thread_id
    written = definition.params.get("provider", Const(DEFAULT_PROVIDER))
    provider = written.value if isinstance(written, Const) else report.provider or None
    return {
        **msgspec.to_builtins(replace(report, value=None)),
        "path": query.path,
        "state": state,
        "description": definition.description,
        "value": entries(report.value),
        "tokens": usage.total_tokens,
        "cost": cost_in_words(usage),
        "tries": [{"number": it.number, "state": attempt_state(it, results[it.attempt])} for it in tries],
        "attempt": shown and replace(shown, input=None),
        "input": (shown and shown.input) or details.prompt,
        "thread": thread and {"id": thread, "provider": provider},
        "keptFrom": details.kept_from,
        "said": details.said,
    }


def log(client: Client, reference: str, query: QueryString) -> JsonObject:
    offset = -limits.PAGE_LOG_BYTES if query.offset is None else query.offset
    page = client.log(reference, query.path, offset, limits.PAGE_LOG_BYTES, query.attempt)
    # Whether the page leaves out the log's beginning, or stops short of its end.
    is_full = page.offset - max(offset, 0) >= limits.PAGE_LOG_BYTES - len("\U0010ffff".encode())
    return page.to_dict() | {"text": readable(page.text), "full": is_full}
