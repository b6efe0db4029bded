"""What a verifier or another reader may do to the files, and what becomes of a change that it did not make."""

import sqlite3
import subprocess

import pytest

from graphx.protocol.decisions import Resolve, Resume
from tests.support.repository import git, write_files

CHECKED = """
nodes:
  edit: {type: command, run: '%s'}
  tests: {type: verifier, run: '%s', %s}
  done: {type: terminal, outcome: success, needs: [tests]}
"""
BREAK = "echo broken > README.md; touch new"
REPORT = "echo run >> $OUTSIDE/ledger; date +%s%N > "


@pytest.mark.parametrize("wait", ["needs: [edit]", "settles: edit"])
@pytest.mark.parametrize(
    ("undo", "named"),
    [
        ("git checkout -q -- .", "README.md"),
        ("git stash -qu", "README.md, new"),
        ("git clean -qf", "new"),
        ("git checkout -q old", "HEAD"),
    ],
)
def test_a_verifier_that_undoes_the_work_fails_and_says_what_it_undid(local, undo, named, wait):
    git(local.repository, "branch", "old")
    report = local.run(CHECKED % (BREAK, undo, wait))
    assert (report["status"], report["nodes"]["tests"]["attempts"]) == ("failed", 1)
    assert named in report["error"]["message"]


@pytest.mark.parametrize("block", ["type: loop, max: 2", "type: worktree"], ids=["checkout", "worktree"])
def test_a_verifier_that_checks_out_main_to_escape_a_committed_break_fails(local, block):
    git(local.repository, "switch", "-qc", "feature")
    edit = "{type: command, run: 'echo broken > README.md; git commit -qam Break'}"
    tests = "{type: verifier, needs: [edit], run: 'git checkout -q main; grep scratch README.md'}"
    report = local.run(f"""
    nodes:
      work: {{{block}, nodes: {{edit: {edit}, tests: {tests}}}}}
      done: {{type: terminal, outcome: success, needs: [work]}}
    """)
    assert (report["outcome"], report["error"]["code"]) == (None, "undeclared_mutation")
    assert "HEAD" in report["error"]["message"]


def test_work_that_a_verifier_undid_can_be_brought_back(local):
    report = local.run(CHECKED % (BREAK, "git checkout -q -- .", "needs: [edit]"))
    assert report["putAside"][0]["files"] == ("README.md",)
    local.client.recover(report["run"], "tests")
    assert (local.repository / "README.md").read_text() == "broken\n"


def test_a_report_is_no_part_of_the_work_in_this_run_or_the_next(local, ledger):
    for number in (1, 2):
        report = local.run(CHECKED % ("echo x >> new", REPORT + "out.dat", "needs: [edit]"))
        assert (report["outcome"], len(ledger())) == ("success", number)
        assert "out.dat" in report["checks"]["tests"]
        assert "out.dat" not in local.diff(report["run"])
    assert (local.repository / "out.dat").exists()


def test_a_report_that_the_agent_also_wrote_is_not_merged(local):
    report = local.run(f"""
    nodes:
      work:
        type: worktree
        nodes:
          edit: {{type: command, run: 'touch new junit.xml'}}
          tests: {{type: verifier, needs: [edit], run: '{REPORT}junit.xml'}}
      land: {{type: merge, from: work, commit: Land}}
      done: {{type: terminal, outcome: success, needs: [land]}}
    """)
    assert (report["outcome"], git(local.repository, "show", "--format=", "--name-only")) == (
        "success",
        "new\n",
    )


def test_a_formatter_is_reported(local):
    report = local.run(CHECKED % ("echo messy > new", "echo tidy > new", "needs: [edit]"))
    assert (report["outcome"], report["checks"]) == (
        "success",
        {"tests": "it passed on its second try, after new changed"},
    )


SAVES = "[ -e $OUTSIDE/calm ] || echo saved >> README.md"


@pytest.mark.parametrize("keys", ["type: verifier", "type: command, sideEffect: none"])
def test_a_file_that_is_saved_under_a_reader_is_named_and_the_run_can_be_resumed(local, keys):
    report = local.run(
        f"nodes:\n  it: {{{keys}, run: '{SAVES}'}}\n  done: {{type: terminal, outcome: success, needs: [it]}}"
    )
    assert (report["status"], "README.md" in report["attention"][0]["message"]) == ("blocked", True)
    (local.outside / "calm").touch()
    assert local.decide(report["run"], Resume())["outcome"] == "success"


THIRD_TIME = "echo run >> $OUTSIDE/ledger; [ $(($(wc -l < $OUTSIDE/ledger) % 3)) = 0 ]"


@pytest.mark.parametrize(("most", "outcome"), [(3, "success"), (2, None)])
def test_a_verifier_is_retried_on_a_no_if_it_asks_and_is_called_flaky(local, ledger, most, outcome):
    report = local.run(
        CHECKED % ("true", THIRD_TIME, f"settles: edit, retry: {{maxAttempts: {most}, on: [exit_code]}}")
    )
    assert (report["outcome"], len(ledger()), report["nodes"]["tests"]["status"]) == (
        outcome,
        most,
        "succeeded",
    )
    assert report["checks"]["tests"].startswith("flaky" if outcome else "said no")


