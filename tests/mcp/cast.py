"""SCRIPTED controllers and workers for real Codex threads.

Each part is a generator: it yields what the model does next, is sent what the tool answered, and returns the
model's last words.
"""

import json
import re

from tests.agents import leap_year
from tests.support.scripted_model import Call, Message, Request, Shell


def graphx(tool, **arguments):
    return Call(f"graphx_{tool}", arguments, "graphx")


def payload(text):
    """A tool's answer, out of Codex's wrapping. In code mode that is the whole MCP result."""
    if "{" not in text:
        return text
    try:
        value = json.loads(text[text.index("{") :])
    except ValueError:
        return text
    if "structuredContent" in value:
        return value["structuredContent"]
    return payload(value["content"][0]["text"]) if "content" in value else value


class Cast:
    """A script that gives each new thread the part that `choose(request)` returns.

    A thread with no part is a task that the host dispatched.
    """

    def __init__(self, choose):
        self._choose, self._parts = choose, {}

    def __call__(self, request):
        if request.schema and "title" in request.schema["properties"]:
            return {"title": "Scripted"}
        is_new = request.thread not in self._parts
        if is_new:
            self._parts[request.thread] = self._choose(request)
        part = self._parts[request.thread]
        if part is None:
            return leap_year.script(request)
        try:
            return part.send(None if is_new or not request.results else payload(request.results[-1]))
        except StopIteration as end:
            return end.value or "Done."


def has_skill(request):
    return any(each.role == "context" and "You are the controller." in each.text for each in request.messages)


def ticket_in(request):
    """The TUI hands a new task its prompt as a tool's output, not as the user's words."""
    found = re.search(r"graphx_bind, call it with ticket (\S+),", request.messages[-1].text)
    return found and found[1]


def controller(dispatch, create=None):
    """Drives the example as the skill says. `create(task)` is a part that returns the threads that ended."""
    listed = yield graphx("list")
    assert [each["name"] for each in listed["workflows"]] == ["fix-issue"]
    inputs = {"issue": leap_year.ISSUE}
    started = yield graphx("start", workflow="fix-issue", inputs=inputs, dispatch=dispatch, requestId="first")
    ended, offered = [], set()
    while (view := (yield graphx("next", run=started["run"], ended=ended)))["status"] == "running":
        ended = []
        for task in view["tasks"]:
            assert task["ticket"] not in offered, "no task took it"
            offered.add(task["ticket"])
            ended += yield from create(task)
    return json.dumps(view)


def worker(ticket, interlude=lambda _: ()):
    """Does a contract as the example's scripted model would. `interlude(contract)` is a part played first."""
    bound = yield graphx("bind", ticket=ticket)
    if "error" in bound:
        return bound["error"]["code"]
    contract = bound["contract"]
    yield from interlude(contract)
    messages = [Message("user", contract["prompt"])]
    while True:
        reply = leap_year.script(Request("responses", {}, {}, messages, [], contract["outputSchema"]))
        if not isinstance(reply, Shell):
            break
        messages.append(Message("tool", str((yield reply))))
    assert (yield graphx("submit", ticket=ticket, output=reply))["accepted"]
    return "submitted"
