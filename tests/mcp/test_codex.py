"""Real Codex threads drive GraphX, after `graphx setup` or through the plugin. Only the model is scripted."""

import importlib.metadata
import json
import subprocess
import threading
from pathlib import Path

import pytest

from graphx.adapters.files.codex_setup import PASSED_ON
from tests.agents import leap_year
from tests.mcp.cast import Cast, controller, graphx, has_skill, ticket_in, worker
from tests.mcp.test_talking import ASKS, asking
from tests.support.codex import BINARY, CodexHome
from tests.support.repository import git, write_files
from tests.support.scripted_model import Call, ScriptedModel, ask_user
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
PATHS = ["triage", "fix[1]/implement", "fix[2]/implement"]


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def codex(request, product, model):
    """A Codex home, and the example in a repository that Codex trusts."""
    files = leap_year.FILES | {".graphx/workflows/fix-issue.yaml": leap_year.WORKFLOW.read_text()}
    write_files(product.repository, files)
    git(product.repository, "add", "--all")
    trust = f'[projects."{product.repository}"]\ntrust_level = "trusted"\n'
    with CodexHome(product.folder / "home", model, tables=trust, **getattr(request, "param", {})) as codex:
        yield codex


def set_up(product, codex):
    """Codex itself is not told of GRAPHX_HOME, so only the set-up can lead its server to this store."""
    product.cli("setup", env=codex.environment)


class Person:
    """Allows whatever Codex asks about a tool, and keeps the questions."""

    def __init__(self, form=None):
        self.asked, self.forms, self._form = [], [], form

    def __call__(self, method, params):
        assert method == "mcpServer/elicitation/request"
        if params["requestedSchema"]["properties"]:
            self.forms.append(params)
            return {"action": "accept", "content": self._form}
        self.asked.append(params["message"].split('"')[1])
        return {"action": "accept", "content": {}}


def open_thread(client, product):
    return client.start_thread(product.repository, sandbox="workspace-write", approvalPolicy="on-request")


def assert_fixed_in_two_rounds(product, view):
    assert (view["outcome"], view["output"]) == ("success", {"rounds": 2})
    assert leap_year.FIX in (product.repository / "dates.py").read_text()
    query = "SELECT path, thread_id FROM v_nodes WHERE run = ? AND thread_id IS NOT NULL ORDER BY started_at"
    threads = dict(product.sql(query, view["run"]))
    assert list(threads) == PATHS and len(set(threads.values())) == 3
    return threads


def titles(run):
    return {f"GraphX · {run} · {path} · attempt 1" for path in PATHS}


def test_a_controller_loads_the_skill_and_drives_the_example_in_host_mode(product, codex, model):
    set_up(product, codex)
    model.script = Cast(lambda request: controller("host") if has_skill(request) else None)
    person, config = Person(), codex.config.read_bytes()
    client = codex.client(person)
    thread = open_thread(client, product)

    view = json.loads(client.ask(thread, "$graphx fix the leap years"))

    assert_fixed_in_two_rounds(product, view)
    assert titles(view["run"]) <= {each["name"] for each in client.threads()}
    # One start, the only question, and then one wait.
    assert person.asked == ["graphx_start"]
    assert len([each for each in model.requests if each.thread == thread]) == 4
    assert codex.config.read_bytes() == config


def test_an_agents_question_reaches_the_person_in_a_form_through_the_controller(product, codex, model):
    set_up(product, codex)

    def drive():
        run = (yield graphx("start", workflow=product.workflow(ASKS)))["run"]
        (need,) = (yield graphx("next", run=run))["attention"]
        yield graphx("tell", run=run, path=need["path"], question=need["questionNumber"])
        return json.dumps((yield graphx("next", run=run)))

    cast, agent = Cast(lambda _: drive()), asking(ask_user("Which store?", "SQLite", "Postgres"))
    model.script = lambda request: (cast if has_skill(request) else agent)(request)
    person = Person({"choice": "SQLite", "answer": "in WAL mode"})
    client = codex.client(person)

    view = json.loads(client.ask(open_thread(client, product), "$graphx add a store"))

    assert view["outcome"] == "success" and person.asked == ["graphx_start", "graphx_tell"]
    assert "Which store?" in person.forms[0]["message"]
    assert any("SQLite\n\nin WAL mode" in each.prompt for each in model.requests if not has_skill(each))


