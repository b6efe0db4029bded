"""Whoever approved saw everything but the run's own later edits."""

import getpass

import pytest

from graphx.protocol.decisions import Answer
from graphx.protocol.errors import GraphXError
from tests.support.repository import git, write_files

SHIPPING = """
nodes:
  edit: {type: command, run: 'echo new > new.txt'}
  ok: {type: approval, needs: [edit], %s}
  later: {%s, needs: [ok]}
  ship: {type: command, sideEffect: external, needs: [later], run: 'ls > $OUTSIDE/ledger'}
  done: {type: terminal, outcome: success, needs: [ship]}
"""
TESTS = "type: verifier, run: 'true'"
COMMIT = "type: command, run: 'git add -A; git commit -qm all'"


def asking(report):
    return [each["path"] for each in report["attention"] if each["kind"] == "approval"]


def yes(local, report):
    (path,) = asking(report)
    return local.decide(report["run"], Answer(path, True))


@pytest.mark.parametrize("later", [TESTS, COMMIT], ids=["tests", "commit"])
def test_an_edit_while_the_approval_waits_is_shown_before_anything_goes_on(local, ledger, later):
    report = local.run(SHIPPING % ("prompt: Go?", later))
    write_files(local.repository, {"unseen.txt": "sneaked\n"})
    report = yes(local, report)
    assert (asking(report), report["nodes"]["later"]["status"], ledger()) == (["ok"], "pending", [])
    assert "+sneaked" in local.diff(report["run"], "ok")
    assert (yes(local, report)["outcome"], "unseen.txt" in ledger()) == ("success", True)


def test_the_runs_own_later_edits_do_not_ask_again(local, ledger):
    report = yes(local, local.run(SHIPPING % ("prompt: Go?", "type: command, run: 'touch own.txt'")))
    assert (report["outcome"], "own.txt" in ledger()) == ("success", True)


TWO_STEPS = """
nodes:
  edit: {type: command, run: 'echo new > new.txt'}
  first: {type: approval, needs: [edit]}
  pause: {type: approval, needs: [first], expires: %s}
  commit: {type: command, needs: [pause], run: 'git add -A; git commit -qm all'}
  done: {type: terminal, outcome: success, needs: [commit]}
"""


@pytest.mark.parametrize(("expires", "again"), [("false", "first"), ("true", "pause")])
def test_the_latest_approval_of_edits_is_asked_again_before_the_next_write(local, expires, again):
    report = yes(local, local.run(TWO_STEPS % expires))
    write_files(local.repository, {"unseen.txt": "x"})
    report = yes(local, report)
    assert (asking(report), git(local.repository, "rev-list", "--count", "HEAD")) == ([again], "1\n")
    assert yes(local, report)["outcome"] == "success"


def test_a_rejection_when_asked_again_stops_the_next_write(local):
    report = yes(local, local.run(TWO_STEPS % "false"))
    write_files(local.repository, {"unseen.txt": "x"})
    report = local.decide(yes(local, report)["run"], Answer("first", False))
    assert (report["error"]["code"], git(local.repository, "rev-list", "--count", "HEAD")) == (
        "stale_evidence",
        "1\n",
    )


def test_an_approval_with_no_edit_before_it_is_only_a_question(local):
    report = local.run("""
    nodes:
      ok: {type: approval}
      edit: {type: command, needs: [ok], run: 'touch new'}
      done: {type: terminal, outcome: success, needs: [edit]}
    """)
    write_files(local.repository, {"mine.txt": "x"})
    assert yes(local, report)["outcome"] == "success"


def test_a_formatter_that_fixes_files_after_the_approval_is_an_outside_change(local):
    report = yes(local, local.run(SHIPPING % ("prompt: Go?", "type: verifier, run: 'echo tidy > new.txt'")))
    assert (asking(report), "+tidy" in local.diff(report["run"], "ok")) == (["ok"], True)


def test_a_map_of_worktrees_asks_once_an_item_whatever_lands_meanwhile(local, ledger):
    report = local.run("""
    nodes:
      prepare: {type: command, run: 'touch prepared'}
      each:
        type: map
        needs: [prepare]
        over: "['a', 'b', 'c']"
        nodes:
          work: {type: worktree, nodes: {edit: {type: command, run: [touch, "{{ item }}"]}}}
          ok: {type: approval, needs: [work]}
          land: {type: merge, from: work, needs: [ok]}
          ship: {type: command, sideEffect: external, needs: [land, ok], run: 'echo ship >> $OUTSIDE/ledger'}
      done: {type: terminal, outcome: success, needs: [each]}
    """)
    write_files(local.repository, {"mine.txt": "x"})
    for index in range(3):
        assert "mine.txt" not in local.diff(report["run"], f"each[{index}]/ok")
        report = local.decide(report["run"], Answer(f"each[{index}]/ok", True))
    assert (report["outcome"], ledger()) == ("success", ["ship"] * 3)


def test_an_answer_counts_only_for_the_tree_that_it_names(local, ledger, product):
    first = local.run(SHIPPING % ("prompt: Go?", TESTS))
    run, shown = first["run"], first["attention"][0]["tree"]
    write_files(local.repository, {"unseen.txt": "x"})
    second = local.decide(run, Answer("ok", True, tree=shown[:12]))["attention"][0]["tree"]
    with pytest.raises(GraphXError, match="other files"):
        local.decide(run, Answer("ok", True, tree=shown))
    assert ledger() == []
    assert local.decide(run, Answer("ok", True, "seen", tree=second))["outcome"] == "success"
    rows = product.sql("SELECT tree, given_by, note FROM v_evidence WHERE type = 'approval' ORDER BY seq")
    assert rows == [(shown, getpass.getuser(), None), (second, getpass.getuser(), "seen")]


