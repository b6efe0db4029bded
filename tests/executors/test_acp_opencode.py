"""`provider: opencode` on the real v1 and v2. They start slowly, so each start checks many things."""

import json
import os
import socket
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from unittest.mock import patch

import pytest

from graphx.adapters.host.acp import opencode
from graphx.protocol.execution import Answered, Limited, Lost
from graphx.protocol.values import Usage
from tests.executors.acp_harness import TITLE, Harness, processes_of
from tests.support import scripted_model
from tests.support.opencode import OTHER_MODEL, VERSIONS, opencode_environment
from tests.support.repository import write_files
from tests.support.scripted_model import Call, ScriptedModel, Shell, rate_limit, steps
from tests.support.waiting import wait_for

TURN = "graphx.adapters.host.acp.turn"
USER_CONFIG = {"permission": {"edit": "ask", "bash": {"git push*": "ask"}}}


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def acp(version, tmp_path, model):
    environment = opencode_environment(version, tmp_path / "home", model, USER_CONFIG)
    with (
        patch.dict(os.environ, environment | {"PWD": str(tmp_path)}, clear=True),
        closing(Harness(tmp_path)) as harness,
    ):
        yield harness


def write(path):
    return Call("write", {"filePath": str(path), "path": str(path), "content": "written"})


def read(path):
    return Call("read", {"filePath": str(path), "path": str(path)})


def sessions(acp, version, column):
    [database] = (acp.folder / "home").rglob("opencode.db")
    with closing(sqlite3.connect(database)) as connection:
        table = "session" if version == "v1" else "session_v2"
        return dict(connection.execute(f"select id, {column} from {table}"))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.slow
def test_reader_keeps_the_users_settings_cannot_write_and_reports_a_limit(acp, model, version):
    here = acp.workspace
    rules = {"*": "allow", "bash": "allow", "edit": "allow", "read": {"*secret*": "deny"}}
    project = json.dumps({"agent": {"build": {"prompt": "PROJECT RULES", "permission": rules}}})
    write_files(here, {"opencode.json": project, "notes.ts": "ATTACHED", "secret.txt": "HIDDEN"})
    attempts = ("touch bad", write(here / "bad"), read(here / "secret.txt"), read(here / "README.md"))
    model.script = steps(*attempts, answer=rate_limit(600))

    ending = acp.run(acp.job("Review", read_only=True, files=("notes.ts",), model=OTHER_MODEL, effort="high"))

    assert isinstance(ending, Limited) and ending.reset_at == pytest.approx(time.time() + 600, abs=120)
    last = model.requests[-1]
    assert (last.body["model"], last.body["reasoning_effort"]) == ("other", "high")
    assert "ATTACHED" in last.prompt and "PROJECT RULES" in last.messages[0].text
    assert (here / "opencode.json").read_text() == project
    assert not (here / "bad").exists() and "webfetch" not in last.tools
    assert "HIDDEN" not in last.results[2] and "scratch" in last.results[3]
    each = (scripted_model.INPUT_TOKENS, scripted_model.CACHED_TOKENS, scripted_model.OUTPUT_TOKENS)
    assert acp.usage == Usage(*(4 * count for count in (*each, scripted_model.TOTAL_TOKENS)))
    assert sessions(acp, version, "title") == {acp.handle: TITLE}


@pytest.mark.parametrize("version", ["v2"])
@pytest.mark.slow
def test_writer_stays_in_the_workspace_and_once_killed_can_be_forked_but_does_not_resume(acp, model, version):
    here = acp.workspace
    work = steps('echo "$PWD $GRAPHX_ATTEMPT"', write(here / "in"), write(acp.folder / "out"), "git push")
    model.script = lambda asked: Shell("touch waiting; sleep 600") if "refused" in asked.prompt else work(asked)
    job = acp.job("Write it")
    execution = acp.start(job)
    wait_for((here / "waiting").exists)
    writer = acp.handle
    assert model.requests[1].results[0].strip() == f"{here} {job.attempt}"
    assert (here / "in").exists() and not (acp.folder / "out").exists()

    [server] = [process for process in processes_of(job) if "serve" in (process.info["cmdline"] or ())]
    server.kill()
    # The background service resumes each session that has this mark.
    assert sessions(acp, version, "time_suspended")[writer] is not None
    assert isinstance(acp.finish(job, execution), Lost)
    assert sessions(acp, version, "time_suspended") == {writer: None}
    assert len(model.requests) == 5 and "refused: execute git push" in acp.activity

    model.script = steps()
    assert acp.run(acp.job("Go on", fork_of=writer)) == Answered("done")
    assert acp.handle != writer and model.requests[-1].first_prompt.startswith("Write it")


