"""An approval as a form for the person. What the model passed only fills in defaults; it decides nothing."""

from functools import partial
from typing import Any

from msgspec import UNSET

from graphx.application.client import Client
from graphx.core.expressions.evaluate import as_text
from graphx.core.fields import coerce_text
from graphx.core.ir import Field
from graphx.interfaces.mcp.catalogue import Answer
from graphx.interfaces.mcp.forms import Form, digest_of, first_lines, lines_for
from graphx.interfaces.mcp.progress import progress_after
from graphx.interfaces.showing.text import harmless
from graphx.protocol import decisions
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import JsonObject, Record


class _Approval(Record, frozen=True):
    message: str
    schema: JsonObject
    # By their keys in the form.
    fields: dict[str, Field]
    commands: tuple[str, ...]
    tree: str | None
    # Of the question and the whole diff. An answer holds only for what was shown.
    digest: str
    deadline: str | None


def form_or_result(client: Client, answer: Answer) -> Form | JsonObject:
    asked = _approval(client, answer)
    if asked is None:
        return _earlier_answer(client, answer)
    return Form(
        asked.message, asked.schema, asked.digest, partial(_take, client, answer, asked), asked.deadline
    )


def _approval(client: Client, answer: Answer) -> _Approval | None:
    """None if the node is not asking."""
    client.require_person("answer")
    run = client.find(answer.run).run
    asking = [each for each in client.attention(run) if (each.kind, each.path) == ("approval", answer.path)]
    if not asking:
        return None
    question, diff = asking[0].message, client.diff(run, answer.path)
    lines = lines_for(client)
    asked = first_lines(question, lines // 2, f"graphx status {run}")
    changes = first_lines(diff, lines - asked.count("\n") - 1, asking[0].commands[-1])
    message = f"GraphX · {run} · {answer.path}\n{asked}\n\n{changes or 'No files have changed.'}"

    declared = client.fields_to_ask(run, answer.path)
    fields = {"field:decision" if each.name == "decision" else each.name: each for each in declared}
    properties: JsonObject = {
        "decision": {"type": "string", "title": "Decision", "enum": ["approve", "reject"]},
        **{key: _property(field, answer.fields) for key, field in fields.items()},
        "note": {"type": "string", "title": "Note"} | ({"default": answer.note} if answer.note else {}),
    }
    schema = {"type": "object", "properties": properties, "required": ["decision"]}
    tree = asking[0].tree
    digest = digest_of(run, answer.path, tree, question, diff)
    return _Approval(harmless(message), schema, fields, asking[0].commands, tree, digest, asking[0].deadline)


def _property(field: Field, suggested: JsonObject) -> JsonObject:
    """Every client can show text, a choice and a flag. Any other value is typed as it is with `-i`."""
    schema = field.schema
    default = suggested.get(field.name, schema.get("default"))
    notes = [str(schema.get("description", "")), "" if "default" in schema else "Needed to approve."]
    choices: list[Any] = schema.get("enum", [])
    shown: JsonObject = {"type": "string", "title": field.name}
    if schema.get("type") == "boolean":
        shown["type"], default = "boolean", default if isinstance(default, bool) else None
    elif choices and all(isinstance(each, str) for each in choices):
        shown["enum"], default = choices, default if default in choices else None
    else:
        default = None if default is None else as_text(default)
        notes += [] if schema.get("type") == "string" else [f"As JSON ({schema.get('type', 'any value')})."]
    optional = {"description": " ".join(filter(None, notes)) or None, "default": default}
    return shown | {key: value for key, value in optional.items() if value is not None}


def _take(client: Client, answer: Answer, form: _Approval, filled: JsonObject) -> JsonObject:
    client.require_in_time(answer.run, answer.path)
    decision = filled.get("decision")
    if decision not in ("approve", "reject"):
        ways = " or ".join(f"`{command}`" for command in form.commands[:2])
        cause = f"the form came back without a decision, so {answer.path} still waits"
        raise GraphXError("not_answered", cause, f"do not decide for the person, who can run {ways}")
    present = _approval(client, answer)
    if present and present.digest != form.digest:
        raise GraphXError("not_answered", "the question changed while the form was open", "call again")
    values: JsonObject = {}
    for key, field in form.fields.items():
        value = filled.get(key)
        if value is None or (value == "" and field.schema.get("type") != "string"):
            value = form.schema["properties"][key].get("default")
        if value is not None:
            values[field.name] = coerce_text(field, value) if isinstance(value, str) else value
    note = filled.get("note")
    note = answer.note if note is None else as_text(note)
    given = decisions.Answer(answer.path, decision == "approve", note, values, form.tree)
    return progress_after(client, client.carry_out(answer.run, given))


def _earlier_answer(client: Client, answer: Answer) -> JsonObject:
    """A repeated call asks nobody again, and commits nothing."""
    expected = None if answer.approve is UNSET else answer.approve
    return progress_after(client, client.earlier_answer(answer.run, answer.path, expected))