def test_a_flaky_verifier_is_retried_when_it_runs_again_too(local, ledger):
    report = local.run(f"""
    nodes:
      tests: {{type: verifier, run: '{THIRD_TIME}', retry: {{maxAttempts: 3, on: [exit_code]}}}}
      edit: {{type: command, needs: [tests], run: 'touch new'}}
      done: {{type: terminal, outcome: success, needs: [edit]}}
    """)
    assert (report["outcome"], len(ledger())) == ("success", 6)


LATE = """
nodes:
  tests: {type: verifier, run: 'ls; %s'}
  edit: {type: command, needs: [tests], run: 'touch late'}
  done: {type: terminal, outcome: success, needs: [edit], output: {revision: "{{ tests.revision }}"}}
"""


@pytest.mark.parametrize(("script", "passed"), [("true", True), ("[ ! -e late ]", False)])
def test_the_report_and_the_views_show_the_check_that_counted(local, product, script, passed):
    report = local.run(LATE % script)
    tests, (_, second) = report["nodes"]["tests"], local.client.attempts(report["run"], "tests")
    assert (tests["passed"], tests["value"]["revision"], "late" in tests["value"]["log"]) == (
        passed,
        second.before,
        True,
    )
    assert report["output"] == ({"revision": second.before} if passed else None)
    query = "SELECT passed, json_extract(value, '$.revision') FROM v_nodes WHERE path = 'tests'"
    assert product.sql(query) == [(passed, second.before)]
    assert product.sql("SELECT verdict, tree, place FROM v_evidence ORDER BY seq")[1:] == [
        ("passed" if passed else "failed", second.before, str(local.repository))
    ]


def test_an_override_names_who_gave_it_and_evidence_is_only_ever_added(local, product):
    run = local.run(LATE % "[ ! -e late ] || exit 127")["run"]
    assert local.decide(run, Resolve("done", "accept"))["outcome"] == "success"
    user = subprocess.check_output(["id", "-un"], text=True).strip()
    assert product.sql("SELECT given_by FROM v_evidence ORDER BY seq") == [(None,), (user,)]
    for statement in ("UPDATE evidence SET verdict = 'passed'", "DELETE FROM evidence"):
        with pytest.raises(sqlite3.IntegrityError):
            product.sql(statement)


ONCE = "[ -e $OUTSIDE/saved ] || { touch $OUTSIDE/saved; echo bad > $NAME; sleep 0.01; }"
CREATES = """
nodes:
  work:
    type: worktree
    nodes:
      edit: {type: command, run: 'touch new'}
      tests: {type: verifier, needs: [edit], run: 'sh $OUTSIDE/check'}
  land: {type: merge, from: work}
  done: {type: terminal, outcome: success, needs: [land]}
"""


def test_a_source_file_that_appears_once_during_a_check_is_checked_too(local):
    write_files(local.outside, {"check": f"NAME=notes.md; [ ! -e $NAME ] || exit 1; {ONCE}"})
    report = local.run(CREATES)
    assert (report["outcome"], report["nodes"]["work/tests"]["passed"]) == (None, False)


@pytest.mark.parametrize(
    "script", ["echo same > notes.md", f"NAME=notes.txt; {ONCE}"], ids=["each time", "once"]
)
def test_what_passed_for_a_report_is_not_merged_and_can_be_recovered(local, script):
    write_files(local.outside, {"check": script})
    report = local.run(CREATES)
    assert (report["outcome"], report["nodes"]["land"]["value"]["files"]) == ("success", ["new"])
    assert report["putAside"][0]["files"][0].startswith("notes.")


def test_a_formatted_file_of_the_work_is_no_report_though_one_had_its_name(local):
    local.run(CHECKED % ("true", "echo x > helper.py", "needs: [edit]"))
    (local.repository / "helper.py").unlink()
    report = local.run(CHECKED % ("echo messy > helper.py", "sed -i s/messy/tidy/ helper.py", "needs: [edit]"))
    assert (report["outcome"], "+tidy" in local.diff(report["run"])) == ("success", True)


def test_a_file_of_the_user_that_goes_during_a_check_is_put_aside_and_fails_nothing(local):
    write_files(local.repository, {".notes.swp": "draft"})
    report = local.run(CHECKED % ("true", "rm -f .notes.swp", "needs: [edit]"))
    assert (report["outcome"], report["putAside"][0]["files"]) == ("success", (".notes.swp",))


def test_a_reader_beside_a_verifier_is_not_blamed_for_its_report(local):
    report = local.run("""
    nodes:
      tests: {type: verifier, run: 'until [ -e $OUTSIDE/began ]; do sleep 0.01; done; touch junit.xml'}
      scan:
        type: command
        sideEffect: none
        run: 'touch $OUTSIDE/began; until [ -e $OUTSIDE/judged ]; do sleep 0.01; done'
      signal: {type: command, sideEffect: none, needs: [tests], run: 'touch $OUTSIDE/judged'}
      done: {type: terminal, outcome: success, needs: [signal, scan]}
    """)
    assert report["outcome"] == "success"
