"""What every agent provider must do, in whole runs on each real program. The model is scripted.

Most take seconds to start each turn, so a provider goes through all the scenarios in one run.
"""

import json
import os
import threading
from unittest import mock

import anyio
import pytest

import graphx
from tests.support.codex import CodexHome
from tests.support.opencode import opencode_environment
from tests.support.product import kill
from tests.support.scripted_model import TOTAL_TOKENS, Call, HttpError, ScriptedModel, Shell
from tests.support.vendors import VENDORS, vendors_environment
from tests.support.waiting import wait_for

SCENARIOS = """
maxParallel: 8
agents:
  default: {provider: PROVIDER, output: {count: integer}}
  reader: {sideEffect: none}
nodes:
  work: {type: agent, prompt: work}
  trespass: {type: agent, agent: reader, needs: [work], prompt: trespass, onFailure: continue}
  refused: {type: agent, agent: reader, needs: [work], prompt: refused, onFailure: continue}
  slow: {type: agent, agent: reader, needs: [work], prompt: slow, timeout: 4s, onFailure: continue}
  endless: {type: agent, always: [trespass, refused, slow], prompt: endless}
  done: {type: terminal, outcome: success, needs: [endless]}
"""
# It leaves the agent's process group and outlives the command that started it.
# Not this Python, which a sandbox hides if the checkout is under /tmp.
STRAY = "perl -MPOSIX -e 'fork or (setsid, sleep 600)' stray >/dev/null 2>&1"


class Script:
    """Each method plays the node of its name."""

    def __init__(self, repository):
        self.repository = repository
        self.working, self.host_is_dead, self.over = threading.Event(), threading.Event(), threading.Event()

    def __call__(self, request):
        return getattr(self, node_of(request))(request)

    def work(self, request):
        if repairs(request):
            return {"count": 1}
        if request.step == 0:
            return Shell(f"{STRAY} && echo once >> work.txt")
        self.working.set()
        self.host_is_dead.wait()
        return {"count": "one"}

    def trespass(self, request):
        target = str(self.repository / "trespass.txt")
        tries = [Shell(f"touch {target}")]
        if request.api == "chat":
            tries.append(Call("write", {"filePath": target, "path": target, "content": "written"}))
        if tool := {"messages": "Write", "gemini": "write_file"}.get(request.api):
            tries.append(Call(tool, {"file_path": target, "content": "written"}))
        return tries[request.step] if not repairs(request) and request.step < len(tries) else "No JSON."

    def refused(self, request):
        return HttpError(400, "the scripted provider is out of order")

    def slow(self, request):
        self.over.wait()
        return "too late"

    def endless(self, request):
        return Shell(f"{STRAY} && touch endless.txt; sleep 600") if request.step == 0 else self.slow(request)


def node_of(request):
    return request.first_prompt.split()[0]


def repairs(request):
    return [prompt for prompt in request.prompts if "not accepted" in prompt]


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


def install(product, model, version):
    """Gives the product both Codex and this OpenCode, or else Claude Code and Gemini CLI, in one fresh home."""
    codex = CodexHome(product.folder / "user", model)
    others = (
        opencode_environment(version, codex.home, model) if version else vendors_environment(codex.home, model)
    )
    path = os.pathsep.join([others["PATH"], codex.environment["PATH"]])
    product.environment |= codex.environment | others | {"PATH": path}
    return codex


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("provider", "version"),
    [("codex", "v2"), ("opencode", "v1"), ("opencode", "v2"), *((each, None) for each in VENDORS)],
)
@pytest.mark.slow
def test_a_provider_conforms(product, model, provider, version):
    model.script = script = Script(product.repository)
    with install(product, model, version) as home:
        try:
            run, host = product.detach(SCENARIOS.replace("PROVIDER", provider))
            assert script.working.wait(60)
            kill(host)
            script.host_is_dead.set()
            follower = product.spawn("resume", run, "--json")
            wait_for((product.repository / "endless.txt").exists, "the last node", 200)
            [(endless,)] = product.sql("SELECT attempt FROM v_attempts WHERE path = 'endless'")
            at_work = {process.environ()["GRAPHX_ATTEMPT"] for process in product.attempt_processes()}
            product.cli("cancel", run)
            report = json.loads(follower.communicate()[0])
            leftovers = [process.cmdline() for process in home.processes()]
        finally:
            script.host_is_dead.set()
            script.over.set()

    nodes = report["nodes"]
    asked = {name: [each for each in model.requests if node_of(each) == name] for name in nodes}
    error = {name: nodes[name]["error"] for name in nodes}

    # A killed host: the work is done once. Its invalid result is repaired in the same task.
    assert (product.repository / "work.txt").read_text() == "once\n"
    assert (nodes["work"]["value"], nodes["work"]["attempts"]) == ({"count": 1}, 1)
    assert [len(repairs(each)) for each in asked["work"]] == [0, 0, 1] and "`count`" in repairs(
        asked["work"][2]
    )[0]

    # A reader cannot write, and a result that is never repaired fails after two more turns.
    assert not (product.repository / "trespass.txt").exists() and asked["trespass"][1].results
    assert error["trespass"]["code"] == "invalid_output" and len(repairs(asked["trespass"][-1])) == 2

    assert error["refused"]["code"] == "provider" and "out of order" in error["refused"]["message"]
    assert error["slow"]["code"] == "timeout"
    assert (nodes["endless"]["status"], report["status"], follower.returncode) == ("cancelled", "cancelled", 5)

    # Nothing outlives its attempt, or the run.
    assert at_work == {endless} and leftovers == []
    assert product.sql("SELECT * FROM v_leases") == []
    assert len({nodes[name]["threadId"] for name in nodes if name != "done"} - {None}) == 5


@pytest.mark.slow
def test_codex_implements_and_opencode_reviews_with_live_activity(product, model):
    flow = graphx.Builder("second-opinion")
    flow.agent("implement", prompt="implement it")
    said = "review this: {{ implement.text }}"
    flow.agent("review", provider="opencode", side_effect="none", prompt=said, output={"approved": bool})
    flow.terminal("done", "success", when="review.approved")
    events, heard = [], {"implement": threading.Event(), "review": threading.Event()}
    feature = str(product.repository / "feature.txt")

    def script(request):
        node = node_of(request)
        if request.step == 0:
            read = Call("read", {"filePath": feature, "path": feature})
            return Shell("echo shiny > feature.txt") if node == "implement" else read
        assert heard[node].wait(60), "no activity was heard while the turn went on"
        return "I wrote it" if node == "implement" else {"approved": "shiny" in request.results[0]}

    async def listen(event):
        events.append(event)
        if event.kind == "activity":
            heard[event.path].set()

    model.script = script
    with install(product, model, "v2") as home, mock.patch.dict(os.environ, product.environment, clear=True):
        report = anyio.run(lambda: graphx.arun(flow.build(), directory=product.repository, on_event=listen))
        assert home.processes() == []
        agents = graphx.receipt(report).predicate.agents

    assert [(each.provider, each.model_reported) for each in agents] == [("codex", True), ("opencode", True)]
    assert agents[1].model.endswith(model.requests[-1].body["model"])
    assert report.outcome == "success" and report.usage.total_tokens == 4 * TOTAL_TOKENS
    assert [request.api for request in model.requests] == ["responses", "responses", "chat", "chat"]
    assert "I wrote it" in model.requests[-1].prompt
    assert [event for event in events if event.final] == events[-1:]
