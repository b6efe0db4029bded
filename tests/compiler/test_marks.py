"""What the compiler works out about a node: when it may not run, and whether its stdout is read."""

import msgspec
import pytest

from graphx.adapters.files.workflows import load_text
from graphx.core import ir
from tests.compiler.writing import compiled, problems, text_of

BRANCHES = "a: {CMD, when: inputs.flag}\nb: {CMD, when: inputs.count > 1}\n"


def test_a_node_after_one_that_is_switched_off_is_certain_to_run_unless_it_is_external():
    nodes = BRANCHES + 'c: {CMD, after: [a], KEY}\nd: {CMD, always: [c], stdin: "{{ c.passed }}"}'
    loop = "l:\n  type: loop\n  max: 2\n  until: c.passed\n  nodes:\n    " + "\n    ".join(
        nodes.splitlines()[:3]
    )
    assert compiled(loop.replace("KEY", "sideEffect: none"))["l"].until
    assert [each.code for each in problems(loop.replace("KEY", "sideEffect: external"))] == ["optional_value"]


def test_a_loop_that_may_run_nothing_may_not_pass_and_have_no_error():
    nodes = """
        l: {type: loop, max: 2, nodes: {a: {CMD, KEY}}}
        tell: {CMD, when: not l.passed, stdin: "{{ l.error.message }}"}
    """
    assert compiled(nodes.replace("KEY", "sideEffect: none"))["tell"].when
    assert [each.code for each in problems(nodes.replace("KEY", "when: inputs.flag"))] == ["optional_value"]


@pytest.mark.parametrize(
    ("template", "read"),
    [
        ("{{ a.passed }} {{ a is defined }} {{ w.path }} {{ m.items | length }}", ""),
        ("{{ a.stdout }}", "a"),
        ("{{ a }}", "a"),
        ("{{ a['std' ~ 'out'] | default('') }}", "a"),
        ("{{ w.b.stdout }}", "b"),
        ("{{ w | tojson }}", "bc"),
        ("{{ m.items }}", "de"),
        ("{{ m.items[0].d.stdout }}", "d"),
        ("{{ m.items[inputs.count].e.stdout }}", "e"),
        ("{{ m.items | selectattr('passed') | map(attribute='d.stdout') | join }}", "d"),
        ("{{ m.items | map(attribute='e') | list }}", "e"),
        ("{{ m.items | selectattr('d.stdout') | length }}", "d"),
        ("{{ m.items | batch(2) | first }}", "de"),
        ("{{ (m.items | last).e.stdout }}", "e"),
        ("{% for one in m.items if one.passed %}{{ one.d.stdout }}{% endfor %}", "d"),
        ("{% for one in m.items %}{{ loop.previtem.d.stdout | default('') }}{% endfor %}", "de"),
        ("{% for one in m.items %}{{ one.item }}{% endfor %}", ""),
    ],
)
def test_a_command_is_unread_unless_an_expression_can_reach_its_stdout(template, read):
    nodes = compiled(
        """
        a: {CMD}
        w: {type: worktree, nodes: {b: {CMD}, c: {CMD}}}
        m: {type: map, over: [1], nodes: {d: {CMD}, e: {CMD}}}
        reader: {AGENT, stdin}
    """.replace("AGENT, stdin", f'type: agent, prompt: "{template}"')
    )
    assert "".join(name for name in "abcde" if not nodes[name].unread) == read


def test_stdout_is_read_through_previous_until_patches_and_routes():
    nodes = compiled("""
        l:
          type: loop
          max: 2
          until: b.stdout == ""
          nodes: {a: {CMD, stdin: "{{ previous.a.stdout if previous is defined }}"}, b: {CMD}, c: {CMD}}
        m:
          type: machine
          start: d
          maxSteps: 5
          state: {seen: {type: string, default: ""}}
          nodes:
            d: {CMD, patch: {seen: "{{ d.stdout }}"}, next: e}
            e: {CMD, next: [{when: e.stdout == "", to: f}, {to: end}]}
            f: {CMD, next: end}
        g: {CMD, output: {n: integer}}
    """)
    assert [name for name, node in nodes.items() if node.unread] == ["c", "f"]


def test_a_run_that_was_stored_without_marks_still_follows_its_workflow():
    workflow = load_text(text_of("w: {type: worktree, nodes: {a: {CMD}}}"), ".").workflow
    stored = msgspec.json.decode(ir.encode(workflow).replace(b',"unread":true', b""), type=ir.Workflow)
    assert ir.digest(workflow) != ir.digest(stored)
    assert ir.is_same(workflow, stored)
    assert not ir.is_same(load_text(text_of("w: {type: worktree, nodes: {b: {CMD}}}"), ".").workflow, stored)
