"""A mutation that is killed halfway, and each way out."""

import pytest

from tests.recovery import scenes
from tests.recovery.scenes import EDIT, finish, gated, leases, ledger, open_gate
from tests.support.product import kill
from tests.support.repository import git, write_files


def test_work_killed_with_its_host_is_ambiguous_and_neither_resume_nor_cancel_clears_that(product):
    run, _ = scenes.start(
        product, scenes.one_node(gated("edit", "echo half > edit.txt"), retry={"maxAttempts": 3})
    )
    scenes.wait_for_ledger(product, "edit")
    kill(*product.processes())
    open_gate(product, "edit")

    report = product.json("resume", run, code=4)
    (need,) = report["attention"]
    assert (report["status"], need["kind"], need["path"]) == ("ambiguous", "ambiguous", "work")
    assert "+++ b/edit.txt\n@@ -0,0 +1 @@\n+half\n" in scenes.paste(product, need["commands"][0]).stdout
    assert product.json("cancel", run)["status"] == "ambiguous"
    assert leases(product) == [(run, "work", "write")]

    product.cli("resolve", run, "work", "retry")
    product.wait_for_run(run, "cancelled")
    assert (ledger(product), leases(product)) == (["edit"], [])


@pytest.mark.parametrize(
    ("action", "status", "times", "text"),
    [
        ("accept", "succeeded", 1, "half\n"),
        ("retry", "succeeded", 2, "half\nhalf\nwhole\n"),
        ("restore", "succeeded", 2, "half\nwhole\n"),
        ("fail", "failed", 1, "half\n"),
    ],
)
def test_each_resolution_does_what_it_says(product, action, status, times, text):
    run, _ = scenes.ambiguous(product, EDIT)
    open_gate(product, "edit")
    product.cli("resolve", run, "work", action)
    product.wait_for_run(run, status)
    assert (product.repository / "edit.txt").read_text() == text
    assert (ledger(product), leases(product)) == (["edit"] * times, [])


def test_a_codex_turn_killed_with_its_server_is_ambiguous_and_is_retried_in_a_new_thread(product, codex):
    run, host = scenes.start(product, scenes.one_agent(gated("edit", "echo half >> a", "echo whole >> a")))
    scenes.wait_for_ledger(product, "edit")
    kill(*codex.private_servers())
    assert finish(host, code=4)["status"] == "ambiguous"
    assert (leases(product), product.processes()) == ([(run, "work", "write")], [])

    open_gate(product, "edit")
    product.cli("resolve", run, "work", "restore")
    product.wait_for_run(run, "succeeded")
    assert (product.repository / "a").read_text() == "half\nwhole\n"
    assert product.sql("SELECT count(DISTINCT thread_id) FROM v_attempts") == [(2,)]


def test_a_restore_is_refused_once_head_has_moved(product):
    run, _ = scenes.ambiguous(product, EDIT)
    git(product.repository, "commit", "--quiet", "--allow-empty", "--message=Meanwhile")
    assert product.json("resolve", run, "work", "restore", code=2)["error"]["code"] == "head_moved"
    assert (product.repository / "edit.txt").read_text() == "half\n"
    assert leases(product) == [(run, "work", "write")]
    assert product.sql("SELECT status FROM v_runs") == [("ambiguous",)]


def test_staged_unstaged_and_untracked_work_survive_a_run_a_restore_and_a_merge(product):
    repository = product.repository
    write_files(repository, {"both.txt": "committed\n", ".gitignore": "*.log\n"})
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "--message=More")
    write_files(repository, {"both.txt": "staged\n", "new.txt": "staged\n"})
    git(repository, "add", "--all")
    mine = {
        "both.txt": "unstaged\r\n",
        "README.md": "unstaged\n",
        "loose/a.txt": "untracked\n",
        "a.log": "ignored\n",
    }
    write_files(repository, mine)
    status, staged = git(repository, "status", "--short"), git(repository, "diff", "--cached")

    wreck = "[ -e $OUTSIDE/edit.open ] || { rm -r loose new.txt; echo wrecked | tee both.txt > README.md; }"
    text = f"""
    nodes:
      work: {{type: command, run: '{gated("edit", wreck)}'}}
      tree:
        type: worktree
        needs: [work]
        nodes:
          edit: {{type: command, run: 'cat both.txt loose/a.txt > merged.txt'}}
      land: {{type: merge, from: tree, commit: Land it}}
      done: {{type: terminal, outcome: success, needs: [land]}}
    """
    run, _ = scenes.ambiguous(product, text)
    assert not (repository / "loose").exists()
    open_gate(product, "edit")
    product.cli("resolve", run, "work", "restore")
    product.wait_for_run(run, "succeeded")

    assert {name: (repository / name).read_bytes().decode() for name in mine} == mine
    assert (git(repository, "status", "--short"), git(repository, "diff", "--cached")) == (status, staged)
    assert git(repository, "show", "--name-only", "--format=%s").split() == ["Land", "it", "merged.txt"]
    assert (repository / "merged.txt").read_bytes() == b"unstaged\r\nuntracked\n"
    assert git(repository, "stash", "list") == ""
