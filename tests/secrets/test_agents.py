"""What agents and models get of a secret, on the real Codex and OpenCode with a scripted model."""

import json
import os
import sys

import pytest

from graphx.protocol.requests import Caller
from tests.executors import acp_agent
from tests.secrets.conftest import DONE, TOKEN, left_behind
from tests.support.codex import CodexHome
from tests.support.opencode import VERSIONS, opencode_environment
from tests.support.scripted_model import ScriptedModel, Shell, steps

pytestmark = pytest.mark.slow

API_KEY = "made-up-provider-key"
LOOKS = """
secrets: [TOKEN, MODEL_KEY]
nodes:
  say: {type: command, sideEffect: none, run: 'printf %s "$TOKEN"'}
  plain: {type: agent, provider: PROVIDER, prompt: "plain {{ say.stdout }}"}
  trusted: {type: agent, provider: PROVIDER, prompt: "trusted {{ say.stdout }}", env: {TOKEN: $TOKEN}}
  done: {type: terminal, outcome: success, needs: [plain, trusted]}
"""


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


def check_what_each_agent_saw(local, model, provider):
    report = local.run(LOOKS.replace("PROVIDER", provider))
    assert report["outcome"] == "success", report["error"]
    plain, trusted = (
        [each for each in model.requests if each.first_prompt.startswith(name)][-1]
        for name in ("plain", "trusted")
    )
    assert (plain.first_prompt, trusted.first_prompt) == ("plain ***", f"trusted {TOKEN}")
    assert "GRAPHX_ATTEMPT=" in plain.results[-1] and f"TOKEN={TOKEN}" in trusted.results[-1]
    assert TOKEN not in json.dumps(plain.body) and API_KEY not in json.dumps([plain.body, trusted.body])
    assert plain.headers["authorization"] == f"Bearer {API_KEY}"
    assert TOKEN not in left_behind(local.product)


@pytest.mark.parametrize(
    ("server", "policy"),
    [
        ("private", ""),
        ("daemon", ""),
        pytest.param("private", 'filters = {"OTHER*" = "exclude"}', marks=pytest.mark.slow),
        pytest.param("daemon", f'exclude = ["OTHER*"]\nset = {{TOKEN = "{TOKEN}"}}', marks=pytest.mark.slow),
    ],
)
def test_codex_has_a_secret_only_where_env_names_it_and_still_gets_its_key(local, model, server, policy):
    tables = f'env_key = "MODEL_KEY"\n[shell_environment_policy]\n{policy}'
    with CodexHome(local.product.folder / "user", model, tables=tables) as codex:
        (codex.home / ".bash_profile").write_text(f"export TOKEN={TOKEN}\n")
        codex.environment |= {"TOKEN": TOKEN, "MODEL_KEY": API_KEY}
        os.environ.update(codex.environment)
        if server == "daemon":
            codex.start_daemon()
        model.script = steps(Shell("env", extra={"login": None}))
        check_what_each_agent_saw(local, model, "codex")
        assert list(codex.codex_home.glob("shell_snapshots/*")) == []


@pytest.mark.parametrize("version", VERSIONS)
def test_opencode_has_a_secret_only_where_env_names_it_and_still_gets_its_key(local, model, version):
    environment = opencode_environment(version, local.product.folder / "user", model)
    config = environment["OPENCODE_CONFIG_CONTENT"].replace("dummy", "{env:MODEL_KEY}")
    os.environ.update(environment, OPENCODE_CONFIG_CONTENT=config, TOKEN=TOKEN, MODEL_KEY=API_KEY)
    model.script = steps("env")
    check_what_each_agent_saw(local, model, "opencode")


def acp(local, name, instead=None, **keys):
    """A node whose agent writes its environment to `NAME.env`, and what it is sent to `NAME`."""
    plan = {"session/prompt": [{"shell": f"env > $OUTSIDE/{name}.env"}, acp_agent.say("Done"), acp_agent.end()]}
    plan["session/new"] = [{"result": {"sessionId": name}}]
    plan |= instead or {}
    (local.outside / f"{name}.sh").write_text(
        f"exec {sys.executable} {acp_agent.__file__} $OUTSIDE/{name} '{json.dumps(plan)}'"
    )
    command = ["sh", str(local.outside / f"{name}.sh")]
    return json.dumps({"type": "agent", "provider": "acp", "command": command, "sideEffect": "none", **keys})


