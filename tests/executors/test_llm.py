"""Only against a scripted server on loopback, through the real SDKs."""

import os
import sys
import threading
import time
from functools import partial

import pytest

from graphx.adapters.host.llm import LlmExecutor
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Limited, Lost, Returned, Stopped
from graphx.protocol.tasks import LlmTask
from graphx.protocol.values import Usage
from tests.executors.jobs import collecting, make_job, opened
from tests.support.scripted_model import Call, HttpError, Raw, ScriptedModel, rate_limit
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

KEY = "made-up-key-123"
HELLO = ({"role": "user", "content": "hello"},)
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOL = {"name": "count", "description": "Counts.", "parameters": SCHEMA}
USAGE = Usage(100, 20, 10, 110)


@pytest.fixture(scope="module")
def shared_server():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def server(shared_server, monkeypatch):
    for name in os.environ.keys() - {"PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_BASE_URL", shared_server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", shared_server.url.removesuffix("/v1"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    shared_server.requests.clear()
    return shared_server


@pytest.fixture
def ask(server, tmp_path):
    executors = []

    def begin(reply, messages=HELLO, model="openai-chat:scripted", models=None, **keys):
        server.script = reply if callable(reply) else lambda request: reply
        executors.append(LlmExecutor(models))
        ask.execution = opened(executors[-1], make_job(tmp_path, LlmTask(model, messages, **keys), "none"))
        ask.execution.start()
        return collecting(ask.execution)

    def ask(*arguments, **keys):
        ending = begin(*arguments, **keys).result()
        assert ask.execution.stop()
        return ending

    ask.begin = begin
    yield ask
    for executor in executors:
        executor.close()


def test_a_plain_answer_has_text_finish_reason_and_usage(ask, server):
    usage = {"inputTokens": 100, "cachedInputTokens": 20, "outputTokens": 10, "totalTokens": 110}
    value = {"text": "hi", "toolCalls": [], "finishReason": "stop", "usage": usage}
    assert ask("hi", system="be brief") == Returned(value)
    assert ask.execution.usage == USAGE
    assert [(m.role, m.text) for m in server.requests[0].messages] == [
        ("system", "be brief"),
        ("user", "hello"),
    ]


def test_a_tool_call_is_reported_and_can_be_answered_in_a_later_node(ask, server):
    value = ask(Call("count", {"n": 2}), tools=(TOOL,)).value
    [call] = value["toolCalls"]
    assert (call["name"], call["arguments"], value["finishReason"]) == ("count", {"n": 2}, "tool_call")
    answer = {"role": "tool", "toolCallId": call["id"], "content": [1, 2]}
    ask("two", (*HELLO, {"role": "assistant", "content": "", "toolCalls": [call]}, answer), tools=(TOOL,))
    assert [request.tools for request in server.requests] == [["count"], ["count"]]
    assert server.requests[1].body["messages"][-1] == {
        "role": "tool",
        "tool_call_id": call["id"],
        "content": "[1,2]",
    }


@pytest.mark.parametrize("reply", [Call("final_result", {"n": 3}), {"n": 3}, '```json\n{"n": 3}\n```'])
def test_structured_output_is_the_value(ask, server, reply):
    assert ask(reply, output_schema=SCHEMA) == Returned({"n": 3})
    assert "'n': {'type': 'integer'}" in str(server.requests[0].body)


@pytest.mark.parametrize("reply", ["three", "[3]", '{"n": NaN}', Call("count", {"n": 3})])
def test_an_answer_that_is_no_object_is_invalid_and_still_costs(ask, reply):
    assert ask(reply, output_schema=SCHEMA, tools=(TOOL,)).failure.code == "invalid_output"
    assert ask.execution.usage == USAGE


@pytest.mark.parametrize(
    "error", [HttpError(500, f"no {KEY}"), HttpError(429, f"no {KEY}", {"code": "insufficient_quota"})]
)
def test_a_provider_error_is_kept_without_the_key_and_is_not_retried(ask, server, error):
    failure = ask(error).failure
    assert failure.code == "provider"
    assert str(error.status) in failure.message
    assert "no ***" in failure.message
    assert len(server.requests) == 1


def chat(reason, text="half", **message):
    choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": text, **message}}
    usage = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}
    whole = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "usage": usage}
    return {"reply": Raw(whole | {"choices": [choice]})}


def responses(status, reason=None, part=None, text="half", more=()):
    content = [part or {"type": "output_text", "text": text, "annotations": []}]
    whole = {
        "id": "1",
        "created_at": 1,
        "model": "m",
        "status": status,
        "incomplete_details": reason and {"reason": reason},
        "output": [{"type": "message", "id": "2", "role": "assistant", "content": content}, *more],
        "usage": {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3},
    }
    return {"model": "openai-responses:scripted", "reply": Raw(whole)}


