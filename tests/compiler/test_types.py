"""Which values a node may read without a guard."""

from pathlib import Path

import pytest

from graphx.adapters.files.workflows import load_workflow
from tests.compiler.writing import compiled, problems

BRANCHES = "a: {CMD, when: inputs.flag}\nb: {CMD, when: not inputs.flag}\n"
BODY = "i: {CMD}, v: {CHECK, settles: i}, late: {CMD, needs: [v]}, opt: {CMD, when: inputs.flag}"
SCAN = "m: {type: map, over: inputs.words, %snodes: {look: {CMD}, opt: {CMD, when: index > 0}}}\n"


def reads(template, keys=""):
    return f'r: {{CMD, stdin: "{template}", {keys}}}'


def block(keys, template):
    return f"w: {{type: {keys}, nodes: {{{reads(template)}}}}}"


def in_loop(template="", until="v.passed"):
    return f"l: {{type: loop, max: 2, until: '{until}', nodes: {{{BODY}, {reads(template)}}}}}\n"


def after_loop(template, keys):
    return f"l: {{type: loop, max: 2, nodes: {{{BODY}}}}}\n" + reads(template, keys)


def in_machine(template="", route="true", soft="CMD"):
    """The routes are a -> (b | r), b -> r, r -> (a | end)."""
    step = reads(template, f"next: [{{when: '{route}', to: a}}, {{to: end}}]").replace("CMD", soft)
    first = "a: {CMD, next: [{when: inputs.flag, to: b}, {to: r}]}, b: {CMD, next: r}"
    return f"m: {{type: machine, start: a, maxSteps: 9, nodes: {{{first}, {step}}}}}\n"


def of_items(template, body="a: {CMD}"):
    return f"m: {{type: map, over: [1], onFailure: continue, nodes: {{{body}}}}}\n" + reads(template)


def routed(template, route="a.passed", other="end"):
    first = f"a: {{SOFT, next: [{{when: '{route}', to: b}}, {{to: {other}}}]}}, b: {{CMD, next: r}}"
    return f"m: {{type: machine, start: a, maxSteps: 9, nodes: {{{first}, {reads(template, 'next: a')}}}}}\n"


ASK = "ok: {type: approval, output: {tag: string}}\n"
PRESENT = [
    of_items("{% for e in m.items if e.passed %}{{ e.a.stdout }}{% endfor %}"),
    of_items("{% for e in m.items if e.a is defined and e.passed %}{{ e.a.stdout }}{% endfor %}"),
    of_items("{% for e in m.items if not e.passed %}{{ e.error.code }}{% endfor %}"),
    of_items("{{ m.items | selectattr('passed') | map(attribute='a.stdout') }}"),
    of_items("{{ m.items | selectattr('a', 'defined') | selectattr('passed') | map(attribute='a.stdout') }}"),
    of_items("{{ m.items[0].a.stdout if m.items and m.passed }}"),
    in_loop("{{ previous.late.stdout if round > 1 and previous.v.passed }}"),
    in_loop("{{ previous.v.log if 2 < round }}{{ previous.v.log | default('') }}"),
    routed("{{ a.stdout }}"),
    ASK + reads("{{ ok.tag if ok.passed }}", "always: [ok]"),
    BRANCHES + "c: {CMD}\n" + reads("{{ a.stdout | default(b.stdout) | default('') }}", "after: [a, b, c]"),
    "a: {SOFT}\nb: {CMD, when: not a.passed}\n" + reads("{{ a.error.code }}", "needs: [b]"),
    in_loop("{% if round > 1 %}{{ previous.v.log }}{% endif %}"),
    in_loop("{% if round == 1 %}Start.{% else %}{{ previous.v.log }}{% endif %}"),
    in_loop(until="round >= 2 and previous.v.passed"),
    "a: {SOFT}\n" + reads("{{ a.stdout }}"),
    "a: {SOFT}\n" + reads("{{ a.error.code }}", "when: not a.passed"),
    "a: {CMD}\n" + reads("{{ a.passed }}", "always: [a]"),
    "a: {CMD}\n"
    + reads("{% if a.passed %}{{ a.stdout }}{% else %}{{ a.error.message }}{% endif %}", "always: [a]"),
    BRANCHES + reads("{{ a.stdout }}", "after: [a, b], when: a is defined"),
    BRANCHES + reads("{{ a.stdout | default(b.stdout) }}", "after: [a, b]"),
    BRANCHES + reads("{{ a.stdout if a is defined else b.stdout }}", "after: [a, b]"),
    BRANCHES + block("worktree, after: [a, b], when: a is defined", "{{ a.stdout }}"),
    in_loop(
        "{% if previous is defined %}{{ previous.v.log }}{{ previous.i.stdout }}{% endif %}{{ round + 1 }}"
    ),
    in_loop(until='v.exitCode == 0 and i.stdout == previous.i.stdout | default("")'),
    in_loop(until='v.passed and late.stdout == ""'),
    after_loop("{{ l.rounds }}{{ l.opt.stdout }}", "needs: [l]"),
    after_loop("{{ l.v.log }}", "when: not l.passed"),
    after_loop("{% if l is defined %}{{ l.late.stdout }}{% endif %}", "after: [l]"),
    SCAN % ""
    + reads("{% for e in m.items %}{{ e.item | upper }}{{ e.look.stdout }}{% endfor %}", "needs: [m]"),
    SCAN % "onFailure: continue, " + reads("{% for e in m.items %}{{ e.passed }}{{ e.error }}{% endfor %}"),
    block(
        "map, over: [{n: 1}], as: row, sequential: true",
        "{{ row.n + index }}{% if previous is defined %}{{ previous.r.stdout }}{% endif %}",
    ),
    in_machine("{{ a.stdout }}", 'r.stdout == ""'),
    in_machine() + "z: {CMD, needs: [m], stdin: '{{ m.steps }}{{ m.state }}{{ m.r.stdout }}'}",
    "w: {type: worktree, nodes: {i: {CMD}}}\n" + reads("{{ w.path }}{{ w.i.stdout }}"),
    "ok: {type: approval, output: {tag: string}}\n" + reads("{{ ok.note }}{{ ok.tag }}"),
    "q: {type: llm, model: m, prompt: p}\n" + reads("{{ q.usage.totalTokens + 1 }}{{ q.toolCalls[0].name }}"),
]

