"""Another node's `when` never removes a guard unnoticed."""

import pytest

from graphx.protocol.decisions import Answer

SHIP = "{type: command, sideEffect: external, %s, run: 'echo ship >> $OUTSIDE/ledger'}"


def test_a_check_after_a_step_that_is_switched_off_still_runs(local, ledger):
    report = local.run("""
    nodes:
      fix:
        type: loop
        max: 2
        nodes:
          mend: {type: command, when: round > 1, run: 'echo mend >> $OUTSIDE/ledger'}
          tests: {type: verifier, after: [mend], run: 'echo tests >> $OUTSIDE/ledger; false'}
      done: {type: terminal, outcome: success, needs: [fix]}
    """)
    assert (report["outcome"], ledger()) == (None, ["tests", "mend", "tests"])
    assert report["checks"] == {f"fix[{round}]/tests": "said no: exit code 1" for round in (1, 2)}


def test_an_approval_after_a_step_that_is_switched_off_is_still_asked(local, ledger):
    parked = local.run(f"""
    nodes:
      fix:
        type: loop
        max: 2
        nodes:
          mend: {{type: command, when: round > 1, run: 'true'}}
          ok: {{type: approval, after: [mend]}}
      ship: {SHIP % "needs: [fix]"}
      done: {{type: terminal, outcome: success, needs: [ship]}}
    """)
    assert (parked["status"], ledger()) == ("waiting", [])
    assert (local.decide(parked["run"], Answer("fix[1]/ok", True))["outcome"], ledger()) == (
        "success",
        ["ship"],
    )


def test_nothing_is_shipped_or_called_a_success_after_only_what_was_switched_off(local, ledger):
    report = local.run(f"""
    nodes:
      build: {{type: command, when: 1 > 2, run: 'true'}}
      ship: {SHIP % "after: [build]"}
      done: {{type: terminal, outcome: success, after: [ship]}}
    """)
    assert (report["error"]["code"], ledger()) == ("no_terminal", [])


@pytest.mark.parametrize(
    ("key", "ending"),
    [
        ("""stdin: "{{ a.stdout | default(b.stdout) }}\"""", "skipped"),
        ("""stdin: "{{ a.stdout if a is defined else b.stdout }}\"""", "skipped"),
        ("when: a.passed | default(b.passed)", "skipped"),
        ("""stdin: "{{ a.stdout | default(b.stdout) | default('') }}\"""", "succeeded"),
        ("""stdin: "{{ inputs.words[0] }}\"""", "failed"),
    ],
)
def test_a_node_after_two_branches_that_are_off_stays_off_only_if_it_reads_one(local, key, ending):
    report = local.run(f"""
    inputs: {{words: {{type: array, items: {{type: string}}, default: []}}}}
    nodes:
      a: {{type: command, when: 1 > 2, run: 'true'}}
      b: {{type: command, when: 1 > 2, run: 'true'}}
      join:
        type: command
        after: [a, b]
        run: cat
        {key}
      done: {{type: terminal, outcome: success, after: [join]}}
    """)
    assert report["nodes"]["join"]["status"] == ending


def test_a_round_in_which_nothing_ran_does_not_pass(local):
    report = local.run("""
    nodes:
      fix: {type: loop, max: 2, nodes: {mend: {type: command, when: round > 2, run: 'true'}}}
      done: {type: terminal, outcome: success, needs: [fix]}
    """)
    fix = report["nodes"]["fix"]
    assert (report["outcome"], fix["passed"], fix["reason"]) == (None, False, "nothing ran in its last round")


LOST_TESTS = """
edit: {type: command, run: '%s'}
extra: {type: command, needs: [edit], when: 1 > 2, run: 'true'}
tests: {type: verifier, needs: [extra], run: 'false'}
"""


def in_block(keys, body):
    inner = "".join(f"      {line}\n" for line in body.strip().splitlines())
    block = "".join(f"    {key}\n" for key in keys)
    return f"nodes:\n  it:\n{block}    nodes:\n{inner}  done: {{type: terminal, outcome: success, needs: [it]}}"