def anthropic(reason, events=6, text="half"):
    """The first `events` of a stream, which is how pydantic-ai asks a model that may answer at length."""
    usage = {"input_tokens": 1, "output_tokens": 2}
    message = {"id": "1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    stream = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    return {"model": "anthropic:claude-sonnet-5-5", "reply": Raw(stream[:events])}


EARLY = "ended before the model had finished"
UNFINISHED = {
    "Anthropic, cut before any text": (anthropic("end_turn", events=1), EARLY),
    "Anthropic, cut in the text": (anthropic("end_turn", events=3), EARLY),
    "Anthropic, cut after the text": (anthropic("end_turn", events=4), EARLY),
    "Anthropic, no reason": (anthropic(None), EARLY),
    "Anthropic, paused": (anthropic("pause_turn"), "(pause_turn)"),
    "Anthropic, refused": (anthropic("refusal"), "refused"),
    "chat, no reason": (chat(None), EARLY),
    "chat, aborted": (chat("abort"), "(abort)"),
    "chat, filtered": (chat("content_filter"), "(content_filter)"),
    "chat, refused": (chat("stop", None, refusal=f"Not with {KEY}."), "(Not with ***.)"),
    "responses, no status": (responses(None), EARLY),
    "responses, in progress": (responses("in_progress"), "(in_progress)"),
    "responses, incomplete": (responses("incomplete"), "(incomplete)"),
    "responses, cancelled": (responses("cancelled"), "(cancelled)"),
    "responses, filtered": (responses("incomplete", "content_filter"), "(content_filter)"),
    "responses, refused": (responses("completed", part={"type": "refusal", "refusal": "No."}), "(No.)"),
}


@pytest.mark.parametrize("schema", [None, SCHEMA], ids=["text", "output"])
@pytest.mark.parametrize("case", UNFINISHED)
def test_an_answer_that_is_refused_or_breaks_off_fails_with_the_reason_and_still_costs(ask, case, schema):
    keys, said = UNFINISHED[case]
    failure = ask(**keys, output_schema=schema).failure
    assert failure.code == "provider"
    assert said in failure.message
    assert ask.execution.usage.total_tokens == 3


@pytest.mark.parametrize("keys", [anthropic("end_turn"), chat("stop"), chat("eos"), responses("completed")])
def test_a_finished_answer_passes_in_each_providers_words(ask, keys):
    value = ask(**keys).value
    assert (value["text"], value["finishReason"]) == ("half", "stop")


@pytest.mark.parametrize(
    "cut",
    [
        partial(anthropic, "max_tokens"),
        partial(chat, "length"),
        partial(responses, "incomplete", "max_output_tokens"),
    ],
)
def test_the_token_limit_is_reported_for_text_and_fails_an_output_even_if_it_parses(ask, cut):
    assert ask(**cut()).value["finishReason"] == "length"
    failure = ask(**cut(text='{"n": 1}'), output_schema=SCHEMA).failure
    assert (failure.code, "token limit" in failure.message) == ("invalid_output", True)


def test_a_tool_call_that_is_cut_at_the_token_limit_is_not_reported(ask):
    call = {"id": "1", "type": "function", "function": {"name": "count", "arguments": ""}}
    assert "token limit" in ask(**chat("length", tool_calls=[call]), tools=(TOOL,)).failure.message


def test_a_rate_limit_says_when_it_ends(ask, server):
    before = time.time()
    ending = ask(rate_limit(30))
    assert isinstance(ending, Limited)
    assert before + 30 <= ending.reset_at <= time.time() + 30
    assert len(server.requests) == 1


def test_an_injected_model_is_used_and_its_own_key_is_masked(ask, server):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    mine = OpenAIChatModel("injected", provider=OpenAIProvider(base_url=server.url, api_key="another-one"))
    for models in ({"mine": mine}, {"mine": mine}.get):
        ending = ask(
            lambda request: HttpError(401, request.headers["authorization"][7:]), model="mine", models=models
        )
        assert "401" in ending.failure.message
        assert "another-one" not in ending.failure.message
    assert [request.body["model"] for request in server.requests] == ["injected", "injected"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"model": "nonsense"}, "provider:name"),
        ({"messages": ({"role": "tool", "content": "1"},)}, "message 1 answers no tool call"),
        ({"messages": ({"role": "user", "text": "1"},)}, "unknown field `text`"),
    ],
)
def test_a_request_that_cannot_be_made_says_why(ask, server, keys, said):
    failure = ask("unused", **keys).failure
    assert (failure.code, server.requests) == ("cannot_start", [])
    assert said in failure.message


def test_stop_cuts_a_request_short(ask, server):
    release = threading.Event()
    ending = ask.begin(lambda request: release.wait() and "late")
    wait_for(lambda: server.requests)
    assert ask.execution.stop()
    assert ending.result() == Stopped()
    release.set()


def test_a_request_is_lost_with_its_host(tmp_path):
    execution = opened(LlmExecutor(), make_job(tmp_path, LlmTask("any", HELLO), "none"))
    assert execution.probe() == "ended"
    assert isinstance(execution.collect(), Lost)


def test_without_the_extra_the_check_gives_the_install_command(monkeypatch):
    LlmExecutor().check()
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    with pytest.raises(GraphXError, match=r'pip install "\.\[llm\]"'):
        LlmExecutor().check()


def test_a_tool_call_is_the_finish_reason_whatever_the_api_calls_it(ask):
    call = {"id": "1", "type": "function", "function": {"name": "count", "arguments": "{}"}}
    item = {"type": "function_call", "id": "2", "call_id": "3", "name": "count", "arguments": "{}"}
    for keys in (chat("stop", tool_calls=[call]), responses("completed", more=[item]) | {"model": "openai:m"}):
        assert ask(**keys, tools=(TOOL,)).value["finishReason"] == "tool_call"


@pytest.mark.parametrize(
    ("said", "clears"),
    [
        ("Request too large for m on tokens per min (TPM): Limit 30000, Requested 31538.", False),
        ("Quota exceeded for metric: input_token_count, limit: 0, model: m", False),
        ("Rate limit reached for m on tokens per min (TPM): Limit 30000, Used 29000, Requested 1538.", True),
        ("Too many requests, limit: 0.5 per second", True),
    ],
)
def test_only_a_limit_that_can_clear_is_waited_for(ask, said, clears):
    ending = ask(HttpError(429, said, {"code": "rate_limit_exceeded"}))
    assert isinstance(ending, Limited) if clears else said in ending.failure.message
