"""What a run was given and what it leaves: inputs, evidence, its receipt and its artifacts."""

import base64
import mimetypes

from msgspec.structs import replace

from graphx.application.client import Client
from graphx.interfaces.showing.text import one_line
from graphx.interfaces.web.forms import entries
from graphx.interfaces.web.views import QueryString, page_of
from graphx.protocol import limits
from graphx.protocol.spending import cost_in_words
from graphx.protocol.values import JsonObject

# An SVG is shown as the text that it is.
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# A controller's bookkeeping, which nobody decided.
_NOT_A_PERSONS = ("decision.offer", "decision.submit", "decision.ended")


def inputs(client: Client, reference: str, _: QueryString) -> JsonObject:
    return {"inputs": entries(client.inputs(reference))}


def evidence(client: Client, reference: str, query: QueryString) -> JsonObject:
    pager, page = page_of(client.evidence(reference), query.offset)
    numbers = {each.attempt: (each.path, each.number) for each in client.attempts(reference)} if page else {}
    decisions = [each for each in client.decisions(reference) if each.kind not in _NOT_A_PERSONS]
    return {
        **pager,
        "rows": [each.to_dict() | {"of": numbers.get(each.attempt or "")} for each in page],
        "decisions": [replace(it, detail=one_line(it.detail or "")) for it in decisions[-limits.PAGE_ROWS :]],
    }


def receipt(client: Client, reference: str, _: QueryString) -> JsonObject:
    found = client.receipt(reference)
    said = found.predicate
    return {
        "commit": found.commit,
        "objection": found.objection(),
        "vouching": [each.path for each in said.checks if each.vouches],
        "overrides": said.overrides,
        "skipped": said.skipped,
        "agents": [each.to_dict() | {"cost": cost_in_words(each.usage)} for each in said.agents],
        "markdown": found.markdown(),
    }


def artifacts(client: Client, reference: str, _: QueryString) -> JsonObject:
    found = client.artifacts(reference, limits.PAGE_ARTIFACTS + 1)
    return {"files": found[: limits.PAGE_ARTIFACTS], "more": len(found) > limits.PAGE_ARTIFACTS}


def artifact(client: Client, reference: str, query: QueryString) -> JsonObject:
    if (kind := mimetypes.guess_type(f"./{query.path}")[0]) in _PICTURES:
        content = client.artifact_bytes(reference, query.path, limits.PAGE_ARTIFACT_BYTES)
        return {"picture": f"data:{kind};base64,{base64.b64encode(content).decode()}"}
    text = client.artifact_text(reference, query.path, limits.PAGE_ARTIFACT_BYTES)
    return {"text": None if "\0" in text else text}
