"""`llm` nodes through whole runs, with injected models. No real provider is called."""

import re
import sys
from pathlib import Path

import anyio
import pytest
from pydantic import BaseModel

import graphx
from tests.support.scripted_model import TOTAL_TOKENS, Call, HttpError, ScriptedModel, rate_limit

KEY = "made-up-key-123456"


class Label(BaseModel):
    label: str


def classifier():
    flow = graphx.Builder("classify", inputs={"text": str})
    flow.approval("ask")
    flow.llm("sort", "fast", system="Be brief", prompt="Label {{ inputs.text }}", output=Label, needs="ask")
    flow.terminal("done", "success", output={"label": "{{ sort.label }}"})
    return flow.build()


@pytest.fixture
def server():
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def models(server):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return {"fast": OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=server.url, api_key=KEY))}


def test_an_injected_model_answers_and_the_run_goes_on_only_with_it(server, models):
    server.script = lambda asked: Call(asked.tools[0], {"label": "bug"}) if asked.tools else {"label": "bug"}
    parked = graphx.run(classifier(), {"text": "a crash"}, models=models)
    assert graphx.approve(parked, "ask").attention[0].kind == "host"
    with pytest.raises(graphx.GraphXError, match="pass models="):
        graphx.resume(parked, classifier())

    report = anyio.run(lambda: graphx.aresume(parked, classifier(), models=models))

    assert report.output == {"label": "bug"} and report.usage.total_tokens == TOTAL_TOKENS
    assert [request.prompt for request in server.requests] == ["Label a crash"]


@pytest.mark.parametrize("as_function", [False, True])
def test_a_run_with_callables_never_sends_its_own_models_names_to_a_provider(
    server, models, monkeypatch, as_function
):
    name = "openai-chat:private"
    flow = graphx.Builder("both")
    flow.approval("ask")
    flow.function("prepare", lambda: None, needs="ask", side_effect="none")
    flow.llm("say", name, prompt="Hello", needs="prepare")
    flow.terminal("done", "success", needs="say")
    workflow, own = flow.build(), {name: models["fast"]}
    given = own.get if as_function else own
    # Where the name would go if it were left to pydantic-ai.
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.script = lambda asked: "Hello"
    parked = graphx.run(workflow, models=given)

    assert graphx.approve(parked, "ask", workflow=workflow).attention[0].kind == "host"
    for lacking in (None, {"other": models["fast"]}):
        with pytest.raises(graphx.GraphXError, match="pass models=") as caught:
            graphx.resume(parked, workflow, models=lacking)
        assert caught.value.code == "missing_model"

    assert graphx.resume(parked, workflow, models=given).outcome == "success"
    assert [request.body["model"] for request in server.requests] == ["scripted"]


def test_a_providers_error_is_kept_without_the_key(product, server, models):
    server.script = lambda asked: HttpError(401, f"Incorrect API key: {KEY}")
    parked = graphx.run(classifier(), {"text": ""}, models=models)
    report = graphx.approve(parked, "ask", workflow=classifier(), models=models)

    assert report.error.code == "provider" and "Incorrect API key" in report.error.message
    assert not any(KEY.encode() in file.read_bytes() for file in product.home.rglob("*") if file.is_file())


def test_without_the_extra_the_run_is_refused_before_it_starts(product, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    with pytest.raises(graphx.GraphXError, match=r"pip install .*\[llm\]") as caught:
        graphx.run(classifier(), {"text": ""})
    assert caught.value.code == "missing_extra" and product.sql("SELECT * FROM v_runs") == []


@pytest.mark.parametrize("field", ["text", "finishReason"])
def test_text_that_was_cut_fails_unless_the_workflow_reads_the_finish_reason(product, field):
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel

    cut = FunctionModel(
        lambda messages, info: ModelResponse([TextPart("The first ha")], finish_reason="length")
    )
    flow = graphx.Builder("summary")
    flow.llm("say", "cut", prompt="Sum up")
    flow.terminal("done", "success", output={"text": "{{ say.text }}", "also": f"{{{{ say.{field} }}}}"})

    report = graphx.run(flow.build(), models={"cut": cut})

    if field == "finishReason":
        assert report.output == {"text": "The first ha", "also": "length"}
    else:
        assert report.error.code == "invalid_output"
        assert "token limit" in report.error.message and "say.finishReason" in report.error.message


def one_request(**keys):
    flow = graphx.Builder("one")
    flow.llm("ask", "fast", prompt="Hello", **keys)
    flow.terminal("done", "success", needs="ask")
    return flow.build()


@pytest.mark.slow
@pytest.mark.parametrize("refusal", [rate_limit(1), HttpError(429, "Rate limit reached")])
def test_a_rate_limit_that_never_clears_ends_with_the_timeout(server, models, refusal):
    server.script = lambda asked: refusal
    error = graphx.run(one_request(timeout=5), models=models).error
    assert error.code == "timeout" and "Rate limit reached" in error.message


@pytest.mark.slow
def test_with_no_timeout_of_its_own_a_node_sits_out_a_short_limit_and_a_daily_one(server, models):
    server.script = lambda asked: rate_limit(1 if len(server.requests) == 1 else 86_400)
    waits = []

    def cancel_at_the_second(event):
        if event.kind == "attempt.limited":
            waits.append(event)
            if len(waits) == 2:
                graphx.cancel(event.run)

    assert graphx.run(one_request(), models=models, on_event=cancel_at_the_second).status == "cancelled"


@pytest.mark.slow
@pytest.mark.parametrize("has_own_pool", [False, True])
def test_the_callers_client_stays_open_for_later_runs_and_for_the_caller(server, monkeypatch, has_own_pool):
    from openai import DefaultAsyncHttpxClient
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    # Connections are kept open, as a real provider's are.
    monkeypatch.setattr("tests.support.scripted_model._Handler.protocol_version", "HTTP/1.1")
    server.script = lambda asked: "hi"
    provider = OpenAIProvider(
        base_url=server.url, api_key=KEY, http_client=DefaultAsyncHttpxClient() if has_own_pool else None
    )
    models = {"fast": OpenAIChatModel("scripted", provider=provider, settings={"extra_headers": {"x-a": "b"}})}
    client = provider.client
    for _ in range(3):
        assert graphx.run(one_request(), models=models).outcome == "success"

    async def main():
        assert (await graphx.arun(one_request(), models=models)).outcome == "success"
        await client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hello"}])
        assert not client.is_closed()
        await client.close()

    anyio.run(main)
    assert [each.headers.get("x-a") for each in server.requests] == ["b", "b", "b", "b", None]


@pytest.mark.slow
def test_the_model_in_the_docs_is_one_that_pydantic_ai_knows_as_current():
    from pydantic_ai.models import known_model_names
    from pydantic_ai.models.openai import DEPRECATED_OPENAI_MODELS

    [name] = re.findall(r"model: (\S+)", (Path(__file__).parents[2] / "docs/functions.md").read_text())
    assert name in known_model_names() and name.partition(":")[2] not in DEPRECATED_OPENAI_MODELS
