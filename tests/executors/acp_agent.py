"""A SCRIPTED ACP agent, for what no real one does on demand: `python acp_agent.py JOURNAL PLAN_AS_JSON`.

It appends each message that it receives to the journal. `plan[method]` is the list of steps that it takes for
that request, in place of the default. It needs only the standard library, so that it starts quickly.
"""

import json
import os
import subprocess
import sys

SESSION = "scripted-session"
DEFAULTS = {
    "initialize": [{"result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}}],
    "session/new": [{"result": {"sessionId": SESSION}}],
}


def say(text, message=None, kind="agent_message_chunk"):
    return {"update": {"sessionUpdate": kind, "messageId": message, "content": {"type": "text", "text": text}}}


def end(reason="end_turn", **more):
    return {"result": {"stopReason": reason, **more}}


def ask(name, kind, *paths):
    return {"ask": {"toolCallId": name, "title": name, "kind": kind, "locations": [{"path": p} for p in paths]}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline()
    if not line:
        sys.exit()
    with open(sys.argv[1], "a") as journal:
        journal.write(line)
    return json.loads(line)


def take(step, request):
    match step:
        case {"update": update}:
            send(method="session/update", params={"sessionId": SESSION, "update": update})
        case {"ask": call}:
            kinds = ("allow_always", "allow_once", "reject_always", "reject_once")
            options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
            params = {"sessionId": SESSION, "toolCall": call, "options": options}
            send(id=call["toolCallId"], method="session/request_permission", params=params)
            receive()
        case {"shell": script}:
            subprocess.run(script, shell=True, stdin=subprocess.DEVNULL)
        case {"answer": script}:
            printed = subprocess.run(
                script, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True
            )
            take(say(printed.stdout), request)
        case {"await": method}:
            assert receive()["method"] == method
        case {"exit": code}:
            os._exit(code)
        case _:
            send(id=request["id"], **step)


if __name__ == "__main__":
    plan = DEFAULTS | json.loads(sys.argv[2])
    while request := receive():
        for step in plan.get(request["method"], [{"result": {}}]):
            take(step, request)