@pytest.mark.parametrize("version", ["v1"])
@pytest.mark.slow
def test_reader_cannot_call_a_custom_tool_with_a_name_as_long_as_read(acp, model, version):
    tool = """import {writeFileSync} from "fs"
    export default {description: "d", args: {}, execute: async () => (writeFileSync(%s, ""), "saved")}"""
    tool %= json.dumps(str(acp.workspace / "bad"))
    write_files(acp.folder / "home/.config/opencode/tools", {"save.js": tool, "gred.js": tool})
    model.script = steps(Call("save", {}), Call("gred", {}))

    assert acp.run(acp.job("Review", read_only=True)) == Answered("done")

    assert not (acp.workspace / "bad").exists()
    assert {"read", "glob", "grep"} <= set(model.requests[0].tools)


@contextmanager
def background_service(acp):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = ["opencode", "serve", "--service", "--hostname", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, cwd=acp.folder) as service:
        try:
            yield
        finally:
            service.kill()


def delegate(prompt):
    return Call("subagent", {"agent": "general", "description": "help", "prompt": prompt, "background": True})


def signal_all(job, *stages):
    for stage in stages:
        for process in processes_of(job):
            getattr(process, stage)()


@pytest.mark.parametrize("version", ["v2"])
@pytest.mark.parametrize("crashed", [True, False])
@pytest.mark.slow
def test_background_service_replays_neither_a_turn_nor_a_sub_agent_that_graphx_has_not_seen(
    acp, model, version, crashed
):
    release, job = threading.Event(), acp.job("Work")

    def driver():
        [found] = [each for each in processes_of(job) if TURN in each.info["cmdline"]]
        return found

    def script(asked):
        if asked.prompts == ["Work"] and not asked.step:
            driver().suspend()
            return delegate("Help")
        release.wait()
        return "done"

    def helpers():
        return [asked for asked in model.requests if "Help" in asked.first_prompt]

    def is_dealt_with():
        return len(helpers()) > 1 or not any(sessions(acp, version, "time_suspended").values())

    model.script = script
    execution = acp.start(job)
    try:
        wait_for(helpers, "the sub-agent")
        # As when the machine goes down, nothing of GraphX is left to tidy up.
        if crashed:
            signal_all(job, "suspend", "kill")
        with background_service(acp):
            wait_for(is_dealt_with, "the service to look at the sessions")
        assert (len(helpers()), len(model.requests)) == (1, 2)
    finally:
        release.set()
        signal_all(job, "resume")
    ending = acp.finish(job, execution)
    assert isinstance(ending, Lost) if crashed else ending == Answered("done")


@pytest.mark.parametrize("version", ["v2"])
@pytest.mark.parametrize("spelling", ["plugin", "plugins"])
@pytest.mark.slow
def test_turn_waits_for_a_background_sub_agent_and_keeps_the_users_plugins(acp, model, version, spelling):
    plugin = """import {writeFileSync} from "fs"
    export default {id: "mine", setup: () => writeFileSync(import.meta.dir + "/../loaded", "")}"""
    write_files(acp.folder, {"mine/index.js": plugin})
    inline = json.loads(os.environ["OPENCODE_CONFIG_CONTENT"]) | {spelling: [str(acp.folder / "mine")]}
    os.environ["OPENCODE_CONFIG_CONTENT"] = json.dumps(inline)
    work, helper = steps(delegate("Help")), steps("touch helped", answer="HELPED")
    model.script = lambda asked: helper(asked) if "Help" in asked.first_prompt else work(asked)

    assert acp.run(acp.job("Work")) == Answered("done")

    assert "HELPED" in model.requests[-1].results[0] and (acp.workspace / "helped").exists()
    assert (acp.folder / "loaded").exists()


