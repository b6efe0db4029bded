"""A guarded step cannot follow a no unless the way to it says so."""

import pytest

from graphx.adapters.files.workflows import load_text
from graphx.protocol.errors import InvalidWorkflow
from tests.compiler.writing import problems, text_of

PUSH = "type: command, run: x, sideEffect: external"
FAIL = "type: terminal, outcome: failure"
DRAFTS = """
loop: {type: loop, max: 2, nodes: {draft: {CMD}, ok: {CHECK, needs: [draft]}}}
use: {CMD, stdin: "{{ loop.draft.stdout }}"}
"""
TESTS = """
tests: {CHECK}
use: {CMD, stdin: "{{ tests.log }}"}
"""
TWO = "w: {type: worktree, nodes: {tests: {CHECK}, lint: {CHECK}}}\n"
EACH = "m: {type: map, over: [1], nodes: {c: {CMD}, tests: {CHECK}}}\n"
SUB = """
version: 1
name: sub
inputs: {text: {type: string, default: ""}}
nodes:
  tests: {type: verifier, run: x}
  good: {type: terminal, outcome: success, needs: [tests], output: {log: a, revision: b}}
"""


def machine(*steps):
    listed = "".join(f"\n    {step}" for step in steps)
    return f"m:\n  type: machine\n  start: a\n  maxSteps: 9\n  nodes:{listed}\ndone: {{DONE, needs: [m]}}"


def loop(until, more=""):
    return (
        f"l: {{type: loop, max: 2, until: {until}, nodes: {{tests: {{CHECK}}, {more or 'lint: {CHECK}'}}}}}\n"
    )


