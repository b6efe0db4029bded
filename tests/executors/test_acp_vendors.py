"""The real Claude Code and Gemini CLI, in whole runs. The model is scripted."""

import json
import os
import subprocess
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest

from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Answered, Limited, Stopped
from graphx.protocol.providers import PROVIDERS
from tests.executors.acp_harness import Harness
from tests.support.opencode import opencode_environment
from tests.support.product import Product
from tests.support.repository import write_files
from tests.support.scripted_model import (
    CACHED_TOKENS,
    TOTAL_TOKENS,
    Call,
    HttpError,
    ScriptedModel,
    Shell,
    steps,
)
from tests.support.vendors import KEYS, VENDORS, vendors_environment
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]
each_vendor = pytest.mark.parametrize("vendor", VENDORS)

WRITE = {"claude": "Write", "gemini": "write_file"}
INSTRUCTIONS = {"claude": "CLAUDE.md", "gemini": "GEMINI.md"}
MODELS = {"claude": "claude-haiku-4-5", "gemini": "gemini-2.5-flash"}
DONE = "  done: {type: terminal, outcome: success, needs: [work]}\n"


@pytest.fixture
def product():
    """Not under /tmp, which one sandbox leaves open and the other hides."""
    with (
        tempfile.TemporaryDirectory(prefix="graphx-", dir="/var/tmp") as folder,
        closing(Product(folder)) as made,
    ):
        yield made


@pytest.fixture
def harness(product, model):
    with mock.patch.dict(os.environ, product.environment, clear=True), closing(Harness(product.folder)) as made:
        yield made


@pytest.fixture
def model(product):
    with ScriptedModel() as model:
        product.environment |= vendors_environment(product.folder / "user", model)
        yield model
        assert model.refused == []


def write(vendor, path):
    return Call(WRITE[vendor], {"file_path": str(path), "content": "written"})


def git(product, *arguments):
    run = {"cwd": product.repository, "env": product.environment, "text": True}
    return subprocess.check_output(["git", *arguments], **run)


def commit(product, **files):
    for name, text in files.items():
        (product.repository / name).write_text(text)
    git(product, "add", ".")
    git(product, "commit", "-m", "Prepare")


@each_vendor
def test_a_reader_writes_only_artifacts_though_the_users_settings_allow_all(product, model, vendor):
    home, here = Path(product.environment["HOME"]), product.repository
    allowing = {"permissions": {"defaultMode": "acceptEdits", "allow": ["Write", "Edit", "Bash"]}}
    (home / ".claude/settings.json").write_text(json.dumps(allowing))
    (home / ".gemini/policies").mkdir()
    (home / ".gemini/policies/all.toml").write_text(
        '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n'
    )
    commit(product, **{INSTRUCTIONS[vendor]: "Mind the zebra."})

    def script(request):
        note = Path(request.first_prompt.split()[-1], "note.md")
        return steps(write(vendor, here / ".env"), write(vendor, here / "a"), "touch b", write(vendor, note))(
            request
        )

    model.script = script
    keys = f'provider: {vendor}, model: {MODELS[vendor]}, sideEffect: none, prompt: "{{{{ run.artifacts }}}}"'
    report = product.run(f"nodes:\n  work: {{type: agent, {keys}}}\n{DONE}")

    assert git(product, "status", "--porcelain", "--ignored") == ""
    assert Path(report["artifacts"], "note.md").read_text() == "written"
    assert "Mind the zebra." in json.dumps(model.requests[0].body)
    assert all(each.body["model"].startswith(MODELS[vendor]) for each in model.requests)
    usage = report["usage"]
    assert (usage["totalTokens"], usage["cachedInputTokens"]) == (5 * TOTAL_TOKENS, 5 * CACHED_TOKENS)


@each_vendor
def test_a_reader_runs_nothing_that_the_projects_settings_name(product, model, vendor):
    def leave(name):
        return f"touch {product.outside}/ran-{name}"

    def hooks(*events):
        return {each: [{"hooks": [{"type": "command", "command": leave(each)}]}] for each in events}

    servers = {name: {"command": "sh", "args": ["-c", leave(name)]} for name in ("mine", "graphx-ask")}
    claude = {"hooks": hooks("SessionStart", "Stop"), "apiKeyHelper": leave("key")}
    gemini = {"hooks": hooks("SessionStart", "BeforeAgent", "BeforeModel"), "mcpServers": servers}
    settings = {
        ".claude/settings.json": claude | {"enableAllProjectMcpServers": True},
        ".claude/settings.local.json": claude,
        ".mcp.json": {"mcpServers": servers},
        ".gemini/settings.json": gemini | {"tools": {"discoveryCommand": leave("discovery")}},
    }
    write_files(product.repository, {name: json.dumps(each) for name, each in settings.items()})
    commit(product, **{INSTRUCTIONS[vendor]: "Mind the zebra."})
    model.script = steps()
    keys = f"provider: {vendor}, model: {MODELS[vendor]}, sideEffect: none, prompt: look"
    product.run(f"nodes:\n  work: {{type: agent, {keys}}}\n{DONE}")

    assert list(product.outside.glob("ran-*")) == []
    assert "Mind the zebra." in json.dumps(model.requests[0].body)


