"""The tool `ask_user`, for any provider: how an agent's program starts it, and what the agent asked with it."""

import os
import sys

from graphx.adapters.host.turns import TurnFolder
from graphx.protocol.talk import Question
from graphx.protocol.tasks import Job

# The name to give it among the agent's MCP servers. Gemini takes no underscore in one.
ASK_SERVER = "graphx-ask"
ASK_TOOL = "ask_user"
_PROGRAM = (
    "import sys; sys.path.append(sys.argv[1]); from graphx.adapters.host import ask_server as s; s.main()"
)


def ask_command(job: Job, tool: str = ASK_TOOL) -> list[str]:
    """A stdio MCP server for all turns of the job's attempt. It needs no host, variable or directory."""
    holder = __file__.rpartition("/graphx/")[0]
    return [sys.executable, "-I", "-S", "-c", _PROGRAM, holder, tool, os.path.abspath(job.files)]


def question_of(job: Job) -> Question | None:
    """What the agent asked in the job's turn."""
    asked = TurnFolder(job.files, job.turn).read("question")
    if not asked:
        return None
    text, *choices = asked.decode(errors="replace").split("\0")
    return Question(text, tuple(choices))
