"""Turns on the real Codex binary, with a scripted model."""

import base64
import json
import os
import socket
import sys
import threading
import time
from unittest import mock

import msgspec
import pytest

from graphx.adapters.host.codex.servers import diagnose
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Answered, Failed, Limited, Stopped
from graphx.protocol.values import Usage
from tests.executors.codex_bench import FULL_ACCESS, TMP_IS_CLOSED, log_of, mcp_server, next_turn, open_bench
from tests.support.codex import CODE_MODE_MODEL
from tests.support.repository import write_files
from tests.support.scripted_model import Call, HttpError, Say, Shell, rate_limit, steps, usage_limit
from tests.support.waiting import wait_for

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
# An MCP server with one tool, which is named by its first argument.
TOOL_SERVER = f"""#!{sys.executable} -S
import json, sys
tool = {{"name": sys.argv[1], "inputSchema": {{"type": "object"}}, "annotations": {{"readOnlyHint": True}}}}
for line in sys.stdin:
    asked = json.loads(line)
    about = {{"capabilities": {{"tools": {{}}}}, "serverInfo": {{"name": "t", "version": "1"}}}}
    result = {{
        "initialize": {{"protocolVersion": "2025-06-18", **about}},
        "tools/list": {{"tools": [tool]}},
        "tools/call": {{"content": [{{"type": "text", "text": "served " + sys.argv[1]}}]}},
    }}.get(asked.get("method"))
    reply = {{"result": result}} if result else {{"error": {{"code": -32601, "message": "no"}}}}
    if "id" in asked:
        print(json.dumps({{"jsonrpc": "2.0", "id": asked["id"], **reply}}), flush=True)
"""


def cost(requests):
    return Usage(100 * requests, 20 * requests, 10 * requests, 110 * requests)


@pytest.fixture
def bench(tmp_path):
    with open_bench(tmp_path, tables=TMP_IS_CLOSED) as bench:
        yield bench


@pytest.fixture(params=["private", "daemon"])
def either(request, tmp_path):
    with open_bench(tmp_path, request.param, tables=TMP_IS_CLOSED) as bench:
        yield bench


def test_a_turn_is_one_named_thread_that_writes_only_to_the_workspace(either):
    config = either.codex.config.read_bytes()
    # Codex reads stdout and stderr apart, so only what goes to one of them has an order.
    command = 'pwd; echo "$GREETING $GRAPHX_ATTEMPT" > ../out; touch ../../outside 2>&1; echo said'

    def script(request):
        if not request.step:
            return Say("first"), Shell(command)
        # Nor does it order a command's end with the next message.
        wait_for(lambda: "\n[exit " in log_of(job), "the command's end in the log")
        return "last"

    either.model.script = script
    prompt = 'Fix "it": $(rm -rf .) {{ x }}\nsecond line ✓'
    job = either.job(prompt, directory="sub", env={"GREETING": "a 'b' $c"}, effort="high")

    ending, usage, job = either.run(job)

    assert (ending, usage) == (Answered("last", sandboxed=False), cost(2))
    assert (either.workspace / "out").read_text() == f"a 'b' $c {job.attempt}\n"
    assert not (either.workspace.parent / "outside").exists()
    request = either.model.requests[-1]
    assert (request.prompts, request.thread) == ([prompt], job.handle)
    assert request.body["reasoning"]["effort"] == "high"
    assert f"{either.workspace}/sub\n" in request.results[0]
    log = log_of(job)
    assert log.startswith(f"[prompt] {prompt}\n[agent] first\n[command] ")
    assert f"[exit 0] {either.workspace}/sub\n" in log and log.endswith("\nsaid\n[agent] last\n")
    assert [line.split(":")[0] for line in either.activity] == ["first", "command", "last"]
    assert len(either.codex.private_servers()) == (0 if either.codex.daemon else 1)
    assert either.executor.close() is None
    assert either.codex.private_servers() == []
    assert [(one["id"], one["name"]) for one in either.codex.client().threads()] == [
        (job.handle, job.task.title)
    ]
    assert either.codex.config.read_bytes() == config


