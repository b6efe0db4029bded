"""`provider: acp` against a scripted agent: the protocol, faults and recovery."""

import json
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from graphx.adapters.host.acp.exchange import Exchange
from graphx.adapters.host.acp.executor import AcpExecutor
from graphx.adapters.host.logs import FileLogs
from graphx.adapters.host.processes.stopping import system
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Answered, Failed, Lost, Stopped
from graphx.protocol.masks import Mask
from graphx.protocol.values import Usage
from tests.executors import acp_agent
from tests.executors.acp_agent import SESSION, ask, end, say
from tests.executors.acp_harness import TITLE, Harness, log_of, processes_of
from tests.executors.jobs import ESCAPES, is_alive, pid_in
from tests.support.waiting import wait_for

UNTIL_RELEASED = {"shell": "touch started; until [ -e released ]; do sleep 0.02; done"}


@pytest.fixture
def acp(tmp_path):
    harness = Harness(tmp_path)
    yield harness
    harness.close()


def scripted(acp, *turn, plan=None, prompt="Do it", **keys):
    plan = {"session/prompt": turn, **(plan or {})}
    command = (sys.executable, "-S", acp_agent.__file__, str(acp.folder / "journal"), json.dumps(plan))
    return acp.job(prompt, command=command, **keys)


def received(acp, method=None):
    messages = map(json.loads, (acp.folder / "journal").read_text().splitlines())
    return [message for message in messages if message.get("method") == method]


def start_host(job):
    """A host that has bound the job, and starts it when it reads a line."""
    command = [sys.executable, "-m", "tests.executors.acp_harness", msgspec.json.encode(job)]
    pipe = subprocess.PIPE
    host = subprocess.Popen(command, cwd=Path(__file__).parents[2], stdin=pipe, stdout=pipe, bufsize=0)
    return host, msgspec.structs.replace(job, handle=host.stdout.readline().decode().strip())


