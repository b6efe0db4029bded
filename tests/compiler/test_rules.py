"""Each fault gives one problem, with its fix."""

import pytest

from tests.compiler.writing import compiled, problems, problems_in, text_of

LOOP = "type: loop, max: 2, nodes"
MACHINE = "type: machine, start: a, maxSteps: 5"
WORK = "w: {type: worktree, nodes: {i: {CMD}}}\n"

REFUSED = [
    # Shape
    ("a: {CMD}\nb: {CMD, dependsOn: [a]}", "unknown_key", '"needs"'),
    ("a: {CMD, side_effect: none}", "unknown_key", '"sideEffect"'),
    ("a: {type: agent, Prompt: p}", "unknown_key", '"prompt"'),
    ("a: {type: command, command: x}", "unknown_key", '"run"'),
    ("a: {CHECK, sideEffect: none}", "unknown_key", "key of agent, command, function"),
    ("a: {CMD, outputs: {n: integer}}\nb: {CMD, stdin: '{{ a.n }}'}", "unknown_key", '"output"'),
    ("a: {CMD}\nb: {CMD, needs: a}", "wrong_type", "needs: [a]"),
    ("a: {type: Command, run: x}\nb: {CMD, stdin: '{{ a.stdout }}'}", "unknown_type", '"command"'),
    ("a: {kind: command, run: x}", "missing_key", 'type in place of "kind"'),
    ("a: make test", "wrong_type", "give it a type"),
    ("a: {CMD, sideEffect: None}", "wrong_type", '"none"'),
    ("a: {CMD, sideEffect: '{{ inputs.word }}'}", "wrong_type", "cannot be a template"),
    ("a: {AGENT, sideEffect: '{{ inputs.word }}'}", "wrong_type", "cannot be a template"),
    ("a: {type: loop, nodes: {b: {CMD}}}", "missing_key", "add max"),
    ("a: {type: loop, max: 1, nodes: {}}", "empty_block", "add one"),
    ("a: {type: agent}", "missing_key", "promptFile"),
    ("a: {type: llm, model: m, prompt: p, messages: [{role: user}]}", "conflicting_keys", "keep one"),
    ("a: {AGENT, provider: acp}", "missing_key", "add command"),
    ("a: {AGENT, command: [gemini]}", "conflicting_keys", "provider: acp"),
    ("a: {AGENT, agent: nobody}", "unknown_agent", "under agents"),
    ("a: {CMD, when: }", "wrong_type", "remove the key"),
    ("a: {CMD, next: end}", "unknown_key", "machine"),
    ("a: {type: function, call: tools.run}", "invalid_call", "pkg.module:name"),
    # Values
    ("a: {CMD, timeout: soon}", "invalid_value", "90s"),
    ("a: {CMD, timeout: 0}", "invalid_value", "longer"),
    ("a: {CMD, timeout: '{{ inputs.flag }}'}", "type_mismatch", "timeout"),
    ("a: {type: loop, max: 0, nodes: {b: {CMD}}}", "invalid_value", "at least 1"),
    ("a: {type: loop, max: '3', nodes: {b: {CMD}}}", "invalid_value", "without quotes"),
    ("a: {type: loop, max: '{{ inputs.word }}', nodes: {b: {CMD}}}", "type_mismatch", "max"),
    ("a: {CHECK, passExitCodes: [256]}", "invalid_value", "at most 255"),
    ("a: {CMD, protect: tests/**}", "invalid_value", '["tests/**"]'),
    ("a: {CMD, protect: '{{ inputs.word }}'}", "type_mismatch", "a list"),
    ("a: {CMD, env: {'A=B': c}}", "invalid_value", "NAME: value"),
    ("a: {type: command, run: []}", "invalid_value", "give it a value"),
    ("a: {type: command, run: [echo, a: b]}", "invalid_value", "quotes"),
    ("a: {CMD, retry: 3}", "invalid_value", "maxAttempts: 3"),
    ("a: {CMD, retry: {attempts: 3}}", "unknown_key", '"maxAttempts"'),
    ("a: {CMD, retry: {on: [exitcode]}}", "invalid_value", '"exit_code"'),
    ("a: {CMD, sideEffect: external, retry: {maxAttempts: 2}}", "unsafe_retry", "add on"),
    ("a: {type: command, run: 'echo {{ inputs.word }}'}", "template_in_script", "env"),
    ("a: {type: command, run: 'echo {{inputs.word|shell}}'}", "template_in_script", "env"),
    ("a: {type: command, run: '{% if inputs.flag %}x{% endif %}'}", "template_in_script", "env"),
    ("a: {type: command, run: '{{ inputs.words }}'}", "template_in_script", 'run: ["{{ inputs.words }}"]'),
    (
        "m: {type: map, over: [1], nodes: {a: {type: command, run: 'x {{ index }}'}}}",
        "template_in_script",
        "env",
    ),
    ("a: {CMD, output: {n: int}}", "invalid_schema", "integer"),
    ("a: {CMD, output: {n: [string]}}", "invalid_schema", "type: array"),
    ("a: {CMD, output: {n: {$ref: other.json}}}", "invalid_schema", "$defs"),
    (
        "a: {type: llm, model: m, prompt: p, tools: [{name: t, parameters: {type: x}}]}",
        "invalid_schema",
        "string",
    ),
    # Names
    ("run-tests: {CMD}", "invalid_id", '"run_tests"'),
    ("previous: {CMD}", "reserved_name", "another"),
    (f"l: {{{LOOP}: {{rounds: {{CMD}}}}}}", "reserved_name", "another"),
    ("a: {CMD, output: {passed: boolean}}", "reserved_name", "another"),
    (f"a: {{CMD}}\nl: {{{LOOP}: {{a: {{CMD}}}}}}", "shadowed_name", "rename"),
    ("a: {CMD}\nm: {type: map, over: [1], as: a, nodes: {b: {CMD}}}", "shadowed_name", "rename"),
    ("build: {CMD}\nb: {CMD, needs: [biuld]}", "unknown_node", '"build"'),
    (WORK + "b: {CMD, needs: [i]}", "unknown_node", '"w.i"'),
    ("m: {type: map, over: [1], nodes: {i: {CMD}}}\nb: {CMD, needs: [m.i]}", "unknown_node", "write m"),
    # Graph
    ("a: {CMD, needs: [b]}\nb: {CMD, stdin: '{{ a.stdout }}'}", "cycle", "b -> a -> b"),
    ("a: {CMD, stdin: '{{ a.stdout }}'}", "cycle", "itself"),
    (f"l: {{{LOOP}: {{i: {{CMD, needs: [b]}}}}}}\nb: {{CMD, needs: [l]}}", "cycle", "b -> l -> b"),
    ("a: {CMD}\nb: {CMD, needs: [a], after: [a]}", "conflicting_keys", "keep one"),
    ("t: {DONE}\na: {CMD, needs: [t]}", "invalid_wait", "terminal"),
    (f"l: {{{LOOP}: {{t: {{DONE}}}}}}\nu: {{DONE, needs: [l]}}", "misplaced_terminal", "top level"),
    ("v: {CHECK}\nt: {DONE}", "unused_check", "needs"),
    (WORK + "t: {DONE}", "unused_check", "needs"),
    (
        "a: {CMD, when: inputs.flag}\nb: {CMD, when: not inputs.flag}\nc: {CMD, needs: [a, b]}",
        "exclusive_branches",
        "after: [a, b]",
    ),
    (
        "a: {CMD, when: inputs.word == 'red'}\nb: {CMD, when: inputs.word == 'blue' and inputs.flag}\n"
        "a2: {CMD, needs: [a]}\nc: {CMD, needs: [a2], stdin: '{{ b.stdout }}'}\nd: {CMD, needs: [c]}",
        "exclusive_branches",
        "after: [a2, b]",
    ),
    (
        "a: {CMD, when: inputs.count > 1}\nb: {CMD, when: inputs.count <= 1}\nc: {CMD, needs: [a, b]}",
        "exclusive_branches",
        "after",
    ),
    (
        "v: {CHECK}\na: {CMD, needs: [v]}\nb: {CMD, when: not v.passed}\nc: {CMD, needs: [a, b]}",
        "exclusive_branches",
        "after",
    ),
    ("v: {CHECK}\na: {CMD, needs: [v], when: not v.passed}", "never_runs", "out of needs"),
    ("a: {CMD}\nm: {type: merge, from: a}", "invalid_merge", "worktree"),
    ("a: {CMD}\nb: {AGENT, continueFrom: a}", "invalid_continuation", "agent"),
    ("a: {AGENT}\nb: {AGENT, provider: opencode, continueFrom: a}", "invalid_continuation", "one provider"),
    ("b: {AGENT, continueFrom: previous.b}", "unknown_node", "loop"),
    # Settlements
    ("a: {CMD, sideEffect: none}\nv: {CHECK, settles: a}", "invalid_settlement", "needs: [a]"),
    (WORK + "v: {CHECK, settles: w}", "invalid_settlement", "needs: [w]"),
    (f"a: {{CMD}}\nl: {{{LOOP}: {{v: {{CHECK, settles: a}}}}}}", "invalid_settlement", "beside"),
    ("a: {CMD}\nv: {CHECK, settles: a, when: inputs.flag}", "invalid_settlement", "move the when"),
    ("a: {CMD}\nb: {CMD, needs: [a]}\nv: {CHECK, settles: a, needs: [b]}", "invalid_settlement", "add b"),
    ("b: {CMD}\na: {CMD}\nv: {CHECK, settles: a, stdin: '{{ b.stdout }}'}", "invalid_settlement", "add b"),
    (
        "b: {CHECK}\na: {CMD, stdin: '{{ b.log }}'}\nv: {CHECK, settles: a, needs: [b]}",
        "invalid_settlement",
        "add b",
    ),
    (
        f"m: {{{MACHINE}, nodes: {{a: {{CMD, next: [{{when: inputs.flag, to: end}}, {{to: v}}]}},"
        " v: {CHECK, settles: a, next: end}}}",
        "invalid_settlement",
        "next: v",
    ),
    # Machines
    (f"m: {{{MACHINE}, nodes: {{b: {{CMD, next: end}}}}}}", "unknown_node", '"b"'),
    (f"m: {{{MACHINE}, nodes: {{a: {{CMD}}}}}}", "missing_key", "add next"),
    (f"m: {{{MACHINE}, nodes: {{a: {{CMD, next: End}}}}}}", "unknown_node", '"end"'),
    (f"m: {{{MACHINE}, nodes: {{a: {{CMD, next: end}}, b: {{CMD, next: a}}}}}}", "unreachable", "next"),
    (f"m: {{{MACHINE}, nodes: {{a: {{CMD, next: end, when: inputs.flag}}}}}}", "unknown_key", "next"),
    (
        f"m: {{{MACHINE}, nodes: {{a: {{CMD, next: [{{when: inputs.flag, to: end}}]}}}}}}",
        "invalid_route",
        "last",
    ),
    (
        f"m: {{{MACHINE}, nodes: {{a: {{CMD, next: [{{to: a}}, {{to: end}}]}}}}}}",
        "invalid_route",
        "put it last",
    ),
    (f"m: {{{MACHINE}, state: {{n: integer}}, nodes: {{a: {{CMD, next: end}}}}}}", "missing_key", "with"),
    (
        f"m: {{{MACHINE}, state: {{n: integer}}, with: {{n: x}}, nodes: {{a: {{CMD, next: end}}}}}}",
        "invalid_value",
        "integer",
    ),
    (
        f"m: {{{MACHINE}, state: {{n: {{type: integer, default: 0, reduce: append}}}},"
        " nodes: {a: {CMD, next: end}}}",
        "invalid_reducer",
        "array",
    ),
    (f"m: {{{MACHINE}, nodes: {{a: {{CMD, next: end, patch: {{n: 1}}}}}}}}", "unknown_field", "under state"),
    (
        f"m: {{{MACHINE}, state: {{n: {{type: integer, default: 0, reduce: add}}}},"
        " nodes: {a: {CMD, next: end, patch: {n: '{{ a.stdout }}'}}}}",
        "type_mismatch",
        "int",
    ),
    (
        f"m: {{{MACHINE}, state: {{n: {{type: array, items: {{type: integer}}, default: [], reduce: append}}}},"
        " nodes: {a: {CMD, next: end, patch: {n: ['{{ a.stdout }}']}}}}",
        "type_mismatch",
        "schema",
    ),
    # Expressions
    ("a: {CMD, when: inputs.count}", "not_boolean", "> 0"),
    ("a: {CMD, when: inputs.word == 'pink'}", "unknown_value", "red"),
    ("a: {CMD, when: inputs.flag && inputs.flag}", "expression_syntax", "and"),
    ("a: {CMD}\nb: {CMD, stdin: '{{ a.stdot }}'}", "unknown_field", "stdout"),
    ("m: {type: map, over: inputs.word, nodes: {a: {CMD}}}", "type_mismatch", "list"),
]