def test_later_turns_and_forks_keep_the_conversation_and_count_their_own_tokens(either):
    either.model.script = lambda request: steps(f'echo "$GRAPHX_ATTEMPT" > {request.prompt}')(request)
    _, _, first = either.run(either.job("one"))

    repair, repair_usage, second = either.run(next_turn(first, "two", read_only=True))
    either.executor.close()
    _, cold_usage, _ = either.run(next_turn(second, "three", read_only=False))
    _, fork_usage, fork = either.run(either.job("four", fork_of=first.handle))

    assert repair == Answered("done", sandboxed=True)
    assert not (either.workspace / "two").exists()
    assert (either.workspace / "three").read_text().strip() == first.attempt
    assert (either.workspace / "four").read_text().strip() == fork.attempt
    assert [repair_usage, cold_usage, fork_usage] == [cost(2)] * 3
    assert either.model.requests[-1].prompts == ["one", "two", "three", "four"]
    assert either.model.requests[-1].thread == fork.handle != first.handle
    assert log_of(first).count("[agent]") == 3 and log_of(fork).count("[agent]") == 1


def test_turns_run_at_once_on_one_private_server_that_is_no_attempts_process(bench):
    os.environ["GRAPHX_ATTEMPT"] = "an outer attempt"
    everyone = threading.Barrier(5, timeout=60)
    bench.model.script = lambda request: (everyone.wait(), request.prompt)[1]

    endings = [ending for ending, _, _ in bench.pool.map(bench.run, [bench.job(str(n)) for n in range(5)])]

    assert endings == [Answered(str(n)) for n in range(5)]
    assert "GRAPHX_ATTEMPT" not in bench.server().environ()


def test_the_sandbox_opens_only_as_far_as_asked_and_no_approval_is_granted(bench):
    outside = bench.workspace.parent / "outside"
    outside.mkdir()
    reach = f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{bench.model.port}' && echo REACHED$((1+1))"

    def effects(action=None, **keys):
        bench.model.script = steps(action or f"touch {outside}/file; {reach}")
        ending, _, _ = bench.run(bench.job(**keys))
        wrote = (outside / "file").exists()
        (outside / "file").unlink(missing_ok=True)
        return wrote, "REACHED2" in bench.model.requests[-1].results[0], ending.sandboxed

    assert effects() == (False, False, False)
    assert effects(network=True, options={"writableRoots": ["../outside"]}) == (True, True, False)
    assert effects(options=FULL_ACCESS) == (True, True, False)
    assert effects(read_only=True, network=True, options=FULL_ACCESS) == (False, True, True)
    plea = {"sandbox_permissions": "require_escalated", "justification": "please"}
    assert effects(Shell(f"touch {outside}/file", extra=plea)) == (False, False, False)


def test_model_files_schema_and_config_reach_the_model(bench):
    files = {"notes é.md": "remember this", "big.txt": "b" * 300_000, "shot.png": base64.b64decode(PIXEL)}
    write_files(bench.workspace, files)
    fields = {"verdict": {"enum": ["yes", "no"]}, "why": {"type": "string"}}
    schema = {"type": "object", "properties": fields, "required": ["verdict"]}
    patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: new.txt\n+patched\n*** End Patch\nEOF"
    bench.model.script = steps("echo in code mode", patch, answer={"verdict": "yes", "why": None})
    options = {"config": {"developer_instructions": "be brief"}}

    job = bench.job(model=CODE_MODE_MODEL, files=tuple(files), output_schema=schema, options=options)
    ending, _, job = bench.run(job)

    request = bench.model.requests[-1]
    assert json.loads(ending.text) == {"verdict": "yes", "why": None}
    assert request.body["model"] == CODE_MODE_MODEL and request.code_mode
    assert f"[exit 0] in code mode\n[edit] {bench.workspace}/new.txt\n[completed] patched\n" in log_of(job)
    assert (bench.workspace / "new.txt").read_text() == "patched\n"
    assert "remember this" in request.prompt and "big.txt" in request.prompt and "bbb" not in request.prompt
    assert "data:image/png" in json.dumps(request.body)
    assert any("be brief" in message.text for message in request.messages)
    assert request.schema["required"] == ["verdict", "why"] and "JSON Schema" not in request.prompt

    free = {"type": "object", "properties": {"counts": {"type": "object"}}}
    bench.run(next_turn(job, output_schema=free, files=()))
    assert bench.model.requests[-1].schema is None and json.dumps(free) in bench.model.requests[-1].prompt


@pytest.mark.parametrize(
    ("keys", "code", "words"),
    [
        ({"options": {"sandbx": "x"}}, "invalid_option", "sandbx"),
        ({"options": {"sandbox": "open"}}, "invalid_option", "danger-full-access"),
        ({"options": {"config": {"sandbox_mode": "danger-full-access"}}}, "invalid_option", "options.sandbox"),
        ({"files": ("absent.md",)}, "cannot_start", "absent.md"),
        ({"prompt": "x" * 1_048_577}, "cannot_start", "1,048,577"),
    ],
)
def test_a_task_that_cannot_be_sent_is_refused_before_codex_starts(bench, keys, code, words):
    execution = bench.executor.open(bench.job(**keys), print)
    with pytest.raises(GraphXError, match=words) as refusal:
        execution.bind()
    assert refusal.value.code == code
    assert execution.stop() and bench.codex.private_servers() == []