def test_turn_sets_options_asks_for_the_schema_and_answers_with_the_last_message(acp):
    models = [{"group": "g", "name": "G", "options": [{"value": "big", "name": "Big"}]}]
    options = [
        {
            "id": "llm",
            "name": "M",
            "category": "model",
            "type": "select",
            "currentValue": "big",
            "options": models,
        },
        {"id": "fast", "name": "F", "type": "boolean", "currentValue": False},
    ]
    modes = {"currentModeId": "ask", "availableModes": [{"id": "code", "name": "Code"}]}
    capabilities = {"sessionCapabilities": {"title": {}}}
    plan = {
        "initialize": [{"result": {"protocolVersion": 1, "agentCapabilities": capabilities}}],
        "session/new": [{"result": {"sessionId": SESSION, "configOptions": options, "modes": modes}}],
        "session/set_title": [{"result": {"title": TITLE}}],
        "session/set_config_option": [{"result": {"configOptions": options}}],
    }
    total = {"totalTokens": 12, "inputTokens": 10, "outputTokens": 2, "cachedReadTokens": 4}
    job = scripted(
        acp,
        say("Let me \x1b[31mlook."),
        ask("inside", "edit", str(acp.workspace / "a.txt")),
        ask("outside", "edit", str(acp.folder / "a.txt")),
        {"shell": 'echo "$PWD $GRAPHX_ATTEMPT $GREETING" > seen; sleep 600 &'},
        say('{"ok": '),
        say("Hm.", kind="agent_thought_chunk"),
        say("true}"),
        {"update": {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cumulativeUsage": total}},
        end(),
        plan=plan,
        prompt="/tmp is full",
        output_schema={"type": "object"},
        files=("README.md",),
        env={"GREETING": "hello", "GRAPHX_ATTEMPT": "forged"},
        model="big",
        options={"mode": "code", "fast": True},
    )
    execution = acp.open(job)

    assert execution.bind() == SESSION
    assert received(acp, "session/prompt") == []
    execution.start()

    assert acp.finish(job, execution) == Answered('{"ok": true}')
    assert acp.usage == Usage(10, 4, 2, 12)
    assert (acp.workspace / "seen").read_text() == f"{acp.workspace} {job.attempt} hello\n"
    assert received(acp, "session/set_title")[0]["params"]["title"] == TITLE
    assert received(acp, "session/set_mode")[0]["params"]["modeId"] == "code"
    settings = [message["params"] for message in received(acp, "session/set_config_option")]
    assert [(one["configId"], one["value"]) for one in settings] == [("llm", "big"), ("fast", True)]
    text, link = received(acp, "session/prompt")[0]["params"]["prompt"]
    assert text["text"].startswith("Your task:\n\n/tmp is full") and text["text"].endswith('{"type": "object"}')
    assert link == {"type": "resource_link", "name": "README.md", "uri": (acp.workspace / "README.md").as_uri()}
    answers = {message["id"]: message["result"]["outcome"]["optionId"] for message in received(acp)}
    assert answers == {"inside": "allow_once", "outside": "reject_once"}
    assert acp.activity[:3] == ["Let me [31mlook.", "allowed: edit inside", "refused: edit outside"]
    assert "[thinking] Hm.\n[agent] true}\n[end] answered\n" in log_of(job)


def test_agent_that_cannot_fork_gets_the_earlier_conversation_in_a_new_session(acp):
    replay = [say("Plan it", kind="user_message_chunk"), say("The plan"), {"result": {}}]
    job = scripted(acp, say("done"), end(), plan={"session/load": replay}, fork_of="earlier")

    assert acp.run(job) == Answered("done")
    assert acp.handle == SESSION
    [prompt] = [message["params"] for message in received(acp, "session/prompt")]
    assert prompt["sessionId"] == SESSION
    assert prompt["prompt"][0]["text"].endswith("[user] Plan it\n[agent] The plan\n</earlier>\n\nDo it")


def test_agent_that_keeps_giving_up_after_a_refusal_fails_with_the_fix(acp):
    ending = acp.run(scripted(acp, say("I will push."), ask("push", "execute"), end()))

    assert ending.failure.code == "provider" and "permissions: all" in ending.failure.message
    assert len(received(acp, "session/prompt")) == 4


def test_agent_that_crashes_while_its_child_holds_the_pipes_fails_with_its_last_words(acp):
    # The child also drops the attempt's mark.
    last_act = {"shell": "echo out of luck >&2; env -i sleep 600 & echo $! > child"}

    ending = acp.run(scripted(acp, last_act, {"exit": 3}))

    assert isinstance(ending, Failed) and ending.failure.code == "provider"
    assert ending.failure.message.endswith("exited with code 3, saying: out of luck")
    assert system.describe(int((acp.workspace / "child").read_text())) is None


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (("no-such-agent",), "cannot start the agent `no-such-agent`"),
        (("sh", "-c", "echo bad flag >&2; exit 2"), "exited with code 2, saying: bad flag"),
    ],
)
def test_agent_that_does_not_come_up_is_an_error_from_bind(acp, command, message):
    job = acp.job("Do it", command=command)

    with pytest.raises(GraphXError, match=message) as raised:
        acp.open(job).bind()
    assert raised.value.code == "cannot_start"


def test_agent_that_cannot_reopen_a_session_is_refused_a_node_that_may_ask(acp):
    plan = {"initialize": [{"result": {"protocolVersion": 1, "agentCapabilities": {}}}]}
    job = scripted(acp, end(), plan=plan, may_ask=True)

    with pytest.raises(GraphXError, match=r"cannot reopen a session.*take `ask` out"):
        acp.open(job).bind()
    assert received(acp, "initialize") and not received(acp, "session/new")


def test_agent_that_never_answers_the_handshake_is_ended(acp, monkeypatch):
    monkeypatch.setattr(limits, "ACP_START_SECONDS", 0.3)
    job = acp.job("Do it", command=("sleep", "600"))

    with pytest.raises(GraphXError, match=r"opened no session within 0\.3 seconds"):
        acp.open(job).bind()
    assert processes_of(job) == []


def test_stop_before_start_launches_nothing(acp):
    job = scripted(acp, end())
    execution = acp.open(job)

    assert execution.stop()
    assert execution.bind() is None
    execution.start()
    assert execution.collect() == Stopped()
    assert not Path(job.log).exists()


