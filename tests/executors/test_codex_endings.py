"""How a turn on the real Codex ends: its answer, its tokens, and which errors are waited out."""

import time

import pytest

from graphx.protocol.execution import Answered, Failed, Limited
from graphx.protocol.values import Usage
from tests.executors.codex_bench import next_turn, open_bench
from tests.support.scripted_model import HttpError, Raw, Say, Shell, steps, usage_limit

pytestmark = pytest.mark.slow

NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
ONE_REQUEST = Usage(100, 20, 10, 110)


@pytest.fixture
def bench(tmp_path):
    with open_bench(tmp_path) as bench:
        yield bench


def broken_off(code, message="scripted error"):
    return Raw([{"type": "response.failed", "response": {"error": {"code": code, "message": message}}}])


def workspace_wall(kind):
    limit = usage_limit(time.time() + 3600)
    return HttpError(
        429, limit.message, limit.fields, limit.headers | {"x-codex-rate-limit-reached-type": kind}
    )


def test_what_no_wait_mends_fails_and_a_busy_provider_is_waited_for(bench):
    def ending_of(reply):
        bench.model.script = steps(answer=reply)
        return bench.run(bench.job())[0]

    for reply, words in [
        (HttpError(429, fields={"type": "usage_not_included"}), "upgrade to Plus"),
        (workspace_wall("workspace_owner_credits_depleted"), "out of credits"),
        (workspace_wall("workspace_member_credits_depleted"), "out of credits"),
        (workspace_wall("workspace_owner_usage_limit_reached"), "spend cap"),
        (broken_off("rate_limit_exceeded", "Request too large for gpt-5.5 on tokens per min"), "too large"),
    ]:
        ending = ending_of(reply)
        assert isinstance(ending, Failed) and words in ending.failure.message, ending

    free = usage_limit(time.time() + 3600)
    for reply, words in [
        (HttpError(503, fields={"code": "server_is_overloaded"}), "at capacity"),
        (broken_off("server_is_overloaded"), "at capacity"),
        (HttpError(429, free.message, free.fields | {"plan_type": "free"}, free.headers), "Upgrade to Plus"),
    ]:
        ending = ending_of(reply)
        assert isinstance(ending, Limited) and words in ending.message, ending


def test_the_answer_has_its_partial_answers_and_no_commentary_for_this_host_and_the_next(bench):
    aside, look = Say("I will look.", "commentary"), Shell("true")
    for before, last, schema, answer in [
        ((aside,), Say("", "final_answer"), None, ""),
        ((Say("I will look."),), Say("", "final_answer"), None, ""),
        ((Say("One.", "partial_answer"), aside), Say("Two.", "final_answer"), None, "One.\n\nTwo."),
        ((Say("One.", "partial_answer"),), Say("", "final_answer"), None, "One."),
        ((Say("I will look."),), Say("Done."), None, "Done."),
        ((Say('{"n": 1}', "partial_answer"),), Say('{"n": 2}', "final_answer"), NUMBER, '{"n": 2}'),
        ((Say('{"n":', "partial_answer"),), Say("2}", "final_answer"), NUMBER, '{"n":2}'),
    ]:
        bench.model.script = steps((*before, look), answer=last)
        ending, _, job = bench.run(bench.job(output_schema=schema))
        later = bench.recover(job)
        assert (ending, later.collect(), later.stop()) == (Answered(answer), Answered(answer), True)


def test_an_overflow_of_the_context_counts_only_the_tokens_that_were_spent(bench):
    _, _, job = bench.run(bench.job())
    bench.model.script = steps("true", answer=broken_off("context_length_exceeded"))

    ending, usage, job = bench.run(next_turn(job))

    assert "context window" in ending.failure.message and usage == ONE_REQUEST
    bench.model.script = steps()
    before = len(bench.model.requests)
    _, usage, _ = bench.run(next_turn(job))
    assert usage.total_tokens == ONE_REQUEST.total_tokens * (len(bench.model.requests) - before)


def test_a_choice_that_json_must_escape_goes_in_the_prompt_and_not_in_the_strict_schema(bench):
    choices = {"a": {"enum": ['say "hi"', "b"]}, "b": {"const": "two\nlines"}, "c": {"enum": ["é", "it's"]}}
    bench.run(bench.job(output_schema={"type": "object", "properties": choices, "required": list(choices)}))
    bench.run(bench.job(output_schema=NUMBER | {"properties": {"n": {"type": "null"}, '"': {"type": "null"}}}))

    values, names = bench.model.requests
    text = {"type": "string"}
    assert values.schema["properties"] == {"a": text, "b": text, "c": text | choices["c"]}
    assert r'"say \"hi\""' in values.prompt and r'"two\nlines"' in values.prompt
    assert names.schema is None and r'"\""' in names.prompt
