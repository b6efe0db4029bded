"""Evidence belongs to a revision. Settlements, approvals, and changes that a node may not make."""

import pytest

from graphx.protocol.decisions import Answer, Cancel, Resolve, Resume
from graphx.protocol.errors import GraphXError
from tests.support.repository import write_files

LATE_EDIT = """
nodes:
  tests: {type: verifier, run: 'echo run >> $OUTSIDE/ledger; %s', expires: %s}
  edit: {type: command, needs: [tests], run: 'echo late > late.txt'}
  done: {type: terminal, outcome: success, needs: [edit]}
"""


def runs(local):
    return len((local.outside / "ledger").read_text().split())


def test_an_edit_after_the_tests_makes_them_run_again_before_success(local):
    report = local.run(LATE_EDIT % ("ls", "true"))
    assert (report["outcome"], runs(local)) == ("success", 2)
    assert "late.txt" in report["nodes"]["tests"]["value"]["log"]


def test_tests_that_no_longer_pass_end_in_stale_evidence(local):
    report = local.run(LATE_EDIT % ("[ ! -e late.txt ]", "true"))
    assert (report["outcome"], report["error"]["code"]) == (None, "stale_evidence")


def test_a_verifier_about_the_past_is_not_run_again(local):
    assert (local.run(LATE_EDIT % ("[ ! -e late.txt ]", "false"))["outcome"], runs(local)) == ("success", 1)


def test_a_tree_that_moves_during_the_second_run_blocks_until_resumed(local):
    report = local.run(LATE_EDIT % ("[ ! -e late.txt ] || [ -e $OUTSIDE/calm ] || echo x >> README.md", "true"))
    assert (report["status"], report["attention"][0]["kind"]) == ("blocked", "stale_evidence")
    (local.outside / "calm").touch()
    assert local.decide(report["run"], Resume())["outcome"] == "success"


def test_an_external_node_does_not_go_ahead_on_stale_evidence(local):
    report = local.run("""
    nodes:
      tests: {type: verifier, run: '[ ! -e late.txt ]'}
      edit: {type: command, needs: [tests], run: 'touch late.txt'}
      ship: {type: command, sideEffect: external, needs: [edit], run: 'touch $OUTSIDE/shipped'}
      done: {type: terminal, outcome: success, needs: [ship]}
    """)
    assert report["nodes"]["ship"]["error"]["code"] == "stale_evidence"
    assert not (local.outside / "shipped").exists()


APPROVAL = """
nodes:
  edit: {type: command, run: 'echo new > new.txt'}
  tests: {type: verifier, needs: [edit], run: 'echo run >> $OUTSIDE/ledger'}
  ok: {type: approval, needs: [tests], prompt: "Ship?", output: {version: string}}
  ship: {type: command, sideEffect: external, needs: [ok], run: [printf, "{{ ok.version }} {{ ok.note }}"]}
  done: {type: terminal, outcome: success, needs: [ship]}
  refused: {type: terminal, outcome: failure, when: not ok.passed}
"""


def test_an_approval_parks_shows_its_diff_and_takes_one_answer(local, product):
    parked = local.run(APPROVAL)
    run, yes = parked["run"], Answer("ok", True, "fine", {"version": "2"})
    assert (parked["status"], parked["hostAlive"], product.sql("SELECT * FROM v_leases")) == (
        "waiting",
        False,
        [],
    )
    assert "+new" in local.diff(run, "ok")
    with pytest.raises(GraphXError, match="version"):
        local.decide(run, Answer("ok", True))
    assert local.decide(run, yes)["nodes"]["ship"]["value"] == {"stdout": "2 fine"}
    assert local.decide(run, yes)["outcome"] == "success"
    with pytest.raises(GraphXError, match="final"):
        local.decide(run, Answer("ok", False))


def test_a_rejection_needs_no_fields(local):
    assert local.decide(local.run(APPROVAL)["run"], Answer("ok", False))["outcome"] == "failure"


@pytest.mark.parametrize(("again", "outcome"), [(True, "success"), (False, "failure")])
def test_an_edit_after_an_approval_asks_again_without_the_lease(local, product, again, outcome):
    run = local.run(APPROVAL)["run"]
    write_files(local.repository, {"sneaked.txt": "in"})
    asked = local.decide(run, Answer("ok", True, "", {"version": "2"}))
    assert (asked["status"], asked["attention"][0]["path"], runs(local)) == ("waiting", "ok", 2)
    assert product.sql("SELECT * FROM v_leases") == []
    assert "sneaked.txt" in local.diff(run, "ok")
    assert product.sql("SELECT count(*) FROM v_events WHERE kind = 'workspace.drift'") == [(1,)]
    assert local.decide(run, Answer("ok", again))["outcome"] == outcome


