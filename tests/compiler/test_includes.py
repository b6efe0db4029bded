"""Prompts that include files."""

import msgspec
import pytest

from graphx.adapters.files.workflows import load_workflow
from graphx.core import ir
from graphx.core.expressions.evaluate import evaluate
from graphx.protocol.errors import InvalidWorkflow
from tests.support.repository import write_files

WORKFLOW = """\
version: 1
name: asking
inputs: {topics: {type: array, items: string, default: [a, b]}}
nodes:
  look: {type: command, run: [ls]}
  ask: %s
  done: {type: terminal, outcome: success, needs: [look, ask]}
"""
FROM_FILE = "{type: agent, promptFile: prompts/ask.md}"


def load(folder, files, node=FROM_FILE):
    write_files(folder, {"flow.yaml": WORKFLOW % node} | {f"prompts/{n}": text for n, text in files.items()})
    return load_workflow("flow.yaml", str(folder)).workflow


def rendered(workflow, key="prompt"):
    return evaluate(workflow.graph.nodes[1].params[key], {"inputs": {"topics": ["a", "b"]}}.__getitem__)


def problems(folder, files, node=FROM_FILE):
    with pytest.raises(InvalidWorkflow) as raised:
        load(folder, files, node)
    return raised.value.problems


def test_a_name_is_relative_to_the_file_that_has_it_and_sees_the_loops_names(tmp_path):
    files = {
        "ask.md": '{% for topic in inputs.topics %}{% include "parts/one.md" %}{% endfor %}.',
        "parts/one.md": '{{ loop.index }}{% include "../sign.md" %}{{ topic }}\n',
        "sign.md": "=",
    }
    assert rendered(load(tmp_path, files)) == "1=a\n2=b\n."


@pytest.mark.parametrize(
    ("prompt", "part", "expected"),
    [
        ('a \n{%- include "x.md" -%}\n b', " x ", "a x b"),
        ('{% include "x.md" %}{ 1 }}', "{", "{{ 1 }}"),
        ('a{% include "x.md" %}{% include "./x.md" %}b', "", "ab"),
        ('{% include "x.md" %}', "{{ inputs.topics }}", '["a", "b"]'),
        ('{% raw %}{% include "no.md" %}{% endraw %}', "", '{% include "no.md" %}'),
    ],
)
def test_an_included_file_is_a_template_of_its_own(tmp_path, prompt, part, expected):
    assert rendered(load(tmp_path, {"ask.md": prompt, "x.md": part})) == expected


@pytest.mark.parametrize(
    ("node", "key"),
    [
        ("{type: agent, prompt: %s}", "prompt"),
        ("{type: approval, prompt: %s}", "prompt"),
        ("{type: llm, model: m, prompt: Hi, system: %s}", "system"),
    ],
)
def test_a_prompt_in_the_workflow_includes_from_the_workflows_folder(tmp_path, node, key):
    workflow = load(tmp_path, {"x.md": "Be brief."}, node % """'{% include "prompts/x.md" %}'""")
    assert rendered(workflow, key) == "Be brief."


def test_the_stored_workflow_holds_the_text_and_its_digest_follows_it(tmp_path):
    files = {"ask.md": '{% include "x.md" %}', "x.md": "café\n"}
    first = load(tmp_path, files)
    (tmp_path / "prompts/x.md").write_bytes("café\r\n".encode("utf-16"))
    assert ir.digest(load_workflow("flow.yaml", str(tmp_path)).workflow) == ir.digest(first)
    assert ir.digest(load(tmp_path, files | {"x.md": "tea\n"})) != ir.digest(first)
    assert rendered(msgspec.json.decode(ir.encode(first), type=ir.Workflow)) == "café\n"


def test_a_node_waits_for_what_an_included_file_reads(tmp_path):
    workflow = load(tmp_path, {"ask.md": '{% include "x.md" %}', "x.md": "{{ look.stdout }}"})
    assert [wait.path for wait in workflow.graph.nodes[1].waits] == [("look",)]


@pytest.mark.parametrize(
    ("part", "code", "column", "said"),
    [
        ("{{ inputs.topic }}", "unknown_field", 11, "topics"),
        ("{{ nobody }}", "unknown_name", 4, "nobody"),
        ("{{ 1 | nothing }}", "unknown_filter", 8, "nothing"),
        ("{% endif %}", "expression_syntax", 4, "no open"),
        ('{% include "no.md" %}', "unreadable_file", 12, "prompts/no.md"),
        ('{% include "." %}', "unreadable_file", 12, "no file"),
        ('{% include "a\\0" %}', "unreadable_file", 12, "no file"),
        ('{% include "ask.md" %}', "recursive_include", 12, "ask.md -> prompts/x.md -> prompts/ask.md"),
        ('{% include "x.md" %}', "recursive_include", 12, "x.md -> prompts/x.md"),
        ("{% include inputs.topics[0] %}", "expression_syntax", 4, "written out"),
        ('{% include ["ok.md"] %}', "expression_syntax", 4, "written out"),
        ('{% include "no.md" ignore missing %}', "expression_syntax", 4, "nothing but"),
    ],
)
def test_a_problem_names_the_included_file_and_its_line(tmp_path, part, code, column, said):
    prompt = '{% include "ok.md" %}{% if true %}{% include "x.md" %}{% endif %}'
    (problem,) = problems(tmp_path, {"ask.md": prompt, "ok.md": "{{ 1 + 1 }}\n", "x.md": f"One\nTwo\n{part}"})
    assert (problem.file, problem.line, problem.column, problem.code) == ("prompts/x.md", 3, column, code)
    assert said in str(problem)


def test_a_problem_after_an_include_keeps_its_own_place(tmp_path):
    (problem,) = problems(tmp_path, {"ask.md": '{% include "x.md" %}\n{{ nobody }}', "x.md": "\n" * 9})
    assert (problem.file, problem.line, problem.column) == ("prompts/ask.md", 2, 4)


def test_only_a_prompt_includes(tmp_path):
    (problem,) = problems(tmp_path, {"x.md": "x"}, """{type: command, run: ['{% include "prompts/x.md" %}']}""")
    assert "only a prompt" in problem.message


@pytest.mark.parametrize(
    ("levels", "copies", "last"),
    [(12, 10, ""), (12, 10, "{{ inputs.topics }}"), (3, 10, "x" * 100_000), (400, 1, "x")],
    ids=["empty", "expressions", "text", "deep"],
)
def test_an_include_bomb_is_refused(tmp_path, levels, copies, last):
    files = {f"{level}.md": f'{{% include "{level + 1}.md" %}}' * copies for level in range(levels)}
    found = problems(tmp_path, files | {"ask.md": '{% include "0.md" %}', f"{levels}.md": last})
    assert {problem.code for problem in found} == {"limit"}
