"""An agent's question as a form for the person. What the model passed only fills in a default."""

from msgspec import UNSET

from graphx.application.client import Client
from graphx.core.expressions.evaluate import as_text
from graphx.interfaces.mcp.catalogue import Tell
from graphx.interfaces.mcp.forms import Form, digest_of, first_lines, lines_for
from graphx.interfaces.mcp.progress import progress_after
from graphx.interfaces.showing.text import harmless
from graphx.protocol import decisions
from graphx.protocol.errors import GraphXError
from graphx.protocol.report import Attention
from graphx.protocol.values import JsonObject

_OTHER = "Something else, which I type"


def form_or_result(client: Client, tell: Tell) -> Form | JsonObject:
    client.require_person("tell")
    run = client.find(tell.run).run
    client.require_in_time(run, tell.path, tell.question or None)
    asking = next((each for each in client.attention(run) if each.question and each.path == tell.path), None)
    number = asking and asking.question_number
    if asking and tell.question is UNSET and tell.text is not UNSET:
        # Sent again after the person had typed something else, such a call would pass for their guidance.
        cause = f"{tell.path} waits for the person's answer to question {number}"
        raise GraphXError("not_answered", cause, f"pass {number} as `question`, and they get a form")
    if asking and tell.question in (UNSET, number):
        return _form(client, run, tell, asking)
    if tell.question is UNSET and tell.text is not UNSET:
        return progress_after(client, client.carry_out(run, decisions.Tell(tell.path, tell.text)))
    if client.answers_given(run, tell.path) < (tell.question or 1):
        cause = f"{tell.path} has not asked {f'question {tell.question}' if tell.question else 'a question'}"
        raise GraphXError("not_waiting", cause, "to add the person's guidance, pass only `text`")
    return progress_after(client, decisions.Decided(run, told="repeat"))


def _form(client: Client, run: str, tell: Tell, asking: Attention) -> Form:
    assert asking.question
    # By what the person sees.
    choices = {_OTHER: ""} | {harmless(each): each for each in asking.question.choices}
    asked = first_lines(asking.question.text, lines_for(client) - 1, f"graphx status {run}")
    if asking.deadline:
        # The last line of its message.
        asked += "\n" + asking.message.rpartition("\n")[2]

    def take(filled: JsonObject) -> JsonObject:
        client.require_in_time(run, tell.path, asking.question_number)
        chosen, typed = (as_text(filled.get(key) or "") for key in ("choice", "answer"))
        text = "\n\n".join(each for each in (choices.get(chosen, chosen), typed) if each.strip())
        if not text:
            cause = f"the form came back without an answer, so {tell.path} still waits"
            fix = f"do not answer for the person, who can run `{asking.commands[0]}`"
            raise GraphXError("not_answered", cause, fix)
        answer = decisions.Tell(tell.path, text, asking.question_number)
        return progress_after(client, client.carry_out(run, answer))

    schema = _schema([label for label, text in choices.items() if text], harmless(tell.text or ""))
    digest = digest_of(run, tell.path, asking.question_number, asking.question)
    return Form(harmless(f"GraphX · {run} · {tell.path} asks\n{asked}"), schema, digest, take, asking.deadline)


def _schema(choices: list[str], suggested: str) -> JsonObject:
    """Something is always required, as a client may accept a form that asks for nothing by itself."""
    choice: JsonObject = {"type": "string", "title": "Choice", "enum": list(dict.fromkeys([*choices, _OTHER]))}
    answer: JsonObject = {"type": "string", "title": "Your own words" if choices else "Answer"}
    if suggested:
        choice["default"] = suggested if suggested in choices else _OTHER
        answer |= {} if suggested in choices else {"default": suggested}
    properties = {"choice": choice, "answer": answer} if choices else {"answer": answer}
    return {"type": "object", "properties": properties, "required": ["choice" if choices else "answer"]}