@pytest.mark.parametrize(
    "keys",
    [
        ["type: worktree"],
        ["type: map", "over: [1]"],
        ["type: loop", "max: 2"],
        ["type: loop", "max: 1", "until: tests.passed | default(true)"],
    ],
    ids=["worktree", "map", "loop", "until"],
)
@pytest.mark.parametrize(("edit", "passes"), [("echo x >> new", False), ("true", True)])
def test_a_block_does_not_pass_if_its_edit_lost_every_verifier(local, keys, edit, passes):
    report = local.run(in_block(keys, LOST_TESTS % edit))
    assert (report["nodes"]["it"]["passed"], report["outcome"] == "success") == (passes, passes)
    assert "switched off: extra was switched off" in report["checks"].values()


def test_a_later_round_without_a_verifier_does_not_clear_a_failing_edit(local):
    body = """
edit: {type: command, when: round == 1, run: 'touch new'}
tests: {type: verifier, needs: [edit], run: 'false'}
note: {type: command, sideEffect: none, run: 'true'}
"""
    assert local.run(in_block(["type: loop", "max: 2"], body))["nodes"]["it"]["passed"] is False


def at_top(body, *more):
    return "nodes:\n" + "".join(f"  {line}\n" for line in (*body.strip().splitlines(), *more))


@pytest.mark.parametrize(
    "ending",
    [
        ["done: {type: terminal, outcome: success, needs: [edit], after: [tests]}"],
        [
            "done: {type: terminal, outcome: success, needs: [edit]}",
            "bad: {type: terminal, outcome: failure, when: not tests.passed}",
        ],
        [
            f"ship: {SHIP % 'needs: [edit], after: [tests]'}",
            "done: {type: terminal, outcome: success, needs: [ship]}",
        ],
    ],
    ids=["terminal", "failure terminal", "external"],
)
def test_a_guarded_step_does_not_go_ahead_on_an_edit_that_lost_every_verifier(local, ledger, ending):
    report = local.run(at_top(LOST_TESTS % "touch new", *ending))
    assert (report["error"]["code"], ledger()) == ("unguarded", [])
    assert "edit changed files" in report["error"]["message"]


@pytest.mark.parametrize(
    "body",
    [
        LOST_TESTS % "touch new" + "other: {type: verifier, needs: [edit], run: 'true'}",
        "edit: {type: command, run: 'touch new'}\n"
        "tests: {type: verifier, needs: [edit], when: 1 > 2, run: 'false'}\n"
        "other: {type: gate, condition: true}",
    ],
    ids=["another verifier ran", "its own when"],
)
def test_a_verifier_that_was_left_out_on_purpose_or_is_not_the_only_one_is_named(local, body):
    report = local.run(
        at_top(body, "done: {type: terminal, outcome: success, needs: [edit, other], after: [tests]}")
    )
    assert report["outcome"] == "success"
    assert report["checks"]["tests"].startswith("switched off")


@pytest.mark.parametrize(("other_is_asked", "shipped"), [("false", []), ("true", ["ship"])])
def test_an_approval_that_another_node_switched_off_stops_a_shipment(local, ledger, other_is_asked, shipped):
    report = local.run(f"""
    nodes:
      edit: {{type: command, run: 'touch new'}}
      preview: {{type: command, needs: [edit], when: 1 > 2, run: 'true'}}
      ok: {{type: approval, needs: [preview]}}
      other: {{type: approval, needs: [edit], when: {other_is_asked}}}
      ship: {SHIP % "needs: [edit], after: [ok, other]"}
      done: {{type: terminal, outcome: success, needs: [ship]}}
    """)
    if shipped:
        report = local.decide(report["run"], Answer("other", True))
    assert (report["error"] and report["error"]["code"], ledger()) == (
        None if shipped else "unguarded",
        shipped,
    )


def test_an_edit_of_an_earlier_round_does_not_ship_without_its_verifier(local, ledger):
    report = local.run(f"""
    nodes:
      fix: {{type: loop, max: 2, until: round == 2, nodes: {{edit: {{type: command, run: 'touch new'}}}}}}
      extra: {{type: command, when: 1 > 2, run: 'true'}}
      tests: {{type: verifier, needs: [fix, extra], run: 'false'}}
      ship: {SHIP % "needs: [fix], after: [tests]"}
      done: {{type: terminal, outcome: success, needs: [ship]}}
    """)
    assert (report["error"]["code"], ledger()) == ("unguarded", [])