@pytest.mark.parametrize("codex", [{"code_mode": True}], indirect=True)
def test_workers_bind_and_submit_and_those_who_may_not_are_turned_away(product, codex, model):
    """In code mode. The test stands in for `create_thread`, which only the TUI and the app have."""
    set_up(product, codex)
    codex.start_daemon()
    person, refusals, words = Person(), {}, []
    sub_agent_tried = threading.Event()
    creator, tickets = codex.client(person), []

    def create(task):
        tickets.append(task["ticket"])
        is_first = len(tickets) == 1
        if is_first:
            message = {"task_name": "helper", "message": task["prompt"], "fork_turns": "none"}
            yield Call("spawn_agent", message, namespace="collaboration")
            assert sub_agent_tried.wait(60)
        # The first creation seemed to fail, so there is a second.
        threads = [open_thread(creator, product) for _ in range(2 if is_first else 1)]
        for thread in threads:
            creator.start_turn(thread, task["prompt"])
        words.extend(sorted(map(creator.finish_turn, threads)))
        return threads

    def sub_agent():
        refusals["sub-agent"] = yield from worker(tickets[0])
        sub_agent_tried.set()

    def overreach(contract):
        if len(tickets) == 2:
            start = graphx("start", workflow="fix-issue", inputs={"issue": "again"})
            refusals["start"] = (yield start)["error"]["code"]
            refusals["cancel"] = (yield graphx("cancel", run=tickets[0].partition("-")[0]))["error"]["code"]

    def choose(request):
        if has_skill(request):
            return controller("controller", create)
        return worker(ticket, overreach) if (ticket := ticket_in(request)) else sub_agent()

    model.script = Cast(choose)
    client = codex.client(person)

    view = json.loads(client.ask(open_thread(client, product), "$graphx fix it, and create the tasks yourself"))

    assert_fixed_in_two_rounds(product, view)
    assert all(each.code_mode for each in model.requests)
    assert words == ["already_bound", "submitted", "submitted", "submitted"]
    assert refusals == {"sub-agent": "sub_agent", "start": "forbidden", "cancel": "forbidden"}
    assert person.asked == ["graphx_start", "graphx_start", "graphx_cancel"]


@pytest.mark.parametrize("codex", [{"code_mode": True}], indirect=True)
def test_the_tui_creates_each_task_with_its_own_create_thread(product, codex, model):
    set_up(product, codex)
    views = []

    def create(task):
        created = yield Call("create_thread", {"title": task["title"], "prompt": task["prompt"]}, "codex_tui")
        target = {"threadId": created["threadId"]}
        waited = yield Call("wait_threads", {"targets": [target], "timeoutMs": 25_000}, "codex_tui")
        assert waited["wake"]["reason"] == "turnCompleted"
        return [created["threadId"]]

    def drive():
        views.append(json.loads((yield from controller("controller", create))))

    model.script = Cast(lambda request: drive() if has_skill(request) else worker(ticket_in(request)))
    command = ["tmux", "-S", codex.codex_home / "tmux", "-f", "/dev/null"]

    def tmux(*arguments):
        options = {"env": codex.environment | {"TERM": "xterm"}, "cwd": product.repository, "text": True}
        return subprocess.check_output([*command, *arguments], **options)

    def allow_and_see_if_done():
        screen = tmux("capture-pane", "-p")
        if "1. Allow" in screen:
            tmux("send-keys", "Enter")
        return views or model.errors

    tmux("new-session", "-d", "-x", "120", "-y", "40", BINARY, "--no-daemon", "$graphx fix it, with new tasks")
    try:
        wait_for(allow_and_see_if_done, "the controller's last words", 100)
    finally:
        print(tmux("capture-pane", "-p"))

    threads = assert_fixed_in_two_rounds(product, views[0])
    observer = codex.client()
    assert {observer.read(each)["name"] for each in threads.values()} == titles(views[0]["run"])


@pytest.mark.parametrize("codex", [{"plugins": True}], indirect=True)
def test_the_plugin_brings_the_skill_and_the_server_and_an_approval_reaches_the_person(product, codex, model):
    codex.environment["GRAPHX_HOME"] = str(product.home)
    for arguments in (["marketplace", "add", CHECKOUT], ["add", "graphx@graphx"]):
        subprocess.run([BINARY, "plugin", *arguments], env=codex.environment, check=True, capture_output=True)
    workflow = product.workflow("""
        nodes:
          edit: {type: command, run: echo shipped > news.txt}
          ship: {type: approval, needs: [edit], prompt: "Ship it?", output: {share: integer, loud: boolean}}
          done: {type: terminal, outcome: success, needs: [ship], output: {share: "{{ ship.share }}"}}
    """)

    def drive():
        run = (yield graphx("start", workflow=workflow))["run"]
        (attention,) = (yield graphx("next", run=run))["attention"]
        yield graphx("answer", run=run, path=attention["path"])
        return json.dumps((yield graphx("next", run=run)))

    model.script = Cast(lambda _: drive())
    person = Person({"decision": "approve", "share": "5", "loud": True})
    client = codex.client(person)

    view = json.loads(client.ask(open_thread(client, product), "$graphx:graphx ship it"))

    assert has_skill(model.requests[0]) and view["output"] == {"share": 5}
    assert person.asked == ["graphx_start", "graphx_answer"] and "+shipped" in person.forms[0]["message"]
    assert product.sql("SELECT run, status FROM v_runs") == [(view["run"], "succeeded")]


def test_the_plugin_has_this_version_and_passes_on_what_setup_does():
    manifest = json.loads((CHECKOUT / "skills" / ".codex-plugin" / "plugin.json").read_text())
    server = json.loads((CHECKOUT / "skills" / ".mcp.json").read_text())["mcpServers"]["graphx"]

    assert manifest["version"] == importlib.metadata.version("graphx-executor")
    assert server["env_vars"] == ["GRAPHX_HOME", *PASSED_ON]