def test_two_approvals_wait_at_once_and_another_run_leaves_them_alone(local):
    text = """
    nodes:
      one: {type: approval, prompt: One?}
      two: {type: approval, prompt: Two?}
      done: {type: terminal, outcome: success, needs: [one, two]}
    """
    first, second = local.run(text), local.run(text)
    assert [each["path"] for each in local.decide(second["run"], Answer("two", True))["attention"]] == ["one"]
    assert local.decide(second["run"], Answer("one", True))["outcome"] == "success"
    assert local.report(first["run"]) == first


UNSETTLED = """
nodes:
  edit: {type: command, run: 'echo edit >> $OUTSIDE/ledger; touch new'}
  tests: {type: verifier, run: '$OUTSIDE/run-tests', settles: edit}
  done: {type: terminal, outcome: success, needs: [tests]}
"""


@pytest.mark.parametrize(
    ("decision", "status"),
    [
        (Resume(), "succeeded"),
        (Resolve("tests", "accept"), "succeeded"),
        (Resolve("tests", "fail"), "failed"),
        (Cancel(), "cancelled"),
    ],
)
def test_a_settlement_with_no_verdict_blocks_and_keeps_the_lease(local, product, decision, status):
    blocked = local.run(UNSETTLED)
    assert (blocked["status"], blocked["nodes"]["tests"]["passed"]) == ("blocked", None)
    assert product.sql("SELECT path, mode FROM v_leases") == [("edit", "write")]
    if decision == Resume():
        (local.outside / "run-tests").symlink_to("/usr/bin/true")
    assert local.decide(blocked["run"], decision)["status"] == status
    assert (product.sql("SELECT * FROM v_leases"), runs(local)) == ([], 1)


def test_nothing_comes_between_a_mutation_and_its_settlement(local):
    local.run("""
    maxParallel: 1
    nodes:
      edit: {type: command, run: 'echo edit >> $OUTSIDE/ledger'}
      other: {type: command, run: 'echo other >> $OUTSIDE/ledger'}
      tests: {type: verifier, run: 'echo tests >> $OUTSIDE/ledger', settles: edit}
      done: {type: terminal, outcome: success, needs: [tests, other]}
    """)
    assert (local.outside / "ledger").read_text().split() == ["edit", "tests", "other"]


def one_node(local, node):
    report = local.run(f"nodes:\n  it: {node}\n  done: {{type: terminal, outcome: success, needs: [it]}}")
    return report["nodes"]["it"]


@pytest.mark.parametrize(
    ("node", "code", "mention"),
    [
        ("{type: verifier, run: [no-such-program]}", "cannot_start", "no-such-program"),
        ("{type: verifier, run: no-such-program}", "cannot_start", "no-such-program"),
        ("{type: command, sideEffect: none, run: 'echo x > a.txt'}", "undeclared_mutation", "a.txt"),
        ("{type: command, sideEffect: none, run: git switch -qc other}", "undeclared_mutation", "HEAD"),
        ("{type: verifier, run: 'echo x >> README.md'}", "undeclared_mutation", "README.md"),
        ("{type: command, protect: ['*.md'], run: 'rm README.md'}", "protected_path", "README.md"),
        (
            "{type: command, protect: ['*.md'], retry: {maxAttempts: 2}, run: 'rm -f README.md'}",
            "protected_path",
            "README.md",
        ),
        ("{type: command, timeout: 0.05, run: sleep 60}", "timeout", "0.05s"),
    ],
)
def test_a_node_fails_and_names_the_cause(local, node, code, mention):
    error = one_node(local, node)["error"]
    assert error["code"] == code
    assert mention in error["message"]


def test_a_verifier_that_fixes_a_file_once_gets_one_more_try(local):
    node = one_node(local, "{type: verifier, run: 'echo formatted > README.md'}")
    assert (node["passed"], node["attempts"]) == (True, 2)


def test_a_verifier_that_times_out_has_given_a_verdict(local):
    node = one_node(local, "{type: verifier, timeout: 0.05, run: sleep 60}")
    assert (node["status"], node["passed"], node["value"]["timedOut"]) == ("succeeded", False, True)


def test_a_run_is_waiting_from_the_commit_that_asks(local, product):
    local.run(APPROVAL)
    kinds = [kind for (kind,) in product.sql("SELECT kind FROM v_events ORDER BY seq")]
    (asked,), (parked,) = product.sql("SELECT at FROM v_events WHERE kind IN ('node.waiting', 'run.waiting')")
    assert (kinds[-2:], asked) == (["node.waiting", "run.waiting"], parked)