@pytest.mark.parametrize(("nodes", "code", "words"), REFUSED)
def test_a_fault_gives_one_problem_with_its_fix(nodes, code, words):
    (problem,) = problems(nodes)
    assert problem.code == code
    assert words in f"{problem.message}; {problem.fix}"


ACCEPTED = [
    "a: {CMD, when: inputs.flag}\nb: {CMD, when: not inputs.flag}\nc: {CMD, after: [a, b]}",
    "a: {CMD, when: inputs.word != 'red'}\nb: {CMD, when: inputs.word != 'blue'}\nc: {CMD, needs: [a, b]}",
    "a: {CMD, when: inputs.flag or inputs.count > 1}\nb: {CMD, when: not inputs.flag}\nc: {CMD, needs: [a, b]}",
    "b: {CMD}\nc: {CMD, needs: [b]}\na: {CMD, needs: [c]}\nv: {CHECK, settles: a, stdin: '{{ b.stdout }}'}",
    "b: {CMD, when: inputs.flag}\na: {CMD, after: [b]}\nv: {CHECK, settles: a, after: [b]}",
    "a: {CMD}\nlint: {CHECK, settles: a}\ntests: {CHECK, settles: a, needs: [a]}",
    WORK + "m: {type: merge, from: w}\nv: {CHECK, settles: m}",
    f"m: {{{MACHINE}, nodes: {{a: {{CMD, next: v}}, v: {{CHECK, settles: a, next: end}}}}}}",
    "a: {CMD, sideEffect: external, retry: {maxAttempts: 2, on: [cannot_start]}}",
    "a: {CMD, timeout: null, needs: }",
    "l: {type: loop, max: 3.0, nodes: {a: {CMD}}}",
    f"loop: {{{LOOP}: {{a: {{CMD}}}}}}\nerror: {{type: terminal, outcome: failure, when: not loop.passed}}\n"
    "end: {DONE, needs: [loop], output: {passed: '{{ loop.passed }}'}}",
    f"l: {{{LOOP}: {{a: {{CMD}}}}}}\nk: {{{LOOP}: {{a: {{CMD}}}}}}",
    "größe: {CMD}\nb: {CMD, stdin: '{{ größe.stdout }}'}",
]


