"""A SCRIPTED ACP agent that runs its prompt as a command, and answers with what that printed."""

import json
import subprocess
import sys
import uuid

from tests.executors.acp_agent import DEFAULTS, end, say, take


def steps_for(request):
    if request["method"] == "session/new":
        return [{"result": {"sessionId": str(uuid.uuid4())}}]
    if request["method"] != "session/prompt":
        return DEFAULTS.get(request["method"], [{"result": {}}])
    command = request["params"]["prompt"][0]["text"].splitlines()[0].split()
    return [say(subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)), end()]


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            for step in steps_for(request):
                take(step, request)