# Each workflow, with the guarded steps that are refused and the no that gets to each.
CASES = {
    "a read of a loop that gave up": (DRAFTS + "done: {DONE, needs: [use]}", "done loop"),
    "needs on the loop": (DRAFTS + "done: {DONE, needs: [use, loop]}", ""),
    "after on the loop": (DRAFTS + "done: {DONE, needs: [use], after: [loop]}", ""),
    "always on the loop": (DRAFTS + "done: {DONE, needs: [use], always: [loop]}", ""),
    "always on the reader": (DRAFTS + "done: {DONE, always: [use]}", ""),
    "needs through a chain": (DRAFTS + "x: {CMD, needs: [loop]}\ndone: {DONE, needs: [use], after: [x]}", ""),
    "a clean-up beside the way": (
        DRAFTS + "x: {CMD, always: [loop]}\ndone: {DONE, needs: [use, x]}",
        "done loop",
    ),
    "needs behind always": (
        DRAFTS + "x: {CMD, needs: [loop]}\ndone: {DONE, needs: [use], always: [x]}",
        "done loop",
    ),
    "continueFrom": (
        "l: {type: loop, max: 2, nodes: {a: {AGENT}, c: {CHECK}}}\nb: {AGENT, continueFrom: l.a}\n"
        "done: {DONE, needs: [b]}",
        "done l",
    ),
    "reading passed": (TESTS + "done: {DONE, needs: [use], output: {ok: '{{ tests.passed }}'}}", ""),
    "reading exitCode": (TESTS + "done: {DONE, needs: [use], when: tests.exitCode < 2}", ""),
    "reading the whole node": (
        TESTS + "done: {DONE, needs: [use], output: {all: '{{ tests }}'}}",
        "done tests",
    ),
    "a gate beside the way": (
        TESTS + "g: {type: gate, condition: tests.passed}\ndone: {DONE, needs: [use, g]}",
        "",
    ),
    "a rejection's note": (
        "ask: {type: approval}\npush: {PUSH, stdin: '{{ ask.note }}'}\ndone: {DONE, needs: [push, ask]}",
        "push ask",
    ),
    "a failure terminal, for a success": (
        TESTS + "done: {DONE, needs: [use]}\nbad: {FAIL, when: not tests.passed}",
        "",
    ),
    "a failure terminal, for a push": (
        TESTS + "push: {PUSH, needs: [use]}\ndone: {DONE, needs: [push]}\nbad: {FAIL, when: not tests.passed}",
        "push tests",
    ),
    "a failure terminal that the no stops": (
        TESTS + "x: {CHECK, needs: [tests]}\ndone: {DONE, needs: [use]}\nbad: {FAIL, when: not x.passed}",
        "done tests",
    ),
    "a success that waits for no check": (
        "tests: {CHECK}\ngood: {DONE, needs: [tests]}\nanyway: {DONE}",
        "anyway tests",
    ),
    "a success for each branch": (
        "a: {CHECK, when: inputs.flag}\nb: {CHECK, when: not inputs.flag}\nx: {DONE, needs: [a]}\n"
        "y: {DONE, needs: [b]}",
        "",
    ),
    "a success that is there for a no": (
        "red: {CHECK}\ngreen: {CHECK, needs: [red]}\nx: {DONE, needs: [green]}\n"
        "y: {DONE, when: not red.passed}",
        "",
    ),
    "one of a block's two checks": (TWO + "done: {DONE, needs: [w.tests]}", "done w"),
    "both of a block's checks": (TWO + "done: {DONE, needs: [w.tests, w.lint]}", ""),
    "a merge needs its worktree": (TWO + "land: {type: merge, from: w}\ndone: {DONE, needs: [land]}", ""),
    "a merge after a read": (
        TESTS
        + TWO.replace("tests", "unit")
        + "land: {type: merge, from: w, needs: [use]}\ndone: {DONE, needs: [land, tests]}",
        "land tests",
    ),
    "a block that can only fail": (
        "m: {type: map, over: [1], nodes: {c: {CMD}}}\ndone: {DONE, output: {all: '{{ m.items }}'}}",
        "",
    ),
    "a block whose failure is let through": (
        "m: {type: map, over: [1], onFailure: continue, nodes: {c: {CMD}}}\n"
        "done: {DONE, output: {all: '{{ m.items }}'}}",
        "done m",
    ),
    "a loop that may run nothing": (
        "l: {type: loop, max: 2, nodes: {c: {CMD, when: inputs.flag}}}\n"
        "done: {DONE, output: {n: '{{ l.rounds }}'}}",
        "done l",
    ),
    "a round that was not empty": (
        "l: {type: loop, max: 2, nodes: {c: {CHECK, when: inputs.flag}}}\ndone: {DONE, needs: [l.c]}",
        "",
    ),
    "counting items": (EACH + "done: {DONE, output: {n: '{{ m.items | length }}'}}", "done m"),
    "selecting items": (EACH + "done: {DONE, when: m.items | selectattr('passed') | length > 0}", ""),
    "an item's check": (
        EACH + "done: {DONE, output: {t: '{% for i in m.items %}{{ i.tests.passed }}{% endfor %}'}}",
        "",
    ),
    "a map over items": (
        EACH
        + "n: {type: map, over: m.items, nodes: {push: {PUSH, when: item.passed}}}\ndone: {DONE, needs: [n]}",
        "",
    ),
    "a push in a block that reads": (
        "tests: {CHECK}\nw: {type: worktree, nodes: {use: {CMD, stdin: '{{ tests.log }}'}, push: {PUSH}}}\n"
        "done: {DONE, needs: [w, tests]}",
        "push tests",
    ),
    "a verdict that a block's body reads": (
        "tests: {CHECK}\nw: {type: worktree, nodes: {a: {CMD, stdin: '{{ tests.passed }}'}, b: {CMD}}}\n"
        "done: {DONE, needs: [w]}",
        "",
    ),
    "a read in a block's body": (
        "tests: {CHECK}\nw: {type: worktree, nodes: {a: {CMD, stdin: '{{ tests.log }}'}}}\n"
        "done: {DONE, needs: [w]}",
        "done tests",
    ),
    "an until that ignores a check": (loop("tests.passed") + "done: {DONE, needs: [l]}", "done lint"),
    "and the loop's verdict read": (
        loop("tests.passed") + "done: {DONE, needs: [l]}\nbad: {FAIL, when: not l.passed}",
        "done lint",
    ),
    "and that check needed": (loop("tests.passed") + "done: {DONE, needs: [l, l.lint]}", ""),
    "an until that reads both": (
        loop("tests.passed and lint.passed") + "done: {DONE, needs: [l.tests, l.lint]}",
        "",
    ),
    "an until that reads a chain": (
        loop("lint.passed | default(false)", "lint: {CHECK, needs: [tests]}") + "done: {DONE, needs: [l]}",
        "",
    ),
    "a check that the round goes on from": (
        loop("tests.passed", "lint: {CHECK}, note: {CMD, always: [lint]}") + "done: {DONE, needs: [l]}",
        "",
    ),
    "always on a node in the block": (TWO + "done: {DONE, always: [w.tests]}", ""),
    "a check of a repair": (
        loop("tests.passed", "again: {CHECK, when: not tests.passed}") + "done: {DONE, needs: [l]}",
        "",
    ),
    "a check after a yes": (
        loop("tests.passed", "lint: {CHECK, when: tests.passed}") + "done: {DONE, needs: [l]}",
        "done lint",
    ),
    "an until with more to it": (
        loop("tests.passed and round > 1", "c: {CMD}") + "done: {DONE, needs: [l.tests]}",
        "done l",
    ),
    "a route that ignores a check": (
        machine("a: {CHECK, next: b}", "b: {CMD, next: push}", "push: {PUSH, next: end}"),
        "push a",
    ),
    "a route on the verdict": (
        machine("a: {CHECK, next: [{when: a.passed, to: push}, {to: a}]}", "push: {PUSH, next: end}"),
        "",
    ),
    "a route before the verdict": (
        machine(
            "a: {CHECK, next: [{when: inputs.flag, to: push}, {when: a.passed, to: push}, {to: a}]}",
            "push: {PUSH, next: end}",
        ),
        "push a",
    ),
    "a later route on the verdict": (
        machine(
            "a: {CHECK, next: b}",
            "b: {CMD, next: [{when: not a.passed, to: a}, {to: push}]}",
            "push: {PUSH, next: end}",
        ),
        "",
    ),
    "a machine that ends on a no does not pass": (machine("a: {CHECK, next: end}"), ""),
    "a sub-workflow that can only fail": (
        "s: {type: workflow, uses: sub.yaml}\ndone: {DONE, output: {l: '{{ s.log }}'}}",
        "",
    ),
    "an output of a failure": (
        "s: {type: workflow, uses: no.yaml}\ndone: {DONE, output: {l: '{{ s.log }}'}}",
        "done s",
    ),
    "an output of a success": (
        "s: {type: workflow, uses: no.yaml}\ndone: {DONE, output: {l: '{{ s.revision }}'}}",
        "",
    ),
    "a sub-workflow that pushes": (
        "tests: {CHECK}\ns: {type: workflow, uses: push.yaml, with: {text: '{{ tests.log }}'}}\n"
        "done: {DONE, needs: [s, tests]}",
        "s tests",
    ),
}


