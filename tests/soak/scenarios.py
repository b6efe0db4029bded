"""The workflows that are killed. `tag` keeps apart the work of two runs in one workspace."""

import json
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from tests.soak.ledger import Ledger
from tests.soak.merging import CHECK, CLOSING_STAGES, HOOK, STAGES
from tests.soak.spending import ROOM, spend
from tests.soak.talking import talk
from tests.support.scripted_model import Shell

_HEAD = "inputs: {tag: string}\n"
_PROJECT = Path(__file__).parents[2]


def command(name, habit="", more=""):
    run = f'[mutate, "{{{{ inputs.tag }}}}-{name}", "{habit}"]'
    return f"{{type: command, run: {run}, output: {{token: string}}, {more}}}"


def agent(name, habit="", more=""):
    prompt = f'"mutate {{{{ inputs.tag }}}}-{name} {habit}"'
    return f"{{type: agent, prompt: {prompt}, output: {{token: string}}, {more}}}"


def function(call, name, habit="", more=""):
    given = f'{{name: "{{{{ inputs.tag }}}}-{name}", habit: "{habit}"}}'
    keys = f'call: "tests.soak.functions:{call}", with: {given}, sideEffect: workspaceMutation'
    return f"{{type: function, {keys}, output: {{token: string}}, {more}}}"


def llm(path, more=""):
    return f'{{type: llm, model: "openai-chat:scripted", prompt: "ask {path} {{{{ ledger.folder }}}}", {more}}}'


def script(request):
    """The scripted model runs an agent's prompt as a command, and answers with what that printed."""
    task = request.first_prompt.splitlines()[0]
    if task.startswith("talk "):
        return talk(request, task)
    if task.startswith("spend "):
        return spend(request, task)
    if task.startswith("ask "):
        _, path, folder = task.split(" ", 2)
        Ledger(Path(folder)).note("asked", "-", path, token := str(uuid.uuid4()))
        return {"token": token}
    printed = [message.text for message in request.messages if message.role == "tool"]
    if not printed:
        return Shell(task)
    if task.endswith("sloppy") and len(request.prompts) == 1:
        return "This answer has to be repaired."
    return printed[-1].strip().splitlines()[-1]


@dataclass(frozen=True)
class Scenario:
    nodes: str
    # The work that must be done exactly once in each run.
    names: str
    runs: int = 1
    # The commits that it adds to the user's branch.
    commits: int = 0
    codex: str | None = None  # "private" or "daemon"
    opencode: str | None = None  # its version
    # Driven over MCP with this dispatch, instead of from the command line.
    dispatch: str | None = None
    # Cancelled once its endless work has begun.
    cancels: bool = False
    # The paths of its `llm` nodes.
    questions: tuple[str, ...] = ()
    # The stages of a merge that are swept. With any, the repository has commit hooks.
    stages: tuple[str, ...] = ()
    # The work whose merge must fail its check, and so stay in its worktree.
    refused: str = ""
    # It runs on a branch, and ends in a pull request.
    publishes: bool = False
    # Its node `turn` asks a question and gets guidance.
    talks: bool = False
    # A budget interrupts its node `turn`.
    spends: bool = False

    @property
    def text(self):
        head = f"{_HEAD}budget: {{tokens: {ROOM}}}\n" if self.spends else _HEAD
        return f"{head}nodes:{self.nodes}  done: {{type: terminal, outcome: success, needs: [last]}}\n"


_SETTLED = f"""
  first: {command("first", "untidy")}
  check: {{type: verifier, run: [sleep, "0.01"], settles: first}}
  last: {command("last", more="needs: [check]")}
"""

_APPROVED = f"""
  first: {command("first")}
  ask: {{type: approval, needs: [first]}}
  last: {command("last", more="needs: [ask], sideEffect: external")}
"""

# A server that is killed twice before it has made the thread fails the attempt, which is safe to try again.
_HOSTED = "options: {writableRoots: [../outside]}, retry: {maxAttempts: 9, on: [provider]}"
_AGENT = """
  turn: %s
  last: {type: verifier, run: [sleep, "0.01"], settles: turn}
"""
_LEDGER = """
  ledger:
    {type: function, call: "tests.soak.functions:find_ledger", sideEffect: none, output: {folder: string}}"""
_TALK = '"talk {{ inputs.tag }}-turn {{ ledger.folder }}"'
_TALKER = f"{{type: agent, ask: true, prompt: {_TALK}, output: {{token: string}}, {_HOSTED}}}"
_SPEND = '"spend {{ inputs.tag }}-turn {{ ledger.folder }}"'
_SPENDER = f"{{type: agent, prompt: {_SPEND}, output: {{token: string}}, {_HOSTED}}}"
_AGAIN = "patch: {count: 1}, next: [{when: state.count < 3, to: edit}, {to: end}]"
# Like a server, an agent may be killed before it has a session.
_RESTART = "retry: {maxAttempts: 9, on: [cannot_start]}"
_ACP = (
    f"provider: acp, command: {json.dumps([sys.executable, '-Sm', 'tests.soak.agent'])}, "
    f"env: {json.dumps({'PYTHONPATH': str(_PROJECT)})}, {_RESTART}"
)
# The rival makes the merged tree one that no check has seen.
_MERGE = f"""
  work:
    type: worktree
    nodes:
      one: {command("one")}
      two: {command("two", more="needs: [one]")}
      check: {{type: verifier, run: [check, %s, "{{{{ inputs.tag }}}}-rival.txt"], settles: two}}
  rival: {command("rival", more="needs: [work]")}
  last: {{type: merge, from: work, needs: [rival], commit: Land the work}}
"""
_BATCH = "".join(
    f"""
  {name}:
    type: worktree
    nodes:
      edit: {command(name)}
      check: {{type: verifier, run: [check, -n, x], settles: edit}}
  land_{name}: {{type: merge, from: {name}, needs: [one, two, three], commit: Land {name}}}"""
    for name in ("one", "two", "three")
)
_CHECKED = f"""
  edit: {command("edit")}
  last: {{type: verifier, run: [check, -e, "{{{{ inputs.tag }}}}-edit.txt"], settles: edit}}
"""

