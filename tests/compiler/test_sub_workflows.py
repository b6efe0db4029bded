import msgspec
import pytest

from graphx.adapters.files.workflows import load_text
from graphx.core.expressions.tree import Const
from tests.compiler.writing import compiled, problems, text_of

SUB = """
version: 1
name: sub
secrets: [TOKEN]
workspace: {ignore: [out]}
inputs: {size: {type: integer, minimum: 1}, label: {type: string, default: x}}
nodes:
  ask: {type: agent, promptFile: ask.md}
  call: {type: function, call: "../lib/steps.py:go"}
  good: {type: terminal, outcome: success, when: inputs.size > 1, output: {n: 1, only: "{{ ask.text }}"}}
  fine: {type: terminal, outcome: success, output: {n: 2}}
  bad: {type: terminal, outcome: failure, when: inputs.size > 9, output: {why: big}}
"""
USE = "s: {type: workflow, uses: flows/sub.yaml, with: {size: 2}}\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "flows").mkdir()
    (tmp_path / "flows/sub.yaml").write_text(SUB)
    (tmp_path / "flows/ask.md").write_text("Frozen text.")
    return tmp_path


def test_a_sub_workflow_is_inlined_with_its_files_and_no_absolute_path(folder):
    workflow = load_text(text_of(USE), str(folder)).workflow
    ask, call, *_ = workflow.graph.nodes[0].body.nodes
    assert (ask.params["prompt"], call.params["call"]) == (Const("Frozen text."), Const("lib/steps.py:go"))
    assert (workflow.secrets, workflow.ignore) == (("TOKEN",), ("out",))
    assert folder.name.encode() not in msgspec.json.encode(workflow)


def test_an_output_is_optional_unless_every_terminal_that_can_apply_has_it(folder):
    assert compiled(USE + "r: {CMD, stdin: '{{ s.n + 1 }}{{ s.why | default(1) }}'}", directory=folder)
    for field in ("only", "why"):
        (problem,) = problems(USE + f"r: {{CMD, needs: [s], stdin: '{{{{ s.{field} }}}}'}}", directory=folder)
        assert problem.code == "optional_value"


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ("{}", "missing_key"),
        ("{size: 0}", "invalid_value"),
        ("{size: '{{ inputs.word }}'}", "type_mismatch"),
        ("{size: 1, lable: y}", "unknown_field"),
    ],
)
def test_with_is_checked_against_the_inputs(folder, given, code):
    (problem,) = problems(f"s: {{type: workflow, uses: flows/sub.yaml, with: {given}}}", directory=folder)
    assert problem.code == code


def test_a_fault_in_a_prompt_file_is_placed_there_and_reported_once(folder):
    (folder / "flows/ask.md").write_text("One.\n  Two {{ inputs.sise }}")
    (problem,) = problems(USE + USE.replace("s:", "t:", 1), directory=folder)
    assert (problem.file, problem.line, problem.column) == ("flows/ask.md", 2, 17)


def test_missing_files_are_reported_where_they_are_named(folder):
    found = problems(
        "a: {type: agent, promptFile: no.md}\ns: {type: workflow, uses: no.yaml}", directory=folder
    )
    assert [(problem.line, problem.code) for problem in found] == [
        (4, "unreadable_file"),
        (5, "unknown_workflow"),
    ]


def _write_using(folder, name, *others):
    nodes = [f"n{index}: {{type: workflow, uses: {other}.yaml}}" for index, other in enumerate(others)]
    (folder / f"{name}.yaml").write_text(text_of("\n".join(nodes) or "a: {CMD}").partition("inputs:")[0])


def test_recursion_is_refused(tmp_path):
    _write_using(tmp_path, "a", "b")
    _write_using(tmp_path, "b", "a")
    (problem,) = problems("s: {type: workflow, uses: a.yaml}", directory=tmp_path)
    assert "a.yaml -> b.yaml -> a.yaml" in problem.message


@pytest.mark.parametrize(("width", "levels", "words"), [(10, 9, "nodes"), (1, 40, "levels")])
def test_sub_workflows_that_multiply_or_nest_too_far_are_refused(tmp_path, width, levels, words):
    for level in range(levels):
        _write_using(tmp_path, f"w{level}", *[f"w{level + 1}"] * width)
    _write_using(tmp_path, f"w{levels}")
    (problem,) = problems("s: {type: workflow, uses: w0.yaml}", directory=tmp_path)
    assert problem.code == "limit" and words in problem.message
