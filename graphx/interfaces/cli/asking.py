"""Asking in place, in a terminal: an approval, an agent's question, or what becomes of an ambiguous node."""

import os
import select
import sys
import termios
from collections.abc import Mapping
from shlex import quote

from graphx.application.client import Client
from graphx.core.expressions.evaluate import as_text
from graphx.core.fields import check_fields, coerce_text
from graphx.core.ir import Field
from graphx.interfaces.cli import output
from graphx.interfaces.cli.deadlines import until_deadline
from graphx.interfaces.cli.output import STDERR
from graphx.interfaces.cli.reports import choice_lines, need_title, quoted
from graphx.interfaces.showing import words
from graphx.interfaces.showing.text import one_line
from graphx.protocol.decisions import Answer, Resolve, Tell
from graphx.protocol.errors import GraphXError, StoreError
from graphx.protocol.report import Attention
from graphx.protocol.values import JsonObject, Resolution

_DIFF_LINES = 400
_PASTE_SECONDS = 0.05
_RESOLUTIONS: dict[Resolution, str] = {
    "restore": "go back to the files from before it, and run it again",
    "retry": "run it again on the files as they are",
    "accept": "take the files as they are, and count it as done",
    "fail": "fail the node",
}


def can_ask() -> bool:
    """A job in the background would be stopped by reading the terminal."""
    if not (os.isatty(0) and os.isatty(STDERR)):
        return False
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        # It is not this session's controlling terminal, so there are no jobs.
        return True


def ask(client: Client, run: str) -> bool:
    """Ask until one need has been decided, and say whether one was."""
    for need in client.attention(run):
        if need.kind not in ("approval", "question", "ambiguous") or need.path is None:
            continue
        try:
            if not need.question:
                _present(client, run, need, need.path)
            with until_deadline(need):
                if need.question:
                    decision = _reply(need, need.path, need.question.choices)
                else:
                    prompt = _answer if need.kind == "approval" else _resolution
                    decision = prompt(client, run, need, need.path)
            if decision is None:
                continue
            client.decide(run, decision)
        except EOFError:
            output.note("")
            return False
        except StoreError:
            raise
        except GraphXError as refusal:
            # Perhaps someone else has decided meanwhile. If not, the question comes again.
            output.note(refusal.message)
        output.note("")
        return True
    return False


def _present(client: Client, run: str, need: Attention, path: str) -> None:
    try:
        diff = client.diff(run, path)
        lines = output.diff_lines(diff) if diff else [[("No files changed.", "dim")]]
    except GraphXError as error:
        lines = quoted(f"The diff cannot be shown: {error.message}", whole=True)
    if len(lines) > _DIFF_LINES:
        rest = f"… {len(lines) - _DIFF_LINES} more lines: graphx diff {run} {quote(path)}"
        lines = [*lines[:_DIFF_LINES], [(rest, "bold yellow")]]
    _show([*lines, [], need_title(need), *quoted(need.message, whole=True)])


def _show(lines: list[output.Line]) -> None:
    output.show(lines, STDERR)
    # Keys that were pressed before the question could be read are no answer to it.
    termios.tcflush(0, termios.TCIFLUSH)


def _answer(client: Client, run: str, need: Attention, path: str) -> Answer | None:
    choice = _choose("Approve?", {"yes": "", "no": "", "later": ""})
    if choice == "no":
        return Answer(path, False, _read("A note (optional):"), tree=need.tree)
    if choice == "later":
        return None
    return Answer(path, True, "", _fill_in(client, run, path), need.tree)


def _reply(need: Attention, path: str, choices: tuple[str, ...]) -> Tell | None:
    # Among choices such as 2 and 4, a number would mean two things.
    numbered = not any(each.strip()[:1].isdigit() for each in choices)
    by_number = {str(number): each for number, each in enumerate(choices, 1) if numbered}
    _show([need_title(need), *quoted(need.message, whole=True), *choice_lines(need, numbered=numbered)])
    lines = [_read(f"{'A number, or your own answer' if by_number else 'Your answer'} (Enter for later):")]
    # The rest of a pasted text must not be left for the shell.
    while select.select([0], [], [], _PASTE_SECONDS)[0] and (more := os.read(0, 65536)):
        lines.append(more.decode(errors="replace").removesuffix("\n"))
    text = "\n".join(lines).strip()
    return Tell(path, by_number.get(text, text), need.question_number) if text else None


def _resolution(client: Client, run: str, need: Attention, path: str) -> Resolve | None:
    choice = _choose("What now?", {**_RESOLUTIONS, "later": "leave it, with its lease"})
    for action in _RESOLUTIONS:
        if action == choice:
            fields = _fill_in(client, run, path) if action == "accept" else None
            return Resolve(path, action, fields or None, need.attempt)
    return None


def _choose(question: str, choices: Mapping[str, str]) -> str:
    """Any start of a word will do. There is no default, so that Enter decides nothing."""
    output.show(([(f"  {word:9}", "cyan"), about] for word, about in choices.items() if about), STDERR)
    while True:
        typed = _read(f"{question} [{'/'.join(choices)}]").strip().lower()
        matches = [word for word in choices if word.startswith(typed)]
        if len(matches) == 1:
            return matches[0]


def _fill_in(client: Client, run: str, path: str) -> JsonObject:
    values: JsonObject = {}
    for field in client.fields_to_ask(run, path):
        while field.name not in values:
            text = _read(_label(field))
            try:
                given = {field.name: coerce_text(field, text)} if text else {}
                values |= check_fields([field], given, "the answer")
            except GraphXError as error:
                output.note(error.message)
    return values


def _label(field: Field) -> str:
    schema = field.schema
    default = f" [{as_text(schema['default'])}]" if "default" in schema else ""
    about = f", {schema['description']}" if "description" in schema else ""
    return f"{field.name} ({words.type_of(schema)}{about}){default}:"


def _read(question: str) -> str:
    output.write(f"{one_line(question)} ", STDERR)
    line = sys.stdin.buffer.readline()
    if not line:
        raise EOFError
    return line.decode(errors="replace").removesuffix("\n")