@pytest.mark.parametrize("nodes", ACCEPTED)
def test_a_graph_near_a_rule_compiles(nodes):
    assert compiled(nodes)


def test_faults_of_shape_graph_and_type_are_reported_together_at_their_places():
    found = problems_in(
        """\
version: 1
name: broken
nodes:
  review:
    type: agent
    timeout: 5 minutes
    prompt: |
      Look at this.
        Then at {{ inputs.isue }}
    output: {verdict: {enum: [yes, no]}}
    output: {}
  fix:
    type: command
    run: make
    needs: [reviw]
    side_effect: none
  done: {type: terminal, outcome: success, when: 'review.verdit == "yes"'}
inputs: {issue: string}
"""
    )
    assert [(problem.line, problem.column, problem.code) for problem in found] == [
        (6, 14, "invalid_value"),
        (9, 27, "unknown_field"),
        (11, 5, "repeated_key"),
        (15, 13, "unknown_node"),
        (16, 5, "unknown_key"),
        (17, 58, "unknown_field"),
    ]


def test_a_workflow_without_a_terminal_is_told_what_to_add():
    (problem,) = problems_in("version: 1\nname: x\nnodes: {build: {type: command, run: make}}")
    assert "needs: [build]" in problem.fix


def test_a_value_pasted_into_secrets_is_not_shown():
    (problem,) = problems("a: {CMD}", "secrets: [TOKEN=hunter2]")
    assert "hunter2" not in str(problem)


