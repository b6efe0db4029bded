"""The page's forms, as the decisions that the command line makes. Every field arrives as it was typed."""

from functools import partial

from graphx.application.client import Client
from graphx.core.ir import Field
from graphx.interfaces.arguments import resumption
from graphx.interfaces.web import forms
from graphx.interfaces.web.cards import Shown, fingerprint, require_current
from graphx.protocol.decisions import Answer, Cancel, Pause, PersonsDecision, Resolve, Resume, Tell
from graphx.protocol.undo import Undone
from graphx.protocol.values import Json, JsonObject, Record, Resolution

_BUDGET = [
    Field(name, {"type": kind, "default": None})
    for name, kind in (("tokens", "integer"), ("time", "string"), ("usd", "number"))
]


class Form(Record, frozen=True, forbid_unknown_fields=True):
    pass


class CardForm(Form, frozen=True):
    shown: Shown


class AnswerForm(CardForm, frozen=True):
    approve: bool
    note: str = ""
    fields: dict[str, str] = {}


class ReplyForm(CardForm, frozen=True):
    text: str


class ResolveForm(CardForm, frozen=True):
    action: Resolution
    fields: dict[str, str] | None = None
    # The files that the card showed.
    tree: str | None = None


class ResumeForm(CardForm, frozen=True):
    fields: dict[str, str] = {}


class GuidanceForm(Form, frozen=True):
    path: str
    text: str


class UndoForm(Form, frozen=True):
    path: str | None = None
    redo: bool = False
    # The `key` of the plan that was shown. Without it, there is only a plan.
    plan: str | None = None


def answer(client: Client, run: str, form: AnswerForm) -> JsonObject:
    need = require_current(client, run, form.shown)
    path = need.path or ""
    fields, problems = forms.read(client.fields_to_ask(run, path), form.fields)
    # A no needs no fields, so one that is half typed does not stand in its way.
    if problems and form.approve:
        raise forms.FormError(problems)
    return _decide(client, run, Answer(path, form.approve, form.note, fields, need.tree or "")) | {
        "unused": [name for name in problems if form.fields.get(name)]
    }


def reply(client: Client, run: str, form: ReplyForm) -> JsonObject:
    need = require_current(client, run, form.shown)
    return _decide(client, run, Tell(need.path or "", form.text, need.question_number or 0))


def guide(client: Client, run: str, form: GuidanceForm) -> JsonObject:
    return _decide(client, run, Tell(form.path, form.text, is_guidance=True))


def pause(client: Client, run: str, _: Form) -> JsonObject:
    return _decide(client, run, Pause())


def resolve(client: Client, run: str, form: ResolveForm) -> JsonObject:
    need, output = require_current(client, run, form.shown), None
    if form.fields is not None:
        output, problems = forms.read(client.fields_to_ask(run, need.path or ""), form.fields)
        if problems:
            raise forms.FormError(problems)
    return _decide(client, run, Resolve(need.path or "", form.action, output, need.attempt, tree=form.tree))


def resume(client: Client, run: str, form: ResumeForm) -> JsonObject:
    require_current(client, run, form.shown)
    given, problems = forms.read(_BUDGET, form.fields)
    if not problems:
        _, problems = forms.sorted_out({name: partial(_total, name, value) for name, value in given.items()})
    if problems:
        raise forms.FormError(problems)
    return _decide(client, run, resumption(given.get("tokens"), given.get("time"), given.get("usd")))


def cancel(client: Client, run: str, _: Form) -> JsonObject:
    return _decide(client, run, Cancel())


def undo(client: Client, run: str, form: UndoForm) -> JsonObject:
    def key_of(plan: Undone) -> str:
        return fingerprint((plan.files, plan.conflicts, plan.branch))

    undone = client.undo(
        run,
        form.path,
        redo=form.redo,
        dry_run=form.plan is None,
        only_if=lambda plan: key_of(plan) == form.plan,
    )
    return undone.to_dict() | {"key": key_of(undone)}


def _total(name: str, value: Json) -> Resume:
    return resumption(**{"tokens": None, "time": None, name: value})


def _decide(client: Client, reference: str, decision: PersonsDecision) -> JsonObject:
    run = client.decide(reference, decision).run
    client.detach(run)
    return {"run": run}
