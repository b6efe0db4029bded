"""An error's cause and fix stay apart, whatever semicolons their text holds."""

import pytest

import graphx
from graphx.adapters.files.workflows import load_data
from graphx.core.fields import check_fields
from graphx.core.ir import Field
from graphx.protocol.errors import GraphXError, InvalidWorkflow


def test_refused_call_has_its_cause_and_fix_as_fields():
    with pytest.raises(GraphXError) as raised:
        graphx.resume("a; b")
    error = raised.value
    assert (error.cause, error.fix) == ("there is no run 'a; b'", "`graphx runs` lists them")
    assert error.message == str(error) == error.failure.message == f"{error.cause}; {error.fix}"


def test_error_without_a_fix_has_its_cause_as_its_message():
    with pytest.raises(GraphXError) as raised:
        check_fields([Field("count", {"type": "integer"})], {"count": "a; b"}, "the inputs")
    error = raised.value
    assert error.cause.endswith('"a; b"') and (error.fix, error.message) == ("", error.cause)


def test_problem_that_quotes_a_semicolon_keeps_its_cause_whole(tmp_path):
    workflow = {"name": "w", "inputs": {"who": "a; b"}, "nodes": {"say": {"type": "command", "run": "true"}}}
    with pytest.raises(InvalidWorkflow) as raised:
        load_data(workflow, str(tmp_path))
    [problem] = [each for each in raised.value.problems if each.code == "invalid_schema"]
    assert problem.message.endswith('"a; b" is not a type') and problem.fix.startswith("use one of")