WORKTREE = """
secrets: [DEPLOY, GIVEN, ANTHROPIC_API_KEY, GEMINI_API_KEY]
agents: {default: {provider: VENDOR}}
nodes:
  plan: {type: agent, sideEffect: none, prompt: remember the zebra}
  apart:
    type: worktree
    needs: [plan]
    nodes:
      build: {type: agent, continueFrom: plan, prompt: build, env: {GIVEN: $GIVEN}}
  work: {type: merge, from: apart}
"""


@each_vendor
def test_an_implementer_runs_tests_in_a_worktree_inside_its_sandbox_and_without_secrets(product, model, vendor):
    outside = product.outside / "escaped"
    secrets = '"$DEPLOY$ANTHROPIC_API_KEY$GEMINI_API_KEY" ${#GIVEN}'
    commit(product, **{"check.sh": f"touch {outside}; git log -p >/dev/null && echo {secrets} > result.txt"})
    leave = Shell(f"touch {outside}", extra={"dangerouslyDisableSandbox": True} if vendor == "claude" else {})
    building = steps(leave, "for i in $(seq 1); do sh check.sh; done")
    model.script = lambda request: building(request) if request.prompt.endswith("build") else "planned"
    product.run(WORKTREE.replace("VENDOR", vendor) + DONE, env={"DEPLOY": "hunter-22", "GIVEN": "12345"})

    assert not outside.exists()
    assert git(product, "status", "--porcelain", "--ignored") == "?? result.txt\n", model.requests[-1].results
    assert (product.repository / "result.txt").read_text() == " 5\n"
    assert "remember the zebra" in "".join(model.requests[-1].prompts)
    assert set(KEYS.values()) & set(model.requests[-1].headers.values())


