"""Past a limit there is a clear refusal, and what users bring is well within them."""

import json

import pytest

from graphx.protocol import limits
from graphx.protocol.limits import MB

DONE = "done: {type: terminal, outcome: success, needs: [x]}"
LIST = "inputs: {list: array}\n"
GATE = "{type: gate, condition: true}"


def flow(node, top=""):
    return f"{top}nodes:\n  x: {node}\n  {DONE}\n"


def values(product, **inputs):
    path = product.outside / "inputs.json"
    path.write_text(json.dumps(inputs))
    return "--inputs", path


def nested_blocks(depth):
    node = GATE
    for level in range(depth):
        node = f"{{type: loop, max: 1, nodes: {{n{level}: {node}}}}}"
    return flow(node)


def aliases():
    levels = "".join(f"  - &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    return flow(GATE, f"description:\n  - &a0 [x]\n{levels}")


FILES = {
    "size": (lambda: flow(GATE) + "#" * limits.FILE_BYTES, "16 MB"),
    "nesting": (lambda: flow("[" * 200_000), "64"),
    "aliases": (aliases, "aliases"),
    "blocks": (lambda: nested_blocks(limits.BLOCK_DEPTH + 1), "24"),
    "expression": (lambda: flow(f"{{type: gate, condition: {'true or ' * 100_000}true}}"), "5,000 tokens"),
    "brackets": (lambda: flow(f"{{type: gate, condition: {'(' * 2000}true{')' * 2000}}}"), "32 deep"),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_a_file_past_a_limit_is_refused(product, capped, name):
    text, words = FILES[name]
    assert words in capped("run", product.workflow(text()), code=2)["error"]["message"]


@pytest.mark.slow
def test_an_input_past_the_limit_is_refused_before_a_run_is_stored(product, capped):
    inputs = values(product, list=["x" * limits.VALUE_BYTES])
    assert "8 MB" in capped("run", product.workflow(flow(GATE, LIST)), *inputs, code=2)["error"]["message"]
    assert product.sql("SELECT * FROM v_runs") == []


def thrice(body):
    loops = "".join(f"{{% for {name} in inputs.list %}}" for name in "abc")
    return f"{{type: command, run: cat, stdin: '{loops}{body}{'{% endfor %}' * 3}'}}"


def map_over(name, body, over="inputs.list"):
    return f"{{type: map, over: '{over}', nodes: {{{name}: {body}}}}}"


RUNS = {
    "text": (thrice("x" * 10_000), 1000, "expression", "16,777,216 characters"),
    "width": (map_over("a", GATE), limits.MAP_ITEMS + 1, "limit", "100000"),
    "maps": (map_over("a", map_over("b", map_over("c", GATE))), 100, "limit", "500,000 node instances"),
    "rounds": (
        f"{{type: loop, max: 1000000, until: not g.passed, nodes: {{g: {GATE}}}}}",
        0, "limit", "set `max`",
    ),
    "depth": (
        f"{{type: loop, max: 5000, until: not m.passed, "
        f"nodes: {{m: {map_over('g', GATE, '[previous | d(0)]')}}}}}",
        0, "limit", "64 deep",
    ),
    "stdout": (
        "{type: command, run: head -c 9000000 /dev/zero, output: {a: string}}", 0, "invalid_output", "8 MB",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_a_node_past_a_limit_fails(product, capped, name):
    node, width, code, words = RUNS[name]
    error = capped("run", product.workflow(flow(node, LIST)), *values(product, list=[0] * width), code=3)[
        "error"
    ]
    assert (error["code"], words in error["message"]) == (code, True), error


ENDLESS = [
    f"{{type: loop, max: 100, until: not m.passed, nodes: {{m: {map_over('g', GATE)}}}}}",
    "{type: machine, start: g, maxSteps: 1000000000, nodes: {g: {type: gate, condition: true, next: g}}}",
    f"{{type: map, over: inputs.list, as: row, nodes: {{m: {{type: map, over: row, nodes: {{g: {GATE}}}}}}}}}",
]


@pytest.mark.parametrize("node", ENDLESS, ids=["loop", "machine", "maps"])
@pytest.mark.slow
def test_a_block_whose_size_is_not_known_ahead_stops_at_the_limit(local, monkeypatch, node):
    monkeypatch.setattr(limits, "INSTANCES", 200)
    report = local.run(flow(node, LIST), {"list": [[0] * 30] * 30})
    assert report["error"]["code"] == "limit"
    assert 100 < len(report["nodes"]) <= 200
    assert {each["status"] for each in report["nodes"].values()} <= {"succeeded", "failed", "skipped"}


@pytest.mark.slow
def test_ten_thousand_nodes_and_a_megabyte_value_run(product, capped):
    chain = "".join(f"  n{n + 1}: {{type: gate, condition: n{n}.passed}}\n" for n in range(10_000))
    text = f"""inputs: {{text: string}}\nnodes:
  n0: {{type: command, run: cat, stdin: "{{{{ inputs.text }}}}"}}
{chain}  done: {{type: terminal, outcome: success, needs: [n10000], output: {{text: "{{{{ n0.stdout }}}}"}}}}
"""
    report = capped("run", product.workflow(text), *values(product, text="é" * MB), code=0)
    assert (len(report["nodes"]), report["output"]["text"] == "é" * MB) == (10_002, True)
