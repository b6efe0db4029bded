"""The page's forms, as the decisions that the command line makes. Every field arrives as it was typed."""

from graphx.application.deciding import decide
from graphx.application.following import ensure_host
from graphx.application.inspecting import definition
from graphx.application.services import Services
from graphx.core.fields import coerce_text
from graphx.interfaces.arguments import resumption
from graphx.protocol.decisions import Answer, Cancel, Resolve, Resume
from graphx.protocol.values import JsonObject, Record, Resolution


class Form(Record, frozen=True, forbid_unknown_fields=True):
    pass


class AnswerForm(Form, frozen=True):
    path: str
    approve: bool
    note: str = ""
    fields: dict[str, str] = {}
    tree: str | None = None


class ResolveForm(Form, frozen=True):
    path: str
    action: Resolution
    fields: dict[str, str] | None = None
    attempt: str | None = None


class ResumeForm(Form, frozen=True):
    tokens: int | None = None
    time: str | None = None


def answer(services: Services, run: str, form: AnswerForm) -> JsonObject:
    fields = _values(services, run, form.path, form.fields)
    return _carry_out(services, run, Answer(form.path, form.approve, form.note, fields, form.tree))


def resolve(services: Services, run: str, form: ResolveForm) -> JsonObject:
    output = None if form.fields is None else _values(services, run, form.path, form.fields)
    return _carry_out(services, run, Resolve(form.path, form.action, output, form.attempt))


def resume(services: Services, run: str, form: ResumeForm) -> JsonObject:
    return _carry_out(services, run, resumption(form.tokens, form.time))


def cancel(services: Services, run: str, _: Form) -> JsonObject:
    return _carry_out(services, run, Cancel())


def _values(services: Services, run: str, path: str, typed: dict[str, str]) -> JsonObject:
    fields = {field.name: field for field in definition(services, run, path).output or ()}
    return {name: coerce_text(fields[name], text) if name in fields else text for name, text in typed.items()}


def _carry_out(services: Services, reference: str, decision: Answer | Resolve | Resume | Cancel) -> JsonObject:
    run = decide(services, reference, decision)
    ensure_host(services, run)
    return {"run": run}
