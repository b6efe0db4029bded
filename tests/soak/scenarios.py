"""The workflows that are killed. `tag` keeps apart the work of two runs in one workspace."""

from dataclasses import dataclass

from tests.support.scripted_model import Shell

_HEAD = "inputs: {tag: string}\n"


def command(name, habit="", more=""):
    run = f'[mutate, "{{{{ inputs.tag }}}}-{name}", "{habit}"]'
    return f"{{type: command, run: {run}, output: {{token: string}}, {more}}}"


def agent(name, habit="", more=""):
    prompt = f'"mutate {{{{ inputs.tag }}}}-{name} {habit}"'
    return f"{{type: agent, prompt: {prompt}, output: {{token: string}}, {more}}}"


def script(request):
    """The scripted model runs its prompt as a command, and answers with what that printed."""
    task = request.first_prompt.splitlines()[0]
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
    # Driven over MCP with this dispatch, instead of from the command line.
    dispatch: str | None = None
    # Cancelled once its endless work has begun.
    cancels: bool = False

    @property
    def text(self):
        return f"{_HEAD}nodes:{self.nodes}  done: {{type: terminal, outcome: success, needs: [last]}}\n"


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
_CODEX = """
  turn: %s
  last: {type: verifier, run: [sleep, "0.01"], settles: turn}
"""
_AGAIN = "patch: {count: 1}, next: [{when: state.count < 3, to: edit}, {to: end}]"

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
    "codex": Scenario(_CODEX % agent("turn", more=_HOSTED), "turn", codex="private"),
    "daemon": Scenario(_CODEX % agent("turn", "sloppy", _HOSTED), "turn", codex="daemon"),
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
