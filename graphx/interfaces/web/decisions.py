"""The page's forms, as the decisions that the command line makes. Every field arrives as it was typed."""

from graphx.application.client import Client
from graphx.core.fields import coerce_text
from graphx.interfaces.arguments import resumption
from graphx.protocol.decisions import Answer, Cancel, Pause, PersonsDecision, Resolve, Tell
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import JsonObject, Record, Resolution


class DecisionForm(Record, frozen=True, forbid_unknown_fields=True):
    pass


class AnswerForm(DecisionForm, frozen=True):
    path: str
    approve: bool
    note: str = ""
    fields: dict[str, str] = {}
    tree: str | None = None


class TellForm(DecisionForm, frozen=True):
    path: str
    text: str
    # Without it, the text is guidance.
    question: int | None = None


class ResolveForm(DecisionForm, frozen=True):
    path: str
    action: Resolution
    fields: dict[str, str] | None = None
    attempt: str | None = None


class ResumeForm(DecisionForm, frozen=True):
    tokens: int | None = None
    time: str | None = None
    usd: float | None = None


def answer(client: Client, run: str, form: AnswerForm) -> JsonObject:
    fields = _values(client, run, form.path, form.fields)
    return _decide(client, run, Answer(form.path, form.approve, form.note, fields, form.tree))


def tell(client: Client, run: str, form: TellForm) -> JsonObject:
    if form.question is None and any(
        each.question and each.path == form.path for each in client.attention(run)
    ):
        raise GraphXError("outdated", f"{form.path} has asked a question", "answer that, and then send this")
    return _decide(client, run, Tell(form.path, form.text, form.question))


def pause(client: Client, run: str, _: DecisionForm) -> JsonObject:
    return _decide(client, run, Pause())


def resolve(client: Client, run: str, form: ResolveForm) -> JsonObject:
    output = None if form.fields is None else _values(client, run, form.path, form.fields)
    return _decide(client, run, Resolve(form.path, form.action, output, form.attempt))


def resume(client: Client, run: str, form: ResumeForm) -> JsonObject:
    return _decide(client, run, resumption(form.tokens, form.time, form.usd))


def cancel(client: Client, run: str, _: DecisionForm) -> JsonObject:
    return _decide(client, run, Cancel())


def _values(client: Client, run: str, path: str, typed: dict[str, str]) -> JsonObject:
    fields = {field.name: field for field in client.definition(run, path).output or ()}
    return {name: coerce_text(fields[name], text) if name in fields else text for name, text in typed.items()}


def _decide(client: Client, reference: str, decision: PersonsDecision) -> JsonObject:
    run = client.decide(reference, decision).run
    client.detach(run)
    return {"run": run}