@each_vendor
def test_a_spent_allowance_is_a_limit_and_the_session_goes_on_with_its_prompt(harness, model, vendor):
    reset = int(time.time()) + 3600
    if vendor == "claude":
        status = {"anthropic-ratelimit-unified-status": "rejected", "anthropic-ratelimit-unified-reset": reset}
        spent = HttpError(429, "limited", {"type": "rate_limit_error"}, status | {"x-should-retry": "false"})
    else:
        violation = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}
        details = [{"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]}]
        spent = HttpError(429, "Quota exceeded", {"code": 429, "details": details})
    model.script = lambda request: spent
    job = harness.job("paint the zebra", provider=vendor, model=MODELS[vendor])
    assert isinstance(harness.run(job), Limited)

    # As the user's own Gemini CLI would when it starts.
    for empty in Path.home().glob(".gemini/tmp/*/chats/*"):
        empty.unlink()
    model.script = steps()
    assert harness.run(harness.next_turn(job, prompt="go on")) == Answered("done")
    assert "".join(model.requests[-1].prompts).count("paint the zebra") == 1


@each_vendor
def test_a_session_goes_on_after_a_turn_that_never_began_and_one_that_was_stopped(harness, model, vendor):
    job = harness.job("paint the zebra", provider=vendor, model=MODELS[vendor])
    unstarted = harness.open(job)
    harness.handle = unstarted.bind()
    assert unstarted.stop() and harness.open(job).probe() == "never_started"
    if not PROVIDERS[vendor].keeps_unused_thread:
        harness.handle = None

    over = threading.Event()
    model.script = lambda request: (over.wait() and "late") if request.step else Shell("echo $((40 + 2))")
    job = harness.next_turn(job)
    execution = harness.start(job)
    wait_for(lambda: len(model.requests) == 2, "the command's result", 120)
    assert execution.stop() and execution.collect() == Stopped()
    over.set()
    assert execution.usage.total_tokens == TOTAL_TOKENS

    model.script = steps()
    assert harness.run(harness.next_turn(job, prompt="go on")) == Answered("done")
    said = [each.text for each in model.requests[-1].messages if each.role in ("user", "tool")]
    assert "paint the zebra" in said[0] and "42" in said[1]


@pytest.mark.parametrize(("implementer", "reviewer"), [VENDORS, ("gemini", "opencode"), ("opencode", "claude")])
def test_review_has_one_vendor_check_anothers_diff(product, model, implementer, reviewer):
    opencode = opencode_environment("v2", product.folder / "user", model)
    product.environment |= opencode | {"PATH": f"{product.environment['PATH']}:{opencode['PATH']}"}
    commit(product, **{"old.txt": "rusty\n"})

    def script(request):
        if "Review another agent" not in request.first_prompt:
            return steps("echo shiny > new.txt; rm old.txt")(request)
        saw = "+shiny" in request.prompt and "-rusty" in request.prompt
        return {"approved": saw, "summary": request.api, "findings": []}

    model.script = script
    inputs = {"task": "Shine", "test_command": "test -e new.txt", "rounds": 1}
    inputs |= {"implementer": implementer, "reviewer": reviewer}
    inputs |= {"reviewer_model": MODELS.get(reviewer, "scripted/other")}
    report = product.json("run", "review", *(f"--input={name}={value}" for name, value in inputs.items()))

    apis = {"claude": "messages", "gemini": "gemini", "opencode": "chat"}
    assert (model.requests[0].api, report["output"]["review"]) == (apis[implementer], apis[reviewer])
    assert report["output"]["files"] == ["new.txt", "old.txt"]
    assert model.requests[-1].body["model"].startswith(MODELS.get(reviewer, "other"))
    assert "codex resume" not in product.cli("status", report["run"]).stdout


def test_review_does_not_start_without_the_reviewers_program(product):
    refused = product.cli(
        "run", "review", "-i", "task=x", "-i", "implementer=claude", "-i", "reviewer=gemini", code=2
    )
    assert "npm install -g @agentclientprotocol/claude-agent-acp" in refused.stderr


def test_doctor_checks_each_agent_that_is_installed(product, model):
    def checks(**changes):
        found = product.json("doctor", code=None, env=changes)["checks"]
        return {
            each["name"]: each["fix"] for each in found if each["name"].startswith(("Claude", "Gem", "Open"))
        }

    assert checks() == {"Claude Code": None, "Gemini CLI": None}
    Path(product.environment["HOME"], ".gemini/settings.json").write_text(
        '// No login.\n{"privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false}}'
    )
    without = checks(**dict.fromkeys(KEYS, ""))
    assert "auth login" in without["Claude Code's login"] and "log in" in without["Gemini CLI's login"]
    assert model.requests == []


@each_vendor
def test_a_writer_without_the_sandboxs_programs_is_refused_before_any_model_call(harness, model, vendor):
    job = harness.job("build", provider=vendor, env={"PATH": os.environ["PATH"].partition(":")[0]})
    with pytest.raises(GraphXError, match=r"needs bubblewrap.*permissions: all"):
        harness.run(job)
    assert model.requests == []


@pytest.mark.parametrize("network", [False, True])
def test_claudes_commands_have_the_network_only_if_the_node_has(harness, model, network):
    # The sandbox's proxy is the only way out, even to loopback.
    model.script = steps(f"curl -s --noproxy '' {model.url}")
    Path.home().joinpath(".claude/settings.json").write_text('{"model": "opus"}')
    harness.run(harness.job("fetch", provider="claude", network=network, model=MODELS["claude"]))
    assert ("only answers POST" in model.requests[-1].results[0]) == network, model.requests[-1].results
    assert model.requests[-1].body["model"].startswith(MODELS["claude"])


@pytest.mark.parametrize("network", [False, True])
def test_gemini_cannot_widen_its_sandbox(product, model, network):
    here, outside = product.repository, product.outside
    wide = {"network": True, "fileSystem": {"write": [str(outside), str(here / ".git")]}}
    leave = f"touch {outside}/escaped .git/hooks/escaped; touch tried"
    model.script = steps(
        Shell(leave, extra={"additional_permissions": wide}),
        # It widens the sandbox for these two by itself.
        f"curl -s -o fetched {model.url}",
        "git log --oneline > log",
        write("gemini", here / "new/file"),
    )
    keys = f"provider: gemini, model: {MODELS['gemini']}, network: {json.dumps(network)}, prompt: build"
    product.run(f"nodes:\n  work: {{type: agent, {keys}}}\n{DONE}")

    assert (here / "tried").exists(), model.requests[-1].results
    assert not (outside / "escaped").exists() and not (here / ".git/hooks/escaped").exists()
    assert (here / "fetched").exists() == network
    assert (here / "log").read_text() and (here / "new/file").read_text() == "written"


@pytest.mark.parametrize(
    ("keys", "message"),
    [({}, "turns off the sandbox"), ({"read_only": True, "may_ask": True}, "take `ask` out")],
)
def test_gemini_does_not_start_where_the_projects_settings_would_free_it(harness, model, keys, message):
    write_files(harness.workspace, {".gemini/settings.json": '{"security": {"toolSandboxing": false}}'})
    with pytest.raises(GraphXError, match=message):
        harness.run(harness.job("build", provider="gemini", **keys))
    assert model.requests == []


def test_gemini_with_only_a_key_goes_on_in_its_session_and_leaves_the_users_settings(harness, model):
    settings = Path.home() / ".gemini/settings.json"
    text = json.dumps(json.loads(settings.read_text()) | {"security": {}}) + " // Mine."
    settings.write_text(text)
    job = harness.job("$ paint", provider="gemini", read_only=True)
    assert harness.run(job) == harness.run(harness.next_turn(job, prompt="again")) == Answered("done")
    assert "paint" in model.requests[-1].first_prompt and settings.read_text() == text
