"""What the page reads. Lists come a page at a time, and a run's picture does not grow with the run."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Annotated

import msgspec

from graphx.application.client import Client
from graphx.core.expressions.tree import Const
from graphx.core.ir import Field
from graphx.interfaces.showing import words
from graphx.interfaces.showing.checks import folded_checks
from graphx.interfaces.showing.picture import focus_of, remark_on, run_picture
from graphx.interfaces.showing.snapshot import Branch, latest_action, take_snapshot
from graphx.interfaces.showing.text import readable
from graphx.protocol import limits
from graphx.protocol.providers import DEFAULT_PROVIDER
from graphx.protocol.report import Attention
from graphx.protocol.spending import cost_in_words
from graphx.protocol.values import NO_USAGE, Json, JsonObject, Record

_NEEDS_SHOWN = 20
_ACTIONS_SHOWN = 8

type _Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class QueryString(Record, frozen=True, forbid_unknown_fields=True):
    path: str = ""
    before: str | None = None
    # Rows to skip, or a place in a log. The default is the first page of nodes, and the end of anything else.
    offset: _Count | None = None
    attempt: _Count | None = None
    state: str = ""
    text: str = ""


def runs(client: Client, _: str, query: QueryString) -> JsonObject:
    found = client.recent_runs(None, limits.PAGE_ROWS + 1, query.before)
    return {"runs": found[: limits.PAGE_ROWS], "more": len(found) > limits.PAGE_ROWS}


def pulse(client: Client, reference: str, _: QueryString) -> JsonObject:
    """A version that changes when the overview does, and what is being done now. It reads only what is open."""
    run = client.find(reference)
    under_way = [] if run.ended_at else client.attempts(run.run, only_open=True)
    active = [each.path for each in under_way if each.status == "active"][:_ACTIONS_SHOWN]
    actions = {path: words.action(latest_action(client, run.run, path)) for path in active}
    for path, seconds in client.silences(run.run).items():
        actions[path] = f"silent for {words.duration(seconds)}"
    version = run.last_event, run.idle, run.usage.total_tokens, run.needs, run.host_pid
    return {"version": str(version), "actions": actions}


def overview(client: Client, reference: str, query: QueryString) -> JsonObject:
    snapshot = take_snapshot(client, reference, everything=True)
    report, run = snapshot.report, client.find(snapshot.report.run)
    workflow, focus = client.workflow(run.run), focus_of(snapshot.branches)
    return {
        **msgspec.to_builtins(
            msgspec.structs.replace(report, nodes={}, attention=(), output=None, checks={}, put_aside=())
        ),
        "description": workflow.description,
        "output": _entries(report.output),
        "checks": list(folded_checks(report).items())[: limits.PAGE_ROWS],
        "putAside": report.put_aside[: limits.PAGE_ROWS],
        "progress": Counter(each.state for each, _ in _flattened(snapshot.branches)),
        "cancelling": run.cancelling,
        "paused": run.needs == "paused",
        "cost": cost_in_words(report.usage),
        "needs": [_need(client, run.run, each) for each in report.attention[:_NEEDS_SHOWN]],
        "needCount": len(report.attention),
        "focus": focus and focus.path,
        "picture": run_picture(workflow.graph, snapshot.branches, query.path),
    }


def nodes(client: Client, reference: str, query: QueryString) -> JsonObject:
    wanted = query.text.lower()
    found = [
        (branch, item)
        for branch, item in _flattened(take_snapshot(client, reference, everything=True).branches)
        if query.state in ("", branch.state) and wanted in f"{branch.path} {item}".lower()
    ]
    offset, page = _page(found, query.offset or 0)
    return {"total": len(found), "offset": offset, "size": limits.PAGE_ROWS, "rows": list(starmap(_row, page))}


def attempts(client: Client, reference: str, query: QueryString) -> JsonObject:
    found = client.attempts(reference)
    offset, page = _page(found, len(found) if query.offset is None else query.offset)
    reports = [client.node(reference, each.path) for each in page]
    rows = [
        # A check that says no has succeeded, so its verdict goes with its last attempt.
        msgspec.structs.replace(each, input=None).to_dict()
        | {"passed": report.passed if each.status == "succeeded" and each.number == report.attempts else None}
        for each, report in zip(page, reports, strict=True)
    ]
    return {"total": len(found), "offset": offset, "size": limits.PAGE_ROWS, "rows": rows}


def node(client: Client, reference: str, query: QueryString) -> JsonObject:
    details = client.node_details(reference, query.path)
    report = details.report
    definition = client.definition(reference, query.path)
    tries = client.attempts(reference, query.path)
    shown = next((each for each in tries if each.number == query.attempt), tries[-1] if tries else None)
    usage = sum((each.usage for each in tries), NO_USAGE)
    thread = shown.thread_id if shown else report.thread_id
    written = definition.params.get("provider", Const(DEFAULT_PROVIDER))
    provider = written.value if isinstance(written, Const) else report.provider or None
    return {
        **msgspec.to_builtins(msgspec.structs.replace(report, value=None)),
        "path": query.path,
        "description": definition.description,
        "value": _entries(report.value),
        "tokens": usage.total_tokens,
        "cost": cost_in_words(usage),
        "tries": [{"number": each.number, "status": each.status} for each in tries],
        "attempt": shown and msgspec.structs.replace(shown, input=None),
        "input": (shown and shown.input) or details.prompt,
        "thread": thread and {"id": thread, "provider": provider},
        "keptFrom": details.kept_from,
    }


def log(client: Client, reference: str, query: QueryString) -> JsonObject:
    offset = -limits.PAGE_LOG_BYTES if query.offset is None else query.offset
    page = client.log(reference, query.path, offset, limits.PAGE_LOG_BYTES, query.attempt)
    # Whether the page leaves out the log's beginning, or stops short of its end.
    is_full = page.offset - max(offset, 0) >= limits.PAGE_LOG_BYTES - len("\U0010ffff".encode())
    return page.to_dict() | {"text": readable(page.text), "full": is_full}


def diff(client: Client, reference: str, query: QueryString) -> JsonObject:
    text = client.diff(reference, query.path or None)
    return {"text": text[: limits.PAGE_DIFF_CHARACTERS], "cut": len(text) > limits.PAGE_DIFF_CHARACTERS}


def _need(client: Client, run: str, attention: Attention) -> JsonObject:
    need: JsonObject = attention.to_dict() | {
        "resumable": client.resuming_helps(run, attention),
        "fields": [],
    }
    if attention.path is None:
        return need
    details = client.node_details(run, attention.path)
    asks = attention.kind in ("approval", "ambiguous")
    return need | {
        "fields": list(map(_field, client.fields_to_ask(run, attention.path) if asks else ())),
        "again": details.asked_again,
        "holder": details.lease_holder,
    }


def _field(field: Field) -> JsonObject:
    schema = field.schema
    choices = schema.get("enum") or ([True, False] if schema.get("type") == "boolean" else [])
    return {
        "name": field.name,
        "type": words.type_of(schema),
        "description": schema.get("description", ""),
        "choices": list(map(_written, choices)),
        "default": _written(schema["default"]) if "default" in schema else None,
    }


def _row(branch: Branch, item: str) -> JsonObject:
    return {
        "path": branch.path,
        "item": item,
        "kind": branch.node and branch.node.kind,
        "state": branch.state,
        "remark": remark_on(branch),
        "startedAt": branch.started_at,
        "endedAt": branch.ended_at,
        "tokens": branch.tokens,
    }


def _flattened(
    branches: list[Branch], item: str = "", *, are_items: bool = False
) -> Iterator[tuple[Branch, str]]:
    """Every node, with the name of the map's item that it belongs to."""
    for branch in branches:
        name = branch.label.partition(" ")[2] if are_items else item
        if branch.node:
            yield branch, name
        if branch.children:
            yield from _flattened(
                branch.children, name, are_items=bool(branch.node and branch.node.kind == "map")
            )


def _page[T](rows: Sequence[T], offset: int) -> tuple[int, Sequence[T]]:
    """An offset past the end stands for the last rows."""
    start = offset if offset < len(rows) else max(0, len(rows) - limits.PAGE_ROWS)
    return start, rows[start : start + limits.PAGE_ROWS]


def _entries(value: JsonObject | None) -> list[tuple[str, str]]:
    """Written out here, since JavaScript would round large integers."""
    return [(name, _written(each)) for name, each in (value or {}).items()]


def _written(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
