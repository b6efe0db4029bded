"""Worktrees and merges within a run."""

import shutil
from pathlib import Path

from graphx.protocol.decisions import Answer
from tests.support.repository import git, write_files

TWO_CHANGES = """
nodes:
  a:
    type: worktree
    nodes:
      edit: {type: command, run: '%s'}
      tests: {type: verifier, run: '! { [ -e a ] && [ -e clash ]; }', settles: edit}
  b:
    type: worktree
    nodes:
      edit: {type: command, run: '%s'}
      tests: {type: verifier, run: '! { [ -e a ] && [ -e clash ]; }', settles: edit}
  merge_a: {type: merge, from: a, after: [b]}
  merge_b: {type: merge, from: b, needs: [merge_a]}
  done: {type: terminal, outcome: success, needs: [merge_b]}
"""


def test_merged_worktrees_are_checked_together_and_removed(local, product):
    write_files(local.repository, {"mine.txt": "staged\n"})
    git(local.repository, "add", "mine.txt")
    report = local.run(TWO_CHANGES % ("touch a", "touch b"))
    assert (report["outcome"], report["worktrees"]) == ("success", {})
    assert git(local.repository, "status", "--short") == "A  mine.txt\n?? a\n?? b\n"
    assert git(local.repository, "worktree", "list").count("\n") == 1
    query = "SELECT count(*) FROM v_attempts WHERE type = 'verifier' AND workspace = ?"
    assert product.sql(query, str(local.repository)) == [(1,)]


def test_changes_that_pass_alone_and_fail_together_are_no_success(local):
    report = local.run(TWO_CHANGES % ("touch a", "touch clash"))
    assert (report["outcome"], report["error"]["code"]) == (None, "stale_evidence")


def test_a_conflict_changes_nothing_and_its_worktree_outlives_the_run(local):
    report = local.run(TWO_CHANGES % ("echo a > README.md", "echo b > README.md"))
    assert report["error"]["code"] == "merge_conflict"
    assert report["nodes"]["merge_b"]["value"]["conflicts"] == ["README.md"]
    assert (local.repository / "README.md").read_text() == "a\n"
    assert list(report["worktrees"]) == ["b"]
    assert Path(report["worktrees"]["b"], "README.md").read_text() == "b\n"


APPROVED = """
nodes:
  work:
    type: worktree
    nodes:
      edit: {type: command, run: 'echo new > new.txt'}
      tests: {type: verifier, run: '[ ! -e bad ]', settles: edit}
  ok: {type: approval, needs: [work], prompt: Merge?}
  land: {type: merge, from: work, needs: [ok]}
  done: {type: terminal, outcome: success, needs: [land, ok]}
"""


def test_an_approval_of_a_worktree_shows_its_diff_and_covers_the_merge(local):
    run = local.run(APPROVED)["run"]
    assert "+new" in local.diff(run, "ok")
    assert local.decide(run, Answer("ok", True))["outcome"] == "success"


def test_a_worktree_broken_after_its_tests_is_not_merged(local):
    parked = local.run(APPROVED)
    write_files(parked["nodes"]["work"]["value"]["path"], {"bad": ""})
    assert local.decide(parked["run"], Answer("ok", True))["error"]["code"] == "stale_evidence"
    assert not (local.repository / "new.txt").exists()


def test_a_vanished_worktree_is_a_clear_stop(local):
    parked = local.run("""
    nodes:
      work:
        type: worktree
        nodes:
          ok: {type: approval, prompt: Go?}
          edit: {type: command, needs: [ok], run: 'touch new.txt'}
      done: {type: terminal, outcome: success, needs: [work]}
    """)
    shutil.rmtree(local.product.home / "worktrees")
    report = local.decide(parked["run"], Answer("work/ok", True))
    assert (report["status"], report["error"]["code"]) == ("failed", "workspace_missing")
    assert not (local.repository / "new.txt").exists()


def test_a_search_path_of_the_node_that_names_the_checkout_leads_to_the_worktree(local):
    write_files(local.repository, {"src/app.py": "OK = True\n"})
    report = local.run(f"""
    nodes:
      work:
        type: worktree
        nodes:
          edit: {{type: command, run: 'echo "OK = False" > src/app.py'}}
          tests:
            type: verifier
            needs: [edit]
            env: {{PYTHONPATH: {local.repository}/src}}
            run: [python, -c, "import app; assert app.OK"]
      land: {{type: merge, from: work}}
      done: {{type: terminal, outcome: success, needs: [land]}}
    """)
    assert (report["outcome"], report["nodes"]["work/tests"]["value"]["log"].split()[-1]) == (
        None,
        "AssertionError",
    )
