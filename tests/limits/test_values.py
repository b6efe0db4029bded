"""A value that JSON or the store cannot hold fails its node or is refused, and the run stays readable."""

import json

import pytest

from graphx.core.fields import read_answer
from graphx.core.ir import Field
from graphx.protocol.errors import GraphXError

UNFIT = {
    "surrogate": '"\\ud800"',
    "integer": "9" * 400,
    "long integer": "9" * 5000,
    "nan": "NaN",
    "infinity": "1e999",
    "deep": "[" * 65 + "]" * 65,
    "very deep": "[" * 50_000 + "]" * 50_000,
}
FIT = {"nul": '"a\\u0000b"', "wide integer": str(2**70), "nested": "[" * 60 + "]" * 60}


@pytest.mark.parametrize("name", UNFIT)
def test_an_agents_unfit_answer_is_invalid_output(name):
    with pytest.raises(GraphXError) as raised:
        read_answer([Field("v", {})], f'{{"v": {UNFIT[name]}}}')
    assert raised.value.code == "invalid_output"
    assert len(raised.value.message.encode()) < 1000


def test_a_commands_stdout_is_kept_whole_or_fails_its_node(product, capped):
    for name, text in (UNFIT | FIT).items():
        (product.outside / name).write_text(f'{{"v": {text}}}')
    workflow = product.workflow(f"""
        nodes:
          each:
            type: map
            over: {json.dumps([*UNFIT, *FIT])}
            onFailure: continue
            nodes:
              say: {{type: command, run: [cat, "{product.outside}/{{{{ item }}}}"], output: {{v: {{}}}}}}
          in_argv: {{type: command, run: [echo, "{{{{ each.items[7].say.v | d('') }}}}"], onFailure: continue}}
          done: {{type: terminal, outcome: success, always: [each, in_argv]}}
    """)
    run = capped("run", workflow, code=0)["run"]
    nodes = capped("status", run, code=0)["nodes"]
    said = [nodes[f"each[{index}]/say"] for index in range(len(UNFIT | FIT))]
    assert {node["error"]["code"] for node in said[: len(UNFIT)]} == {"invalid_output"}
    assert [node["value"]["v"] for node in said[len(UNFIT) :]] == [*map(json.loads, FIT.values())]
    assert nodes["in_argv"]["error"]["code"] == "cannot_start"


@pytest.mark.parametrize("name", ["surrogate", "integer", "nan", "very deep"])
def test_an_unfit_value_from_a_person_is_refused_and_the_run_still_waits(local, capped, name):
    run = local.run("""
        nodes:
          ask: {type: approval, output: {v: array}}
          done: {type: terminal, outcome: success, needs: [ask]}
    """)["run"]
    assert capped("approve", run, "ask", "-i", f"v=[{UNFIT[name]}]", code=2)["error"]["code"] == "invalid_input"
    assert local.follow(run)["status"] == "waiting"


def test_an_unfit_output_cannot_resolve_a_node(local, capped):
    run = local.run("""
        nodes:
          lost: {type: command, run: kill -KILL $$, output: {v: {}}}
          done: {type: terminal, outcome: success, needs: [lost]}
    """)["run"]
    for name in ("surrogate", "integer", "very deep"):
        refusal = capped("resolve", run, "lost", "accept", "--output", f'{{"v": {UNFIT[name]}}}', code=2)
        assert refusal["error"]["code"] == "invalid_input"
    assert local.follow(run)["status"] == "ambiguous"