def test_a_task_has_the_users_tools_and_none_of_graphx(tmp_path):
    program = tmp_path / "bin" / "graphx"
    other = tmp_path / "bin" / "other"
    for path in (program, other):
        write_files(tmp_path, {path: TOOL_SERVER})
        path.chmod(0o755)
    tables = "".join(
        mcp_server(name, command, f"{name}_tool", "mcp") + "required = true\n"
        for name, command in {"graphx": other, "renamed": program, "other": other}.items()
    )
    tables += '[plugins."graphx@market"]\nenabled = true\n'
    tables += '[shell_environment_policy]\ninclude_only = ["PATH", "HOME"]\n'
    with open_bench(tmp_path, plugins=True, tables=tables) as bench:
        plugin = {
            ".codex-plugin/plugin.json": json.dumps({"name": "graphx", "mcpServers": "./.mcp.json"}),
            ".mcp.json": json.dumps(
                {"mcpServers": {"plugged": {"command": str(other), "args": ["plugged_tool"], "required": True}}}
            ),
        }
        write_files(bench.codex.codex_home / "plugins/cache/market/graphx/local", plugin)
        names = ("graphx", "renamed", "plugged", "other")
        bench.model.script = steps(*(Call(f"{name}_tool", server=name) for name in names), "env")

        def served():
            results = bench.model.requests[-1].results
            return [name for name in names if any(f"served {name}_tool" in result for result in results)]

        client = bench.codex.client()
        client.ask(client.start_thread(bench.workspace), "as the user")
        assert served() == list(names)

        ending, _, job = bench.run(bench.job(read_only=True))
        assert served() == ["other"]
        assert f"GRAPHX_ATTEMPT={job.attempt}" in bench.model.requests[-1].results[-1]
        assert ending == Answered("done", sandboxed=False), "an MCP server is outside the sandbox"


def test_limits_are_told_from_other_errors_and_the_thread_goes_on(bench):
    reset = int(time.time()) + 3600
    bench.model.script = steps("true", answer=usage_limit(reset))
    limited, usage, job = bench.run(bench.job())
    assert isinstance(limited, Limited) and (limited.reset_at, usage) == (reset, cost(1))

    def answer_with(reply):
        nonlocal job
        bench.model.script = steps(answer=reply)
        ending, usage, job = bench.run(next_turn(job))
        assert usage == cost(isinstance(reply, str))
        return ending

    assert isinstance(answer_with(rate_limit()), Limited)
    quota = HttpError(429, fields={"type": "insufficient_quota", "code": "insufficient_quota"})
    for error, words in [(HttpError(401), "codex login"), (HttpError(500), "Codex"), (quota, "billing")]:
        failure = answer_with(error).failure
        assert failure.code == "provider" and words in failure.message and failure.message in log_of(job)
    assert answer_with("at last") == Answered("at last")