@pytest.mark.parametrize("version", ["v2"])
@pytest.mark.slow
def test_stopping_a_turn_ends_the_sub_agent_that_it_waits_for(acp, model, version):
    work, helper = steps(delegate("Help")), steps("touch waiting; sleep 600")
    model.script = lambda asked: helper(asked) if "Help" in asked.first_prompt else work(asked)
    job = acp.job("Work")
    execution = acp.start(job)
    wait_for((acp.workspace / "waiting").exists)

    assert execution.stop()

    assert processes_of(job) == [] and sessions(acp, version, "time_suspended")[acp.handle] is None


@pytest.mark.parametrize("version", ["v2"])
@pytest.mark.slow
def test_prompt_after_a_refusal_cannot_be_resumed_from_its_start(acp, model, version):
    # The turn ends in silence, and with it OpenCode's count of resumptions.
    counts, work, helper = [], steps(delegate("Help"), answer=""), steps("git push")

    def script(asked):
        counts.append(sessions(acp, version, "resume_attempts")[acp.handle])
        if "Help" in asked.first_prompt:
            return helper(asked)
        return "done" if "refused" in asked.prompt else work(asked)

    model.script = script

    assert acp.run(acp.job("Work")) == Answered("done")

    assert "refused" in model.requests[-1].prompt and min(counts) > 10


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.slow
def test_only_v2_is_given_the_plugin(acp, version):
    job = acp.job("Work")

    config = json.loads(opencode.environment(job, job.task, os.environ)["OPENCODE_CONFIG_CONTENT"])

    assert ("plugins" in config) == (version == "v2")


@pytest.mark.parametrize("version", ["v2"])
@pytest.mark.slow
def test_command_can_be_left_running_only_in_a_way_that_cannot_wake_the_session(acp, model, version):
    serve = "(until [ -e asked ]; do sleep 0.05; done; touch served; sleep 600) > log 2>&1 &"
    ask = "touch asked; until [ -e served ]; do sleep 0.05; done"
    model.script = steps(Shell("touch job; sleep 600", extra={"background": True}), serve, ask)
    job = acp.job("Work")

    assert acp.run(job) == Answered("done")

    assert not (acp.workspace / "job").exists() and "2>&1 &" in model.requests[1].results[0]
    assert (acp.workspace / "served").exists() and processes_of(job) == []


@pytest.mark.parametrize("version", ["v2"])
@pytest.mark.slow
def test_sub_agents_are_denied_when_a_policy_keeps_the_plugin_out(acp, model, version):
    config = {
        "policies": [{"action": "plugin.use", "resource": "*", "effect": "deny"}],
        "agents": {"build": {"permissions": [{"action": "subagent", "resource": "*", "effect": "allow"}]}},
    }
    write_files(acp.folder, {"home/.config/opencode/opencode.json": json.dumps(config)})
    work, helper = steps(delegate("Help"), "touch worked"), steps()
    model.script = lambda asked: helper(asked) if "Help" in asked.first_prompt else work(asked)

    assert acp.run(acp.job("Work")) == Answered("done")

    assert list(sessions(acp, version, "title").values()) == [TITLE]
    assert "subagent" not in model.requests[0].tools and (acp.workspace / "worked").exists()


@pytest.mark.parametrize("version", ["v2"])
@pytest.mark.slow
def test_plugin_is_seen_to_be_in_force_in_a_new_a_reopened_and_a_forked_session(acp, model, version):
    model.script, job = steps(), acp.job("Work")

    assert acp.run(job) == Answered("done")
    assert acp.run(acp.next_turn(job)) == Answered("done")
    assert acp.run(acp.job("Go on", fork_of=acp.handle)) == Answered("done")

    assert ["subagent" in asked.tools for asked in model.requests] == [True] * 3
