"""The real Claude Code drives GraphX, after `graphx setup --for claude`. Only the model is scripted."""

import json
import shlex
import shutil
import subprocess

import pytest

from tests.agents import conftest
from tests.mcp.cast import Cast, graphx
from tests.mcp.test_talking import ASKS, asking
from tests.support.scripted_model import ask_user
from tests.support.vendors import vendors_environment

codex, model = conftest.codex, conftest.model
pytestmark = pytest.mark.slow


@pytest.fixture
def claude(product, model):
    """Runs it. It is not told of GRAPHX_HOME, so only the set-up can lead its server to this store."""
    environment = vendors_environment(product.folder / "claude", model)

    def claude(*arguments):
        program = shutil.which("claude", path=environment["PATH"])
        options = {"cwd": product.repository, "env": environment, "stdin": subprocess.DEVNULL}
        return subprocess.check_output([program, *arguments], **options, text=True, timeout=120)

    claude.environment = environment
    return claude


def drive(claude, *options):
    """The person has allowed only the two tools that act. The skill allows those that read."""
    allowed = "--allowedTools=mcp__graphx__graphx_start,mcp__graphx__graphx_tell"
    return claude("--print", "--permission-mode=default", allowed, *options, "/graphx add a store")


def test_it_loads_the_skill_starts_once_and_puts_a_question_to_the_person(product, claude, codex, model):
    claude.environment["PATH"] += f":{codex.environment['PATH']}"
    claude.environment["CODEX_HOME"] = str(codex.codex_home)
    product.cli("setup", "--for", "claude", env=claude.environment)

    def controller():
        run = (yield graphx("start", workflow=product.workflow(ASKS)))["run"]
        (need,) = (yield graphx("next", run=run))["attention"]
        yield graphx("tell", run=run, path=need["path"], question=need["questionNumber"], text="a guess")
        return json.dumps((yield graphx("next", run=run)))

    cast, agent = Cast(lambda _: controller()), asking(ask_user("Which store?", "SQLite", "Postgres"))
    model.script = lambda request: (cast if request.api == "messages" else agent)(request)
    # With no terminal, a hook stands in for the person at the form.
    filled = {"hookEventName": "Elicitation", "action": "accept", "content": {"choice": "Postgres"}}
    form = product.outside / "form.json"
    person = f"cat > {form}; echo {shlex.quote(json.dumps({'hookSpecificOutput': filled}))}"
    hooks = {"hooks": {"Elicitation": [{"hooks": [{"type": "command", "command": person}]}]}}

    view = json.loads(drive(claude, f"--settings={json.dumps(hooks)}"))

    own = [each for each in model.requests if each.api == "messages"]
    answer = [each for each in model.requests if each.api != "messages"][-1].prompt
    assert view["outcome"] == "success" and product.sql("SELECT run FROM v_runs") == [(view["run"],)]
    assert len(own) == 5 and any("You are the controller." in each.text for each in own[0].messages)
    assert "Which store?" in form.read_text() and "Postgres" in answer and "guess" not in answer


def test_a_run_outlives_it_with_its_variables_but_not_its_session(product, claude, model):
    folder = product.folder / "elsewhere"
    claude.environment |= {"CLAUDE_CONFIG_DIR": str(folder), "DEPLOY_TO": "staging"}
    product.cli("setup", "--for", "claude", env=claude.environment)
    seen, go = product.outside / "seen", product.outside / "go"
    workflow = product.workflow(f"""
        nodes:
          hold: {{type: command, run: "until [ -e {go} ]; do sleep 0.02; done; env > {seen}"}}
          done: {{type: terminal, outcome: success, needs: [hold]}}
    """)

    def controller():
        return (yield graphx("start", workflow=workflow))["run"]

    def checks():
        found = json.loads(product.cli("doctor", "--json", env=claude.environment, code=None).stdout)["checks"]
        return {each["name"]: each.get("fix") for each in found if each["name"].startswith(("MCP", "skill"))}

    model.script = Cast(lambda _: controller())

    run = drive(claude).strip()
    go.touch()

    product.wait_for_run(run, "succeeded")
    names = {line.partition("=")[0] for line in seen.read_text().splitlines()}
    assert "DEPLOY_TO" in names and {each for each in names if "CLAUDE" in each} <= set(claude.environment)
    assert checks() == {"MCP server for Claude Code": None, "skill for Claude Code": None}
    assert not product.json("setup", "--for", "claude", env=claude.environment)["configChanged"]
    claude("mcp", "remove", "graphx", "--scope", "user")
    shutil.rmtree(folder / "skills" / "graphx")
    assert checks().keys() == {"MCP server", "skill"}