def test_stop_by_a_later_host_cancels_the_turn_and_leaves_no_process(acp):
    leftover = {"shell": "(trap '' HUP; sleep 600 &); touch started"}
    job = scripted(acp, leftover, {"await": "session/cancel"}, end("cancelled"))
    execution = acp.start(job)
    wait_for((acp.workspace / "started").exists)

    assert acp.open(job).stop()

    assert processes_of(job) == []
    assert len(received(acp, "session/cancel")) == 1
    assert execution.collect() == Stopped()


def test_turn_outlives_its_killed_host_and_is_collected_by_later_ones(acp):
    usage = {"inputTokens": 5, "outputTokens": 1, "totalTokens": 6}
    host, job = start_host(scripted(acp, UNTIL_RELEASED, say("done"), end(usage=usage)))
    with host:
        host.stdin.write(b"\n")
        wait_for((acp.workspace / "started").exists)
        host.kill()

    second = acp.open(job)
    assert second.probe() == "running"
    (acp.workspace / "released").touch()
    assert acp.finish(job, second) == Answered("done")

    third = acp.open(job)
    assert third.probe() == "ended"
    assert acp.finish(job, third) == Answered("done")
    assert acp.usage.total_tokens == 6
    assert len(received(acp, "session/prompt")) == 1


def test_only_a_stop_in_the_inbox_ends_a_turn_that_is_woken(acp):
    job = scripted(acp, UNTIL_RELEASED, say("done"), end())
    execution, exchange = acp.start(job), Exchange(job)
    wait_for((acp.workspace / "started").exists)
    exchange.folder.post("of-a-later-release 1")
    assert exchange.reach(wake=True)
    (acp.workspace / "released").touch()
    assert acp.finish(job, execution) == Answered("done")


def test_turn_that_recovery_claimed_never_starts_even_if_it_was_told_to(acp):
    job = scripted(acp, say("done"), end())
    late = acp.open(job)
    acp.handle = late.bind()

    assert [acp.open(job).probe() for _ in range(2)] == ["never_started"] * 2
    late.start()
    wait_for(lambda: not Exchange(job).reach(), "the turn to stand down")
    assert received(acp, "session/prompt") == []

    assert late.stop()
    assert acp.run(acp.next_turn(job)) == Answered("done")
    assert received(acp, "session/load")[0]["params"]["sessionId"] == SESSION


def test_killed_turn_is_lost_only_once_nothing_of_it_works(acp):
    job = scripted(acp, UNTIL_RELEASED, end())
    acp.start(job)
    wait_for((acp.workspace / "started").exists)
    [driver] = [one for one in processes_of(job) if "graphx.adapters.host.acp.turn" in one.info["cmdline"]]
    driver.kill()
    recovered = acp.open(job)
    wait_for(lambda: recovered.probe() == "ended")
    assert processes_of(job) != []

    assert isinstance(recovered.collect(), Lost)
    assert processes_of(job) == []


@pytest.mark.parametrize("escape", ESCAPES)
def test_an_orphan_does_not_survive_a_killed_turn(acp, escape):
    job = scripted(acp, {"shell": f"({ESCAPES[escape]} &)"}, UNTIL_RELEASED, end())
    execution = acp.start(job)
    wait_for((acp.workspace / "started").exists)
    orphan = pid_in(acp.workspace / "pid")
    [driver] = [one for one in processes_of(job) if "graphx.adapters.host.acp.turn" in one.info["cmdline"]]
    driver.kill()

    assert isinstance(acp.finish(job, execution), Lost)
    assert not is_alive(orphan)


def test_a_secret_in_an_answer_is_masked_in_every_file_that_the_turn_left(acp):
    job = scripted(acp, say("it is hunter2"), end())
    acp.run(job)

    FileLogs().scrub(job.files, Mask.of({"TOKEN": "hunter2"}))

    found = [*acp.folder.glob(f"{job.attempt}.*"), *acp.folder.glob(f"{job.attempt}.*/*")]
    left = [path for path in found if path.is_file()]
    assert [path.suffix for path in left if b"hunter2" in path.read_bytes()] == []
    assert acp.finish(job, acp.open(job)) == Answered("it is ***")


def test_check_refuses_a_missing_opencode_with_the_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    AcpExecutor("acp").check()
    with pytest.raises(GraphXError, match="npm install -g opencode-ai"):
        AcpExecutor("opencode").check()