def test_an_unreachable_provider_fails_the_turn(bench):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        config = {"model_providers.scripted.base_url": f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"}
        ending, _, _ = bench.run(bench.job(options={"config": config}))
    assert isinstance(ending, Failed) and ending.failure.code == "provider"


def test_a_logged_out_codex_is_refused_before_any_request(tmp_path):
    with open_bench(tmp_path, needs_login=True) as bench:
        with pytest.raises(GraphXError, match="codex login") as refusal:
            bench.run(bench.job())
        assert refusal.value.code == diagnose().problem.code == "codex_logged_out"
        assert bench.model.requests == bench.model.refused == []


def test_a_missing_broken_or_old_codex_is_named_with_the_fix(bench, tmp_path):
    bench.executor.check()
    healthy = diagnose()
    assert healthy.problem is None and healthy.logged_in and healthy.version.startswith("0.")
    assert not healthy.daemon and bench.codex.private_servers() == []

    bench.codex.config.write_text("model = [")
    with pytest.raises(GraphXError, match=r"config\.toml"):
        bench.run(bench.job())
    assert "config.toml" in diagnose().problem.message
    bench.executor.close()

    os.environ["PATH"] = str(tmp_path)
    with pytest.raises(GraphXError, match="npm install"):
        bench.executor.check()
    assert diagnose().problem.code == "missing_program"

    write_files(tmp_path, {"codex": "#!/bin/sh\necho codex-cli 0.40.0\n"})
    (tmp_path / "codex").chmod(0o755)
    assert diagnose().problem.code == "codex_too_old"
    with pytest.raises(GraphXError, match=r"(?s)did not start: .*0\.40\.0"):
        bench.run(bench.job())


def test_stop_interrupts_the_turn_and_ends_commands_that_left_their_group(either):
    either.held("setsid sleep 300 >/dev/null 2>&1 & exec env -u GRAPHX_ATTEMPT sleep 300")
    execution, job = either.begin(either.job(options=FULL_ACCESS))
    ending = either.pool.submit(execution.collect)
    wait_for(lambda: len(either.sleepers()) == 2 and "[command]" in log_of(job), "both commands")

    assert execution.stop()

    assert ending.result(60) == Stopped()
    wait_for(lambda: either.sleepers() == [], "the end of the commands", timeout=1)
    assert either.marked(job) == [] and execution.stop()


def test_stop_ends_the_terminals_and_sub_agents_that_outlive_a_turn(bench):
    bench.codex.start_daemon()
    spawn = Call("spawn_agent", {"task_name": "child", "message": "work"}, namespace="collaboration")

    def script(request):
        if request.thread != bench.model.requests[0].thread:
            bench.release.wait()
            return "too late"
        if request.step == 2:
            wait_for(lambda: len({one.thread for one in bench.model.requests}) == 2, "the sub-agent")
        return steps(Shell("sleep 300", wait=0.25), spawn)(request)

    bench.model.script = script
    execution, job = bench.begin(bench.job(model=CODE_MODE_MODEL))
    client = bench.codex.client()

    def children():
        return [
            one["status"]["type"] for one in client.call("thread/list", ancestorThreadId=job.handle)["data"]
        ]

    assert execution.collect() == Answered("done")
    assert (len(bench.sleepers()), children()) == (1, ["active"])
    assert execution.stop()
    assert (bench.sleepers(), children()) == ([], ["idle"])


def test_a_turn_that_is_stopped_before_or_as_it_starts_does_no_more(bench):
    early = bench.executor.open(bench.job(), print)
    early.bind()
    assert early.stop()
    early.start()
    assert early.collect() == Stopped() and early.stop() and bench.model.requests == []

    bench.held()
    late, _ = bench.begin(bench.job())
    assert late.stop()
    assert late.collect() == Stopped() and late.stop()


def test_a_thread_that_a_person_has_loaded_gets_no_turn_until_it_has_the_tasks_settings_again(bench):
    bench.codex.environment["TOKEN"] = "hunter2"
    bench.codex.start_daemon()
    bench.model.script = steps(answer=usage_limit(int(time.time()) + 3600))
    _, _, job = bench.run(bench.job(env={"GIVEN": "given"}, withheld=("TOKEN",)))
    # Codex would drop the idle thread after a minute.
    bench.codex.kill_daemon()
    bench.codex.start_daemon()
    person = bench.codex.client()
    person.call("thread/resume", threadId=job.handle)
    bench.model.script = steps('echo "<$GIVEN,$TOKEN,$GRAPHX_ATTEMPT>"')

    impatient = mock.patch("graphx.adapters.host.codex.executor._RELEASE_SECONDS", 0)
    with impatient, pytest.raises(GraphXError, match="close it there"):
        bench.run(next_turn(job))
    assert len(bench.model.requests) == 1

    person.call("thread/unsubscribe", threadId=job.handle)
    assert bench.run(next_turn(job))[0] == Answered("done")
    assert f"<given,,{job.attempt}>" in bench.model.requests[-1].results[0]


def test_a_person_may_interrupt_or_archive_a_thread_in_codex(bench):
    bench.codex.start_daemon()
    bench.held()
    execution, job = bench.begin(bench.job())
    bench.await_requests(1)
    client = bench.codex.client()
    client.call("turn/interrupt", threadId=job.handle, turnId=client.read(job.handle)["turns"][0]["id"])
    assert execution.collect().failure.code == "interrupted" and execution.stop()

    client.call("thread/archive", threadId=job.handle)
    bench.release.set()
    assert bench.run(bench.job(fork_of=job.handle))[0] == Answered("done")
    with pytest.raises(GraphXError, match="01a2d6b5"):
        bench.run(msgspec.structs.replace(bench.job(), handle="01a2d6b5-02ee-7ea3-ad61-8dc203a297f2"))
