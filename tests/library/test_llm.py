"""`llm` nodes through whole runs, with injected models. No real provider is called."""

import sys

import anyio
import pytest
from pydantic import BaseModel

import graphx
from tests.support.scripted_model import TOTAL_TOKENS, Call, HttpError, ScriptedModel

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
