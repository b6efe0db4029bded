"""What a run needs from a person, as entries of `attention` that fit a number of bytes."""

from collections.abc import Sequence

import msgspec

from graphx.application.client import Client
from graphx.interfaces.mcp.sizes import clip, leading, size
from graphx.protocol.report import Attention
from graphx.protocol.values import JsonObject

_ALWAYS = ("path", "tree", "attempt")


def add_attention(result: JsonObject, client: Client, run: str, needs: Sequence[Attention], room: int) -> None:
    """Only the entries that fit are looked up."""
    result["attention"] = leading((entry(client, run, each, room - 1) for each in needs), room)
    if left := len(needs) - len(result["attention"]):
        result.setdefault("more", {})["attention"] = left


def entry(client: Client, run: str, need: Attention, room: int) -> JsonObject:
    """Only the message is ever cut. A path, a command or a choice would no longer work."""
    brief = {key: value for key, value in need.to_dict().items() if value is not None or key in _ALWAYS}
    brief.pop("question", None)
    brief.pop("choices", None)
    brief["message"] = ""
    if size(brief) > room - 80:
        brief["commands"] = []
    for key, value in _to_answer(client, run, need).items():
        brief |= {key: value} if size(value) < (room - size(brief)) * 2 // 3 - 30 else {"omitted": [key]}
    share = room if need.question else room // 3
    return brief | {"message": clip(need.message, max(10, min(share, room - size(brief) - 2)))}


def whole_text(client: Client, run: str, need: Attention) -> str:
    asked = _to_answer(client, run, need)
    return f"{need.message}\n{msgspec.json.encode(asked).decode()}" if asked else need.message


def _to_answer(client: Client, run: str, need: Attention) -> JsonObject:
    """A question's choices, or the schemas of the fields that an approval or an `accept` takes."""
    if need.question and need.question.choices:
        return {"choices": need.question.choices}
    fields = (
        client.fields_to_ask(run, need.path) if need.path and need.kind in ("approval", "ambiguous") else ()
    )
    return {"fields": {each.name: each.schema for each in fields}} if fields else {}
