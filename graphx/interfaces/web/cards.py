"""A card shows one thing that a run needs. A decision counts only while its card is still true."""

import hashlib
import json
from collections.abc import Sequence

import msgspec

from graphx.application.client import Client
from graphx.interfaces.showing.text import one_line
from graphx.interfaces.web import forms
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.report import Attention
from graphx.protocol.statuses import AttentionKind
from graphx.protocol.values import JsonObject, Record

_DECIDED = {
    "decision.approve": "It has been approved",
    "decision.reject": "It has been rejected",
    "decision.answer": "It has been answered",
    "decision.timeout": "Its time ran out",
    **{
        f"decision.{each}": f"It has been resolved with {each}"
        for each in ("restore", "retry", "accept", "fail")
    },
}
_CHANGED = "It now needs something else."
_ASKS_AGAIN = {
    "approval": "It now asks about other files.",
    "question": "It now asks another question.",
    "ambiguous": "It now waits for a decision about another attempt.",
}


class Shown(Record, frozen=True, forbid_unknown_fields=True):
    """The card that a person had in front of them."""

    key: str
    kind: AttentionKind
    path: str | None = None
    # The run's last event when the card was made.
    since: int = 0


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(msgspec.to_builtins(value)).encode()).hexdigest()[:32]


def key_of(need: Attention) -> str:
    # The commands for a lease change with what its holder needs.
    return fingerprint(msgspec.structs.replace(need, commands=()))


def first(needs: Sequence[Attention], chosen: str) -> list[Attention]:
    """As many as the page shows, and that of the node that the reader picked."""
    return [each for at, each in enumerate(needs) if at < limits.PAGE_CARDS or each.path in (chosen, None)]


def card(client: Client, run: str, need: Attention) -> JsonObject:
    found: JsonObject = need.to_dict() | {
        "key": key_of(need),
        "resumable": client.resuming_helps(run, need),
        "fields": [],
    }
    if need.path is None:
        return found
    details = client.node_details(run, need.path)
    fields = client.fields_to_ask(run, need.path) if need.kind in ("approval", "ambiguous") else ()
    held = client.attempts(run, only_open=True) if need.kind == "ambiguous" else ()
    own = ({"path": each.path, "attempt": each.number} for each in held if each.attempt == need.attempt)
    return found | {
        # Whose changes it shows. A restore takes back only those of the ambiguous attempt.
        "about": next(own, {"path": need.path}),
        "fields": list(map(forms.described, fields)),
        "holder": details.lease_holder,
        "note": details.note,
    }


def require_current(client: Client, run: str, shown: Shown) -> Attention:
    if found := next((each for each in client.attention(run) if key_of(each) == shown.key), None):
        return found
    raise GraphXError("outdated", what_became(client, run, shown) or "It changed for a moment.")


def what_became(client: Client, reference: str, shown: Shown) -> str | None:
    """None if the need is as it was shown."""
    run = client.find(reference)
    now = next((each for each in client.attention(run.run) if each.path == shown.path), None)
    if now and key_of(now) == shown.key:
        return None
    if shown.path and now:
        return _ASKS_AGAIN.get(now.kind, _CHANGED) if now.kind == shown.kind else _CHANGED
    if shown.path and client.node(run.run, shown.path).status != "cancelled":
        for last in reversed(client.decisions(run.run)):
            if last.seq > shown.since and last.path == shown.path and last.kind in _DECIDED:
                return f"{_DECIDED[last.kind]}{f' ({one_line(last.detail, 200)})' if last.detail else ''}."
    if run.cancelling:
        return "The run has been cancelled."
    return "The run has ended." if run.ended_at else "The run no longer waits for this."