OPTIONAL = [
    of_items("{% for e in m.items if not e.passed %}{{ e.a.stdout }}{% endfor %}"),
    of_items("{% for e in m.items if not e.passed %}{{ e.error.code }}{% endfor %}", "a: {CHECK}"),
    of_items(
        "{% for e in m.items if not e.error %}{{ e.b.stdout }}{% endfor %}", "a: {CHECK}, b: {CMD, needs: [a]}"
    ),
    in_loop("{{ previous.v.log if round < 3 }}"),
    in_loop("{% for round in [2] if round > 1 %}{{ previous.v.log }}{% endfor %}"),
    routed("{{ a.stdout }}", other="r"),
    routed("{{ a.stdout }}", route="not a.passed"),
    ASK + reads("{{ ok.tag if ok.error is none }}", "always: [ok]"),
    after_loop("{{ l.late.stdout if l.error is none }}", "always: [l]"),
    BRANCHES
    + "c: {CMD}\n"
    + reads("{{ a.stdout | default(b.stdout) | default(a.stdout) }}", "after: [a, b, c]"),
    "a: {SOFT}\nb: {CMD, when: not a.passed}\n" + reads("{{ a.error.code }}", "always: [b]"),
    in_loop("{% if round > 0 %}{{ previous.v.log }}{% endif %}"),
    in_loop("{% if round > 1 %}Again.{% else %}{{ previous.v.log }}{% endif %}"),
    in_loop(until="round > 1 or previous.v.passed"),
    "a: {CMD}\n" + reads("{{ a.stdout }}", "after: [a]"),
    "a: {CMD}\n" + reads("{{ a.stdout }}", "always: [a]"),
    "a: {CMD, when: inputs.flag}\n" + reads("{{ a.passed }}", "always: [a]"),
    "a: {CMD}\nb: {CMD}\n" + reads("{{ a.passed }}", "always: [a]"),
    "a: {CMD}\n" + reads("{{ a.error.code }}"),
    "a: {CHECK}\n" + reads("{{ a.error.code }}", "when: not a.passed"),
    BRANCHES + reads("{{ b.stdout }}{{ a.stdout | default(b.stdout) }}", "after: [a, b]"),
    BRANCHES + "c: {CMD}\n" + reads("{{ a.stdout | default(b.stdout) }}", "after: [a, b], needs: [c]"),
    BRANCHES + block("worktree, after: [a, b]", "{{ a.stdout }}"),
    in_loop("{{ previous.v.log }}"),
    in_loop("{% if previous is defined %}{{ previous.late.stdout }}{% endif %}"),
    in_loop("{% if previous is defined %}{{ previous.opt.stdout }}{% endif %}"),
    in_loop(until='late.stdout == "" and v.passed'),
    in_loop(until='v.passed or late.stdout == ""'),
    after_loop("{% if l is defined %}{{ l.opt.stdout }}{% endif %}", "after: [l]"),
    after_loop("{{ l.i.stdout }}", "always: [l]"),
    after_loop("{{ l.opt.stdout }}", "after: [l.opt]"),
    after_loop("{{ l.i.stdout | default(l.opt.stdout) }}", "needs: [l]"),
    SCAN % "" + reads("{{ m.items[0].opt.stdout }}", "needs: [m]"),
    SCAN % "onFailure: continue, " + reads("{{ m.items[0].look.stdout }}"),
    in_machine("{{ b.stdout }}"),
    in_machine("{{ r.stdout }}"),
    in_machine(route='r.stdout == ""', soft="SOFT"),
    "l: {type: loop, max: 2, until: ok.tag == 'x', nodes: {ok: {type: approval, output: {tag: string}}}}",
]


@pytest.mark.parametrize("nodes", PRESENT)
def test_a_value_that_is_certain_needs_no_guard(nodes):
    assert compiled(nodes)


@pytest.mark.parametrize("nodes", OPTIONAL)
def test_a_value_that_may_be_absent_needs_a_guard(nodes):
    assert {problem.code for problem in problems(nodes)} == {"optional_value"}


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("realistic").iterdir()), ids=lambda path: path.stem
)
def test_a_workflow_as_users_write_it_compiles(path):
    assert load_workflow(str(path), str(path.parent)).workflow.name == path.stem


@pytest.mark.parametrize("name", ["round", "previous", "item", "index", "state"])
def test_a_blocks_variable_is_unknown_outside_it(name):
    (problem,) = problems(reads(f"{{{{ {name} }}}}"))
    assert problem.code == "unknown_name"


def test_a_parallel_map_has_no_previous():
    (problem,) = problems(block("map, over: [1]", "{{ previous is defined }}"))
    assert problem.code == "unknown_name"
