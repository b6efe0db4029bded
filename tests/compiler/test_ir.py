"""What the engine gets."""

import hashlib
import json
from pathlib import Path

import msgspec
import pytest

from graphx.adapters.files.documents import read_document
from graphx.adapters.files.workflows import load_data, load_text, load_workflow
from graphx.core import ir
from graphx.core.expressions.tree import Const, Get, ListOf, Name
from graphx.protocol.errors import InvalidWorkflow
from graphx.protocol.workflow import SHAPES
from tests.compiler.writing import compiled, text_of, waits

HERE = Path(__file__).parent
SMALLEST = "version: 1\nname: x\nnodes: {done: {type: terminal, outcome: success}}"
BLOCK = "fix: {type: loop, max: 2, nodes: {opt: {CMD, when: inputs.flag}}}\n"


def test_digests_match_their_golden_vectors():
    smallest = load_text(SMALLEST, ".").workflow
    stored = b'{"version":1,"name":"x","graph":{"nodes":[{"id":"done","kind":"terminal","outcome":"success"}]}}'
    assert ir.encode(smallest) == stored
    assert ir.digest(smallest) == "sha256:" + hashlib.sha256(stored).hexdigest()
    every_kind = load_workflow("every_kind.yaml", str(HERE)).workflow
    assert {node.kind for node in ir.walk(every_kind.graph)} == set(SHAPES)
    # What the first release compiled, which had no `unread` and digested the IR with its keys sorted.
    released = msgspec.json.encode(every_kind, order="sorted").replace(b',"unread":true', b"")
    assert ir.digest_of(released) == "sha256:f7e432757c2523da8a64b065def94277a015a7c094a3afcc31d9268074765ffd"


def test_json_and_data_with_keys_in_another_order_give_the_digest_of_yaml():
    def backwards(value, key=None):
        if not isinstance(value, dict):
            return value
        ordered = value.items() if key in ("nodes", "inputs", "output", "state") else reversed(value.items())
        return {name: backwards(item, name) for name, item in ordered}

    data = backwards(read_document(HERE / "every_kind.yaml").data)
    data["agents"]["reader"]["env"]["B"] = "0.10"
    expected = ir.digest(load_workflow("every_kind.yaml", str(HERE)).workflow)
    assert ir.digest(load_text(json.dumps(data, indent="\t"), str(HERE)).workflow) == expected
    assert ir.digest(load_data(data, str(HERE)).workflow) == expected


def test_the_stored_form_reads_back_equal():
    workflow = load_workflow("every_kind.yaml", str(HERE)).workflow
    assert msgspec.json.decode(msgspec.json.encode(workflow), type=ir.Workflow) == workflow


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        (
            "a: {CMD}\nr: {CMD, when: a.passed, stdin: '{{ a.stdout }}{{ a.stdout }}{{ a }}'}",
            ["read a", "read a stdout"],
        ),
        ("a: {CMD}\nr: {CMD, needs: [a, a], stdin: '{{ a.stdout }}'}", ["needs a"]),
        ("a: {CMD}\nr: {CMD, always: [a], stdin: '{{ a.stdout | default(1) }}'}", ["always a"]),
        (BLOCK + "r: {CMD, needs: [fix], stdin: '{{ fix.opt.stdout }}'}", ["needs fix", "read fix.opt stdout"]),
        (BLOCK + "r: {CMD, stdin: '{{ fix.opt.stdout | default(1) }}'}", ["read fix"]),
        (BLOCK + "r: {CMD, when: fix.opt is defined, stdin: '{{ fix.opt.stdout }}'}", ["read fix"]),
        (BLOCK + "r: {CMD, needs: [fix.opt], stdin: '{{ fix.opt.stdout }}'}", ["needs fix.opt"]),
        ("w: {type: worktree, nodes: {a: {CMD}}}\nr: {type: merge, from: w}", ["needs w"]),
        ("a: {CMD}\nr: {CHECK, settles: a}", ["read a"]),
        ("a: {AGENT}\nr: {AGENT, continueFrom: a}", ["read a"]),
        (
            "a: {CMD}\nr: {type: loop, max: 1, until: a.stdout == b.stdout, nodes: {b: {CMD}}}",
            ["read a stdout"],
        ),
        ("a: {CMD}\nr: {CMD, stdin: '{% for a in inputs.words %}{{ a }}{% endfor %}'}", []),
    ],
)
def test_waits_follow_names_and_reads(nodes, expected):
    assert waits(compiled(nodes)["r"]) == expected


