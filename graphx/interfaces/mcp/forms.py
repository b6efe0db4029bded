"""What the forms for a person have in common."""

import hashlib
from collections.abc import Callable
from itertools import accumulate

import msgspec

from graphx.application.client import Client
from graphx.protocol.values import Json, JsonObject, Record

_LINES, _CODEX_LINES, _COLUMNS = 400, 20, 100


class Form(Record, frozen=True):
    message: str
    schema: JsonObject
    # Of all that it is about. A reply holds only for what was shown.
    digest: str
    # Carries out what was filled in, which is nothing if the form was declined, and gives the call's result.
    take: Callable[[JsonObject], JsonObject]
    # When it is withdrawn, as no answer counts from then on.
    deadline: str | None = None


def digest_of(*subject: Json) -> str:
    return hashlib.sha256(msgspec.json.encode(subject)).hexdigest()


def lines_for(client: Client) -> int:
    """Codex's terminal does not scroll a form, so a long message would push the choices off the screen."""
    return _CODEX_LINES if client.caller.thread_id else _LINES


def first_lines(text: str, most: int, command: str) -> str:
    """Whole lines, counting those that wrap, and then how to see the rest."""
    lines = text.rstrip("\n").split("\n")
    heights = accumulate(1 + len(line) // _COLUMNS for line in lines[:most])
    shown = lines[: sum(height <= most for height in heights)]
    if len(shown) == len(lines):
        return "\n".join(shown)
    start = "\n".join(shown) or lines[0][: most * _COLUMNS]
    return f"{start}\n… {len(lines) - len(shown)} more lines. See all with: {command}"
