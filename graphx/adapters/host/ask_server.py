"""The MCP server behind `ask_user`, which an agent's own program runs.

It waits for nobody. It leaves the question in the folder of the attempt's present turn, and tells the agent to
end that turn. Every turn that may ask waits for it to start, so it does without the `mcp` package, whose import
takes most of a second.
"""

import json
import os
import sys
from typing import Any, cast

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.turns import latest_turn
from graphx.protocol.limits import CHOICE_CHARACTERS, QUESTION_CHARACTERS, QUESTION_CHOICES

type _Object = dict[str, Any]

_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_TOOL = {
    "description": (
        "Ask the user one question, when you cannot do the task well without their answer and cannot find it "
        "out yourself. This is the only way to reach them: they do not see a question that you send otherwise. "
        "Then end your turn at once. Their answer comes as your next message."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "question": {"type": "string", "description": "With all that they need to know to answer it."},
            "choices": {
                "type": "array",
                "items": {"type": "string"},
                "description": "Short answers to suggest. They may give another.",
            },
        },
        "required": ["question"],
    },
    # It changes nothing of the user's, so no agent needs leave to call it.
    "annotations": {"readOnlyHint": True, "destructiveHint": False, "openWorldHint": False},
}
_END_TURN = (
    "End your turn now: do no more work, and do not guess. The answer comes as your next message. Your last "
    "message of this turn is not read, so if it must have a format, any placeholder will do."
)


class _NotAsked(Exception):
    pass


def main() -> None:
    for line in sys.stdin.buffer:
        try:
            message = json.loads(line)
        except ValueError:
            continue
        if isinstance(message, dict) and "id" in message and "method" in message:
            request = cast("_Object", message)
            reply = _reply(request["method"], _table(request.get("params")), *sys.argv[-2:])
            sys.stdout.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}) + "\n")
            sys.stdout.flush()


def _reply(method: str, params: _Object, name: str, files: str) -> _Object:
    match method:
        case "initialize":
            wanted = params.get("protocolVersion")
            version = wanted if wanted in _VERSIONS else _VERSIONS[0]
            about = {"name": "graphx-ask", "version": "1"}
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [{"name": name, **_TOOL}]}}
        case "tools/call" if params.get("name") == name:
            try:
                _ask(params, files)
            except _NotAsked as refusal:
                return _said(f"This was not asked. {refusal}", is_error=True)
            return _said(f"The user will be asked. {_END_TURN}", is_error=False)
        case _:
            return {"error": {"code": -32601, "message": f"this server has only the tool {name}: {method}"}}


def _said(text: str, *, is_error: bool) -> _Object:
    return {"result": {"content": [{"type": "text", "text": text}], "isError": is_error}}


def _table(value: object) -> _Object:
    return cast("_Object", value) if isinstance(value, dict) else {}


def _ask(params: _Object, files: str) -> None:
    if _table(_table(params.get("_meta")).get("x-codex-turn-metadata")).get("parent_thread_id"):
        raise _NotAsked("A sub-agent would not get the answer. Put the question to the agent that started you.")
    # Plain text, so that a secret in it is masked as in a log.
    asked = "\0".join(_parts(_table(params.get("arguments")))).encode(errors="replace")
    folder = latest_turn(files)
    earlier = folder.read("question")
    if earlier and earlier != asked:
        raise _NotAsked(f"A turn has one question, and you can ask this after its answer. {_END_TURN}")
    try:
        write_durably(os.fsencode(folder.file("question")), asked)
        folder.sync()
    except OSError as error:
        raise _NotAsked(f"It could not be recorded: {error}") from error


def _parts(arguments: _Object) -> list[str]:
    """The question and then its choices."""
    question, given = arguments.get("question"), arguments.get("choices")
    choices = cast("list[Any]", given) if isinstance(given, list) else []
    if not isinstance(question, str) or not (question := _clean(question)):
        raise _NotAsked("`question` must be text that is not empty.")
    if len(question) > QUESTION_CHARACTERS:
        raise _NotAsked(f"Shorten `question` from {len(question):,} to {QUESTION_CHARACTERS:,} characters.")
    if (given and not choices) or not all(isinstance(each, str) for each in choices):
        raise _NotAsked("`choices` must be a list of texts.")
    offered = list(dict.fromkeys(text for each in choices if (text := _clean(each))))
    if len(offered) > QUESTION_CHOICES or any(len(each) > CHOICE_CHARACTERS for each in offered):
        raise _NotAsked(
            f"Give at most {QUESTION_CHOICES} `choices`, each within {CHOICE_CHARACTERS} characters."
        )
    return [question, *offered]


def _clean(text: str) -> str:
    return text.replace("\0", "").strip()