SCENARIOS = {
    "settlement": Scenario(_SETTLED, "first last"),
    "rivals": Scenario(_SETTLED, "first last", runs=2),
    "approval": Scenario(_APPROVED, "first last"),
    "retry": Scenario(
        f"""
  first: {command("first")}
  last: {command("last", "flaky", "needs: [first], retry: {maxAttempts: 3, delay: 0.02, restore: true}")}
""",
        "first last",
    ),
    "timeout": Scenario(
        f"""
  slow: {command("endless", "endless", "timeout: 0.15, onFailure: continue")}
  last: {command("last", more="always: [slow]")}
""",
        "endless last",
    ),
    "cancel": Scenario(
        f"""
  first: {command("first")}
  last: {command("endless", "endless", "needs: [first]")}
""",
        "first endless",
        cancels=True,
    ),
    "loop": Scenario(
        f"""
  last:
    type: loop
    max: 3
    nodes:
      edit: {command("{{ round }}")}
      check: {{type: verifier, run: [test, -e, "{{{{ inputs.tag }}}}-2.txt"], settles: edit}}
""",
        "1 2",
    ),
    "map": Scenario(
        f"""
  last:
    type: map
    over: '["x", "y", "z"]'
    nodes:
      look: {{type: command, run: [sleep, "0.01"], sideEffect: none}}
      edit: {command("{{ item }}", more="needs: [look]")}
""",
        "x y z",
    ),
    "machine": Scenario(
        f"""
  last:
    type: machine
    start: edit
    maxSteps: 30
    state: {{count: {{type: integer, default: 0, reduce: add}}}}
    nodes:
      edit: {command("{{ state.count }}", more=_AGAIN)}
""",
        "0 1 2",
    ),
    "worktrees": Scenario(
        f"""
  left:
    type: worktree
    nodes:
      edit: {command("left")}
      check: {{type: verifier, run: ["true"], settles: edit}}
  right:
    type: worktree
    nodes:
      edit: {command("right")}
  land: {{type: merge, from: left, commit: Land the left}}
  last: {{type: merge, from: right, needs: [land]}}
""",
        "left right",
        commits=1,
    ),
    "merge": Scenario(_MERGE % "-n", "one two rival", commits=1, stages=STAGES),
    "refused-merge": Scenario(_MERGE % '"!", -e', "one two rival", stages=(HOOK, CHECK), refused="one two"),
    "batch": Scenario(
        f"{_BATCH}\n  last: {{type: gate, condition: true, needs: [land_one, land_two, land_three]}}\n",
        "one two three",
        commits=3,
        stages=STAGES[1:],
    ),
    "pull-request": Scenario(_CHECKED, "edit", commits=1, stages=CLOSING_STAGES, publishes=True),
    # With no `pre-push` hook, the push is from the user's own repository.
    "bare-pull-request": Scenario(_CHECKED, "edit", commits=1, publishes=True),
    "functions": Scenario(
        f"""
  first: {function("mutate", "first", "untidy")}
  check: {{type: verifier, run: [sleep, "0.01"], settles: first}}
  last: {function("mutate_async", "last", "flaky", "needs: [check], retry: {maxAttempts: 3, restore: true}")}
""",
        "first last",
    ),
    "llm": Scenario(
        f"""{_LEDGER}
  plain: {llm("plain")}
  edit: {command("edit", more="needs: [ledger]")}
  last: {llm("last", "needs: [plain, edit], output: {token: string}")}
""",
        "edit",
        questions=("plain", "last"),
    ),
    "acp": Scenario(_AGENT % agent("turn", "untidy", _ACP), "turn"),
    "opencode": Scenario(_AGENT % agent("turn", more=f"provider: opencode, {_RESTART}"), "turn", opencode="v2"),
    "codex": Scenario(_AGENT % agent("turn", more=_HOSTED), "turn", codex="private"),
    "daemon": Scenario(_AGENT % agent("turn", "sloppy", _HOSTED), "turn", codex="daemon"),
    "talking": Scenario(_LEDGER + _AGENT % _TALKER, "turn", codex="private", talks=True),
    "spending": Scenario(_LEDGER + _AGENT % _SPENDER, "turn", codex="private", spends=True),
    "mcp": Scenario(_APPROVED, "first last", dispatch="host"),
    "controller": Scenario(
        f"""
  task: {agent("task", "hasty")}
  last: {command("last", more="needs: [task]")}
""",
        "task last",
        dispatch="controller",
    ),
}
