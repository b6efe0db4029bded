"""A key whose value is known only when its node starts is held to the same schema as a constant."""

import subprocess
import sys

import pytest

from graphx.core.expressions.evaluate import evaluate
from graphx.core.keys import check_params
from graphx.protocol.errors import GraphXError
from tests.compiler.writing import compiled, problems

LLM = "type: llm, model: m"
BODY = "nodes: {b: {CMD}}"


def start(keys, value):
    """`X` in the keys is a value that the type check knows nothing of."""
    keys = keys.replace("X", '"{{ source.x }}"')
    node = compiled(
        f"source: {{CMD, output: {{x: {{}}}}}}\nw: {{type: worktree, nodes: {{c: {{CMD}}}}}}\na: {{{keys}}}"
    )["a"]
    params = {key: evaluate(expr, lambda _: {"x": value}) for key, expr in node.params.items()}
    check_params(node.kind, params, node)


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        ("CMD, retry: X", {"factor": "double"}, 'retry.factor must be a number, not "double"; write a number'),
        ("CMD, retry: X", 3, "retry must be a mapping, not 3; write retry: {maxAttempts: 3}"),
        ("CMD, retry: X", {"attempts": 2}, 'retry has no key "attempts"; did you mean "maxAttempts"?'),
        ("CMD, retry: {jitter: X}", 5, "retry.jitter must be at most 1"),
        ("CMD, retry: {on: [X]}", ["timeuot"], 'did you mean "timeout"?'),
        ("CMD, retry: {delay: X}", "soon", "retry.delay must be a duration"),
        ("CMD, timeout: X", 0, "timeout must be more than zero"),
        ("CMD, env: X", ["A=1"], "env must be a mapping, not a list"),
        ("CMD, env: X", {"A=B": "1"}, '"A=B" cannot name an environment variable'),
        ("CMD, protect: X", [{"glob": "a"}], "protect[0] must be text, not a mapping"),
        ("CMD, cwd: X", ["a"], "cwd must be text, not a list"),
        ("CHECK, passExitCodes: X", [0, "1"], "passExitCodes[1] must be a whole number"),
        ("AGENT, network: X", "no", 'network must be true or false, not "no"'),
        ("AGENT, options: X", None, "options must be a mapping, not null"),
        ("type: llm, prompt: p, model: X", None, "model must be text, not null"),
        (f"{LLM}, messages: X", ["hello"], "messages[0] must be a mapping"),
        (f"{LLM}, messages: X", [{"content": "a"}], 'messages[0] has no "role"; add role'),
        (
            f"{LLM}, prompt: p, tools: X",
            [{"name": "t", "parameters": 1}],
            "tools[0].parameters must be a mapping",
        ),
        ("type: function, call: 'a:b', with: X", [1], "with must be a mapping"),
        ("type: merge, from: w, onConflict: X", "ours", "onConflict must be one of fail, markers"),
        ("type: merge, from: w, hooks: X", "false", "hooks must be true or false"),
        (f"type: worktree, {BODY}, asBefore: X", [None], "asBefore[0] must be text, not null"),
        (f"type: map, over: [1], {BODY}, sequential: X", "false", "sequential must be true or false"),
    ],
)
def test_a_value_of_the_wrong_shape_is_an_error_that_names_the_field(keys, value, message):
    with pytest.raises(GraphXError) as raised:
        start(keys, value)
    assert raised.value.code == "expression"
    assert message in raised.value.message


@pytest.mark.parametrize(
    ("keys", "good", "bad"),
    [
        ("CMD, retry: X", {"maxAttempts": 2.0, "delay": "1s", "jitter": True}, {"maxAttempts": 2.5}),
        ("CMD, protect: [a, X]", ["b", "c"], [["b"]]),
        ("CMD, env: X", {"A": [1], "B": None}, {"": 1}),
        ("AGENT, model: X", "", {}),
        (f"{LLM}, messages: X", [{"role": "tool", "content": None, "toolCallId": "1"}], []),
    ],
)
def test_a_value_that_the_engine_can_use_is_taken_and_its_neighbour_is_not(keys, good, bad):
    start(keys, good)
    with pytest.raises(GraphXError):
        start(keys, bad)


def test_a_template_that_is_a_constant_is_checked_when_it_is_compiled():
    (problem,) = problems("a: {CMD, retry: {delay: \"{{ 'soon' }}\"}}")
    assert "retry.delay must be a duration" in problem.message


def test_checking_keys_imports_no_heavy_package():
    code = "import sys, graphx.core.keys; sys.exit(bool({'pydantic', 'jsonschema'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