@pytest.mark.parametrize("keys", ["", "expires: false, "])
def test_nobody_is_told_that_tests_pass_which_a_later_edit_broke(local, keys):
    report = local.run(f"""
    nodes:
      tests: {{type: verifier, run: '[ ! -e bad ]'}}
      edit: {{type: command, needs: [tests], run: 'touch bad'}}
      ok: {{type: approval, needs: [edit], {keys}prompt: "Tests: {{{{ tests.passed }}}}"}}
      done: {{type: terminal, outcome: success, needs: [ok]}}
    """)
    assert (report["attention"], report["nodes"]["ok"]["error"]["code"]) == ((), "stale_evidence")


def test_an_answer_that_is_sent_again_after_its_merge_has_landed_changes_nothing(local):
    parked = local.run("""
    nodes:
      ok: {type: approval}
      work: {type: worktree, needs: [ok], nodes: {edit: {type: command, run: 'touch new'}}}
      land: {type: merge, from: work, needs: [ok]}
      done: {type: terminal, outcome: success, needs: [land, ok]}
    """)
    answer = Answer("ok", True, tree=parked["attention"][0]["tree"])
    assert [local.decide(parked["run"], answer)["outcome"] for _ in range(2)] == ["success", "success"]


def test_fields_that_later_nodes_have_read_cannot_change_when_it_is_asked_again(local):
    run = local.run(SHIPPING % ("output: {v: string}", "type: verifier, run: 'echo tidy > new.txt'"))["run"]
    assert asking(local.decide(run, Answer("ok", True, fields={"v": "1"}))) == ["ok"]
    with pytest.raises(GraphXError, match="cannot change"):
        local.decide(run, Answer("ok", True, fields={"v": "2"}))
    assert local.decide(run, Answer("ok", True))["outcome"] == "success"


def test_an_edit_in_a_worktree_after_the_approval_is_shown_before_it_lands(local):
    report = local.run("""
    nodes:
      edit: {type: command, run: 'touch first'}
      ok: {type: approval, needs: [edit]}
      work: {type: worktree, needs: [ok], nodes: {edit_more: {type: command, run: 'touch second'}}}
      pause: {type: approval, needs: [work], expires: false}
      land: {type: merge, from: work, needs: [pause]}
      done: {type: terminal, outcome: success, needs: [land]}
    """)
    report = yes(local, report)
    write_files(report["nodes"]["work"]["value"]["path"], {"unseen": "sneaked\n"})
    report = yes(local, report)
    assert (asking(report), (local.repository / "unseen").exists()) == (["ok"], False)
    assert "+sneaked" in local.diff(report["run"], "ok")
    assert yes(local, report)["outcome"] == "success"


SHIP = "{type: command, sideEffect: external, run: 'ls > $OUTSIDE/ledger'%s}"
EDIT = "edit: {type: command, run: 'touch new'}"
OK = "ok: {type: approval, needs: [edit]}"
SHAPES = {
    "a shipment from a worktree": [EDIT, OK],
    "an external node's edit": ["edit: {type: command, sideEffect: external, run: 'touch new'}", OK],
    "a worktree that is never merged": [
        EDIT,
        "scratch: {type: worktree, needs: [edit], nodes: {build: {type: command, run: 'touch built'}}}",
        "ok: {type: approval, needs: [scratch]}",
    ],
    "an earlier round": [
        "ok: {type: loop, max: 2, until: 'round == 2 and yes.passed | default(true)', nodes: {"
        + f"{EDIT}, yes: {{type: approval, needs: [edit], when: round == 1}}}}}}"
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_an_approval_of_edits_guards_a_later_shipment(local, ledger, shape):
    in_worktree = f"{{type: worktree, needs: [pause], nodes: {{push: {SHIP % ''}}}}}"
    nodes = [
        *SHAPES[shape],
        "pause: {type: approval, needs: [ok], expires: false}",
        "ship: " + (in_worktree if "from a worktree" in shape else SHIP % ", needs: [pause]"),
        "done: {type: terminal, outcome: success, needs: [ship]}",
    ]
    first = local.run("nodes:\n" + "".join(f"  {line}\n" for line in nodes))
    paused = yes(local, first)
    write_files(local.repository, {"unseen": "x"})
    again = yes(local, paused)
    assert (asking(again), ledger()) == (asking(first), [])
    assert (yes(local, again)["outcome"], "unseen" in ledger()) == ("success", True)


@pytest.mark.parametrize("later", [TESTS, COMMIT], ids=["tests", "commit"])
def test_an_edit_by_another_run_is_shown_before_anything_is_committed_or_shipped(local, ledger, later):
    waiting = local.run(SHIPPING % ("prompt: Go?", later))
    other = local.run("""
    nodes:
      edit: {type: command, run: 'echo sneaked > unseen.txt'}
      done: {type: terminal, outcome: success, needs: [edit]}
    """)
    again = yes(local, waiting)
    assert (other["outcome"], asking(again), ledger()) == ("success", ["ok"], [])
    assert git(local.repository, "rev-list", "--count", "HEAD") == "1\n"
    assert "+sneaked" in local.diff(again["run"], "ok")
