"""One run as a whole: where it stands, its nodes and its attempts."""

from collections import Counter
from itertools import starmap

import msgspec
from msgspec.structs import replace

from graphx.application.client import Client
from graphx.core.expressions.evaluate import as_text
from graphx.interfaces.showing import words
from graphx.interfaces.showing.causes import cause_of
from graphx.interfaces.showing.checks import folded_checks
from graphx.interfaces.showing.picture import focus_of, remark_on, run_picture
from graphx.interfaces.showing.snapshot import Branch, flattened, latest_action, take_snapshot
from graphx.interfaces.web import cards
from graphx.interfaces.web.forms import entries
from graphx.interfaces.web.views import QueryString, page_of
from graphx.interfaces.web.views.node import attempt_state
from graphx.protocol import limits
from graphx.protocol.spending import cost_in_words, cost_of
from graphx.protocol.values import Json, JsonObject

_ACTIONS_SHOWN = 8
_ITEM_CHARACTERS = 2000


def pulse(client: Client, reference: str, _: QueryString) -> JsonObject:
    """A version that changes when the overview does, and what is being done now. It reads only what is open."""
    run = client.find(reference)
    under_way = [] if run.ended_at else client.attempts(run.run, only_open=True)
    active = [each.path for each in under_way if each.status == "active"][:_ACTIONS_SHOWN]
    actions = {path: words.action(latest_action(client, run.run, path)) for path in active}
    for path, seconds in client.silences(run.run).items():
        actions[path] = f"silent for {words.duration(seconds)}"
    undos = client.undos(run.run) if run.ended_at else []
    version = run.last_event, run.idle, run.usage.total_tokens, run.needs, run.host_pid, undos
    return {"version": str(version), "actions": actions}


def overview(client: Client, reference: str, query: QueryString) -> JsonObject:
    snapshot = take_snapshot(client, reference, everything=True)
    report, run = snapshot.report, client.find(snapshot.report.run)
    workflow, focus = client.workflow(run.run), focus_of(snapshot.branches)
    cause = cause_of(snapshot, client.evidence(run.run)) if report.status == "failed" else None
    every = list(flattened(snapshot.branches))
    items = {branch.path: around for branch, around in every if around}
    return {
        **msgspec.to_builtins(replace(report, nodes={}, attention=(), output=None, checks={}, put_aside=())),
        "description": workflow.description,
        "output": entries(report.output),
        "checks": list(folded_checks(report).items())[: limits.PAGE_ROWS],
        "putAside": report.put_aside[: limits.PAGE_ROWS],
        "progress": Counter(branch.state for branch, _ in every),
        "cancelling": run.cancelling and not run.ended_at,
        "paused": run.needs == "paused" and not (run.cancelling or run.ended_at),
        "cost": cost_in_words(report.usage),
        "needs": [
            cards.card(client, run.run, each)
            | {"since": run.last_event}
            | {"item": _named(items.get(each.path or "", ()))[:_ITEM_CHARACTERS]}
            for each in cards.first(report.attention, query.path)
        ],
        "needCount": len(report.attention),
        "cause": cause,
        "focus": (cause and cause.path) or (focus and focus.path),
        "undos": client.undos(run.run) if run.ended_at else [],
        "leftOut": report.branch and report.branch.left_out and words.left_out(report.branch),
        "picture": run_picture(workflow.graph, snapshot.branches, query.path or (cause and cause.path) or ""),
    }


def nodes(client: Client, reference: str, query: QueryString) -> JsonObject:
    wanted = query.text.casefold().split()
    found = [
        (branch, item)
        for branch, around in flattened(take_snapshot(client, reference, everything=True).branches)
        if query.state in ("", branch.state)
        for item in [_named(around)]
        if all(word in f"{branch.path} {item}".casefold() for word in wanted)
    ]
    pager, page = page_of(found, query.offset or 0)
    return {**pager, "rows": list(starmap(_row, page))}


def attempts(client: Client, reference: str, query: QueryString) -> JsonObject:
    pager, page = page_of(client.attempts(reference), query.offset)
    results = client.results(reference, {each.path for each in page})
    rows = [
        replace(each, input=None).to_dict()
        | {"state": attempt_state(each, results[each.attempt]), "cost": cost_of(each.usage)}
        for each in page
    ]
    return {**pager, "rows": rows}


def _named(items: tuple[Json, ...]) -> str:
    return " · ".join(map(as_text, items))


def _row(branch: Branch, item: str) -> JsonObject:
    return {
        "path": branch.path,
        "item": item[:_ITEM_CHARACTERS],
        "kind": branch.node and branch.node.kind,
        "state": branch.state,
        "remark": remark_on(branch),
        "startedAt": branch.started_at,
        "endedAt": branch.ended_at,
        "tokens": branch.tokens,
    }
