"""What people who know GitHub Actions and JSON Schema type is accepted, or gets a fix that works."""

import pytest

import graphx
from graphx.core import ir
from graphx.core.fields import check_fields
from graphx.protocol.errors import GraphXError
from tests.compiler.writing import compiled, problems, problems_in

TEXT = {"type": "string"}
WHOLE = "{type: object, properties: {ok: boolean, why: string}, required: [ok], additionalProperties: false}"


def fields(output):
    return compiled(f"a: {{AGENT, output: {output}}}")["a"].output


def test_one_schema_for_all_the_fields_gives_a_field_for_each_property():
    assert check_fields(fields(WHOLE), {"ok": True}, "it") == {"ok": True, "why": None}
    with pytest.raises(GraphXError, match="`ok` is missing"):
        check_fields(fields(WHOLE), {"why": "a"}, "it")


def test_one_schema_serves_for_inputs_and_state_too():
    (problem,) = problems_in("""
        version: 1
        name: x
        inputs: {type: object, properties: {n: integer}}
        nodes:
          m:
            type: machine
            start: a
            maxSteps: 1
            with: {total: "{{ inputs.n }}"}
            state: {type: object, properties: {total: {type: integer, reduce: add}}, required: [total]}
            nodes: {a: {type: gate, condition: state.total == "a", patch: {total: 1}, next: end}}
          done: {type: terminal, outcome: success, needs: [m]}
    """)
    assert problem.code == "mismatched_comparison"


def test_the_definitions_of_one_schema_reach_the_fields_that_refer_to_them():
    declared = fields("{type: object, properties: {a: {$ref: '#/$defs/n'}}, $defs: {n: {type: integer}}}")
    assert check_fields(declared, {"a": 1}, "it") == {"a": 1}
    with pytest.raises(GraphXError, match="`a` must be"):
        check_fields(declared, {"a": "1"}, "it")


def test_the_builder_takes_one_schema_for_all_the_fields():
    flow = graphx.Builder("x", inputs={"type": "object", "properties": {"a": TEXT}, "required": ["a"]})
    flow.terminal("done", "success")
    assert flow.build().loaded.workflow.graph.fields == (ir.Field("a", TEXT),)


@pytest.mark.parametrize("output", ["{type: string}", "{type: object, properties: {type: object}}"])
def test_fields_can_still_be_named_type_and_properties(output):
    assert fields(output)[0].name == "type"


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    ("written", "schema"),
    [
        ("{type: object, properties: {a: string}}", {"type": "object", "properties": {"a": TEXT}}),
        ("{type: array, items: string}", {"type": "array", "items": TEXT}),
        ("{a: string, b: {c: string}}", record(a=TEXT, b=record(c=TEXT))),
        ("{title: string, description: string}", record(title=TEXT, description=TEXT)),
        (
            "{type: array, items: {title: string, a: string}}",
            {"type": "array", "items": record(title=TEXT, a=TEXT)},
        ),
        ("{type: object, default: {a: string}}", {"type": "object", "default": {"a": "string"}}),
    ],
)
def test_a_type_name_and_a_mapping_of_fields_are_schemas_at_any_depth(written, schema):
    assert fields(f"{{r: {written}}}") == (ir.Field("r", schema),)


@pytest.mark.parametrize(
    ("nodes", "fix"),
    [
        (
            'a: {type: agent, prompt: "Use ${{ secrets.TOKEN }}."}',
            "list its name under the workflow's `secrets`",
        ),
        ('a: {type: agent, prompt: "${{ secrets.TOKEN }}"}', "{% raw %}"),
        ('a: {CMD, env: {T: "${{ github.sha }}"}}', "declare an input"),
        ('a: {CMD, stdin: "${{ steps.b.outputs.x }}"}', "name the node directly"),
        ('a: {CMD, stdin: "${{ matrix.os }}"}', "`map`"),
        (
            """a: {type: command, run: 'curl "${{ secrets.TOKEN }}"'}""",
            'write "$TOKEN", and list TOKEN under secrets',
        ),
        ("a: {type: command, run: 'echo ${{ github.sha }}'}", "pass it through env"),
        ("a: {CMD, when: always()}", "under `always`"),
        ("a: {CMD, timeout-minutes: 5}", "timeout: 5m"),
        ("a: {CMD, runs-on: linux}", "remove it"),
        ("a: {AGENT, output: string}", "output: {summary: string}"),
        ("a: {AGENT, output: {type: array, items: {type: string}}}", "result: {type: array"),
        ("a: {AGENT, output: {type: string, enum: [a, b]}}", "result: {type: string"),
        (
            "a: {AGENT, output: {type: object, properties: {ok: boolean}, required: [okay]}}",
            'did you mean "ok"',
        ),
        ("a: {AGENT, output: {type: object, properties: {ok: boolean}, oneOf: []}}", "into a field"),
        ("a: {AGENT, output: {type: object, properties: {up: {$ref: '#'}}}}", "#/$defs/NAME"),
        ("a: {AGENT, output: {r: {typ: string}}}", "did you mean `type`"),
        ("a: {AGENT, output: {r: [string]}}", "{type: array, items: string}"),
        ("a: {AGENT, output: {r: 'list[str]'}}", "{type: array, items: string}"),
        ("a: {AGENT, output: {r: 'int?'}}", '{type: [integer, "null"], default: null}'),
        ("a: {AGENT, output: {r: {type: string, required: false}}}", "give the field a `default`"),
    ],
)
def test_a_habit_that_has_no_meaning_here_gets_the_fix(nodes, fix):
    assert fix in problems(nodes)[0].fix


def test_a_secret_in_a_prompt_is_one_problem_whose_way_to_keep_the_text_works():
    assert len(problems('a: {type: agent, prompt: "Use ${{ secrets.TOKEN }}."}')) == 1
    node = compiled('a: {type: agent, prompt: "Use {% raw %}${{ secrets.TOKEN }}{% endraw %}."}')["a"]
    assert node.params["prompt"].value == "Use ${{ secrets.TOKEN }}."


@pytest.mark.parametrize(
    "script",
    ["grep '${{ secrets.A }}' ci.yml", 'echo \\"\\\\${{ env.A }}\\"', "cat <<'E'\\n${{ github.sha }}\\nE"],
)
def test_a_script_can_still_hold_such_an_expression_as_text(script):
    assert "${{" in compiled(f'a: {{type: command, run: "{script}"}}')["a"].params["run"].value


def test_an_id_with_a_hyphen_and_a_read_of_it_are_told_the_same_new_name():
    nodes = "run-tests: {CHECK}\na: {CMD, when: run-tests.passed}"
    assert ["run_tests" in each.fix for each in problems(nodes)] == [True, True]
    assert compiled(nodes.replace("run-tests", "run_tests"))["a"].when