def written(nodes):
    return nodes.replace("PUSH", PUSH).replace("FAIL", FAIL)


@pytest.mark.parametrize(("nodes", "refused"), CASES.values(), ids=CASES)
def test_a_guarded_step_is_refused_if_a_no_reaches_it_in_silence(tmp_path, nodes, refused):
    (tmp_path / "sub.yaml").write_text(SUB)
    (tmp_path / "no.yaml").write_text(f"{SUB}  bad: {{{FAIL}, when: not tests.passed, output: {{log: a}}}}")
    (tmp_path / "push.yaml").write_text(f"{SUB}  push: {{{PUSH}}}")
    found = []
    try:
        load_text(text_of(written(nodes)), str(tmp_path))
    except InvalidWorkflow as error:
        found = error.problems
    assert [each.message for each in found if each.code != "unhandled_no"] == []
    assert " ".join(name for each in found for name in each.message.split('"')[1:4:2]) == refused


@pytest.mark.parametrize(
    ("case", "fixes"),
    [
        ("a read of a loop that gave up", ['add loop to the needs of "done"', "always", "read loop.passed"]),
        ("a push in a block that reads", ['add tests to the needs of "push"', "always", "read tests.passed"]),
        (
            "an until that ignores a check",
            ['add lint.passed to the until of "l"', 'add l to the always of "done"'],
        ),
        ("a route that ignores a check", ["when: a.passed", 'read a.passed in "push"']),
    ],
)
def test_the_refusal_shows_how_to_stop_at_the_no_and_how_to_go_on(case, fixes):
    (problem,) = problems(written(CASES[case][0]))
    assert [fix for fix in fixes if fix not in problem.fix] == []