def test_waits_for_outer_nodes_are_hoisted_to_the_block_beside_them():
    nodes = compiled(
        """
        a: {CMD}
        b: {CMD}
        c: {CMD}
        outer:
          type: worktree
          nodes:
            middle:
              type: loop
              max: 1
              nodes: {inner: {CMD, needs: [a], after: [b], stdin: "{{ c.stdout }}{{ b.stdout | default(1) }}"}}
        """
    )
    assert waits(nodes["outer"]) == ["needs a", "order b", "read c stdout"]
    assert waits(nodes["middle"]) == []
    assert waits(nodes["inner"]) == ["after b"]


def test_a_machines_nodes_have_routes_and_no_waits():
    nodes = compiled(
        """
        before: {CMD}
        m:
          type: machine
          start: a
          maxSteps: 3
          state: {n: {type: integer, default: 0, reduce: "<registered>:total"}}
          nodes:
            a: {AGENT, next: b, continueFrom: a}
            b:
              type: function
              call: "<registered>:step"
              with: {text: "{{ a.text }}{{ before.stdout }}"}
              next: {router: "<registered>:pick", to: [a, end]}
        """
    )
    assert (waits(nodes["m"]), waits(nodes["a"]), waits(nodes["b"])) == (["read before stdout"], [], [])
    assert (nodes["b"].router, nodes["b"].routes) == ("<registered>:pick", (ir.Route("a"), ir.Route("end")))
    assert nodes["m"].body.fields == (ir.Field("n", {"type": "integer", "default": 0}, "<registered>:total"),)


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ("[sleep, 0.10]", Const(["sleep", "0.10"])),
        ("[chmod, 0755, ~, True, 1e3, 0x1F]", Const(["chmod", "0755", "~", "True", "1e3", "0x1F"])),
        ("true", Const("true")),
        ("[echo, '{{ inputs.words }}']", ListOf((Const("echo"), Get(Name("inputs"), "words")))),
        (
            "\"docker ps --format '{{.Id}} {{json .Labels}}'\"",
            Const("docker ps --format '{{.Id}} {{json .Labels}}'"),
        ),
    ],
)
def test_run_keeps_its_text_as_typed(run, expected):
    assert compiled(f"a: {{type: command, run: {run}}}")["a"].params["run"] == expected


def test_a_go_template_may_use_index_inside_a_map():
    script = "docker inspect -f '{{index .Config.Labels \"item\"}}{{range .items}}{{end}}'"
    nodes = compiled(f"m: {{type: map, over: [1], nodes: {{a: {{type: command, run: {json.dumps(script)}}}}}}}")
    assert nodes["a"].params["run"] == Const(script)


def test_agent_sets_are_merged_under_a_nodes_own_keys():
    sets = """agents:
  default: {model: 4.10, effort: high, env: {A: 1, B: 1}}
  reader: {effort: low, sideEffect: none, env: {B: 2.0, C: }}
"""
    nodes = compiled("a: {AGENT}\nb: {AGENT, agent: reader, model: small, env: {D: no}}\nc: {CMD}", sets)
    assert (nodes["a"].side_effect, nodes["a"].params["model"]) == ("workspaceMutation", Const("4.10"))
    assert nodes["b"].side_effect == "none"
    assert {key: expr.value for key, expr in nodes["b"].params.items()} == {
        "prompt": "p",
        "model": "small",
        "effort": "low",
        "env": {"A": "1", "B": "2.0", "C": "", "D": "no"},
    }
    assert list(nodes["c"].params) == ["run"]


def test_data_has_no_lines_so_its_problems_name_a_key_path():
    with pytest.raises(InvalidWorkflow, match=r"nodes\.a\.outcome: outcome must be success or failure"):
        load_data({"version": 1, "name": "x", "nodes": {"a": {"type": "terminal", "outcome": "ok"}}}, ".")
    with pytest.raises(InvalidWorkflow, match="not JSON data"):
        load_data({"version": 1, "name": object()}, ".")


def test_chains_longer_than_pythons_stack_compile():
    count = 1500
    chain = "\n".join(f"n{n}: {{CMD, needs: [n{n + 1}]}}" for n in range(count))
    steps = ", ".join(f"s{n}: {{CMD, next: s{n + 1}}}" for n in range(count))
    machine = (
        f"n{count}: {{type: machine, start: s0, maxSteps: 1, nodes: {{{steps}, s{count}: {{CMD, next: end}}}}}}"
    )
    workflow = load_text(text_of(f"{chain}\n{machine}\ndone: {{DONE, needs: [n0]}}"), ".").workflow
    assert len(ir.walk(workflow.graph)) == 2 * count + 3