def test_top_level_settings_see_only_the_inputs():
    assert compiled("a: {CMD}", "maxParallel: '{{ inputs.count }}'")
    (problem,) = problems("a: {CMD}", "budget: {tokens: '{{ a.stdout | int }}'}")
    assert problem.code == "unknown_name"


def test_thousands_of_faults_are_cut_short():
    nodes = "\n".join(f"n{index}: {{CMD, needs: [missing{index}]}}" for index in range(700))
    assert len(problems_in(text_of(nodes))) == 500


@pytest.mark.parametrize(
    ("nodes", "fix"),
    [
        ("build: {CMD}\ntest: {CMD, needs: [tests]}", 'use one of "build"'),
        ("build: {CMD, after: [finnish]}", "remove it"),
        (f"work: {{{LOOP}: {{a: {{CMD}}, b: {{CMD, needs: [works]}}}}}}", 'use one of "a"'),
        ("build: {CMD}\ntest: {CHECK, settles: tests}", 'use one of "build"'),
    ],
)
def test_an_unknown_node_is_offered_only_those_that_can_be_waited_for(nodes, fix):
    assert [problem.fix for problem in problems(nodes)] == [fix]


@pytest.mark.parametrize(
    ("key", "remark"), [("dependsOn", ""), ("neds", ""), ("Needs", " (letter case matters)")]
)
def test_letter_case_is_blamed_only_when_it_is_the_fault(key, remark):
    (problem,) = problems(f"a: {{CMD}}\nb: {{CMD, {key}: [a]}}")
    assert problem.fix == f'did you mean "needs"{remark}?'


def test_a_file_of_cases_is_sent_to_graphx_test():
    (problem,) = problems_in("cases:\n  - {name: one, expect: {outcome: success}}")
    assert "graphx test" in problem.fix