def test_an_acp_agent_gets_only_what_its_env_or_the_users_input_hands_it(local, token):
    os.environ["ANTHROPIC_API_KEY"] = API_KEY
    key = {"ANTHROPIC_API_KEY": "$ANTHROPIC_API_KEY"}
    report = local.run(
        f"""
        secrets: [TOKEN, ANTHROPIC_API_KEY]
        inputs: {{task: string, name: string}}
        nodes:
          say: {{type: command, sideEffect: none, run: 'printf %s "$TOKEN"'}}
          plain: {acp(local, "plain", prompt="See {{ say.stdout }}", env={"GIVEN": "{{ inputs.name }}"})}
          told: {acp(local, "told", prompt="{{ inputs.task }}", env=key)}
          {DONE % "plain, told"}
        """,
        {"task": f"Log in with {TOKEN}", "name": "$TOKEN"},
    )
    seen = {name: (local.outside / name).read_text() for name in ("plain", "plain.env", "told", "told.env")}
    assert report["outcome"] == "success"
    assert "See ***" in seen["plain"] and f"Log in with {TOKEN}" in seen["told"]
    assert "GIVEN=$TOKEN" in seen["plain.env"] and API_KEY not in seen["plain.env"]
    assert f"ANTHROPIC_API_KEY={API_KEY}" in seen["told.env"]
    assert TOKEN not in seen["plain"] + seen["plain.env"] + seen["told.env"] + left_behind(local.product)


@pytest.mark.parametrize(
    ("method", "reply", "is_named"),
    [
        ("session/new", {"error": {"code": -32000, "message": "No"}}, True),
        ("session/new", {"shell": "kill $PPID"}, True),
        ("session/prompt", {"error": {"code": -32603, "message": "401 invalid x-api-key"}}, True),
        ("session/prompt", {"error": {"code": -32603, "message": "Disk full"}}, False),
    ],
)
def test_an_acp_agent_that_cannot_log_in_is_told_which_key_was_withheld(local, token, method, reply, is_named):
    os.environ["ANTHROPIC_API_KEY"] = API_KEY
    node = acp(local, "work", {method: [reply]}, prompt="Work")
    report = local.run(f"secrets: [TOKEN, ANTHROPIC_API_KEY]\nnodes:\n  work: {node}\n  {DONE % 'work'}")
    message = report["nodes"]["work"]["error"]["message"]
    assert ("`env: {ANTHROPIC_API_KEY: $ANTHROPIC_API_KEY}`" in message) == is_named, message


def test_an_llm_node_gets_the_mask_for_what_the_run_found_and_the_users_own_words_as_they_are(
    local, token, model
):
    os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY=API_KEY, WORD="postgres")
    report = local.run(f"""
    secrets: [TOKEN, WORD, OPENAI_API_KEY]
    nodes:
      say: {{type: command, run: 'printf %s "$TOKEN"'}}
      think:
        {{type: llm, model: "openai-chat:scripted", system: "{{{{ say.stdout }}}}", prompt: "Is postgres up?"}}
      {DONE % "think"}
    """)
    assert report["outcome"] == "success"
    assert [each.text for each in model.requests[0].messages] == ["***", "Is postgres up?"]


def test_a_contract_has_the_mask_unless_the_input_hands_over_the_value_and_a_result_stays_true(local, token):
    run = local.start(
        """
        secrets: [TOKEN]
        inputs: {tasks: {type: array, items: {type: string}}}
        nodes:
          say: {type: command, sideEffect: none, run: 'printf %s "$TOKEN"'}
          plain: {type: agent, sideEffect: none, prompt: "See {{ say.stdout }}"}
          each:
            type: map
            over: inputs.tasks
            nodes: {told: {type: agent, sideEffect: none, prompt: "{{ item }}"}}
          write: {type: command, needs: [each], run: [tee, out], stdin: "{{ plain.text }}"}
          done: {type: terminal, outcome: success, needs: [write]}
        """,
        {"tasks": [f"Use {TOKEN}"]},
        dispatch="controller",
    )
    prompts = []
    while len(prompts) < 2:
        for ticket in local.client.on_behalf_of(Caller("controller")).await_work(run, 30).tickets:
            task = local.client.on_behalf_of(Caller(f"task-{len(prompts)}"))
            prompts.append(task.bind(ticket.ticket)[1].prompt)
            task.submit(ticket.ticket, f"I found {TOKEN}", None)
    assert sorted(prompts) == ["See ***", f"Use {TOKEN}"]
    assert TOKEN not in left_behind(local.product)
    local.client.on_behalf_of(Caller("controller")).await_work(run, 0, ("task-0", "task-1"))
    local.product.wait_for_run(run, "succeeded")
    assert (local.repository / "out").read_text() == f"I found {TOKEN}"
