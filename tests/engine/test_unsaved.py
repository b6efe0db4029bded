"""What no revision holds is not lost, leaked or repeated unnoticed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from graphx.protocol.decisions import Resolve
from tests.support.repository import git, make_repository, write_files


def run(local, keys):
    done = "done: {type: terminal, outcome: success, needs: [it]}"
    return local.run(f"nodes:\n  it: {{type: command, {keys}}}\n  {done}")


def test_an_ignored_file_that_clashes_is_recovered_where_git_cannot_add_it(local):
    write_files(local.repository, {".git/info/exclude": ".env\n", "app/.env": "KEY=1\n"})
    report = run(local, "protect: [.env], run: 'echo b > app/.env'")
    write_files(local.repository, {"app/.env": "KEY=3\n"})
    first, again = (local.client.recover(report["run"], "it").beside for _ in range(2))
    assert first == again
    assert Path(first["app/.env"]).read_text() == "KEY=1\n"
    assert git(local.repository, "status", "--short") == ""


@pytest.mark.parametrize(
    ("glob", "script", "is_caught"),
    [
        ("node_modules/**", "echo b > node_modules/x/i.js", True),
        ("node_modules/", "mkdir node_modules/y; touch node_modules/y/new", True),
        ("venv/**", "rm venv/lib.py", True),
        ("node_modules/**", "true", False),
        ("*.js", "echo b > node_modules/x/i.js", False),
    ],
)
def test_protect_covers_a_cache_that_it_names(local, glob, script, is_caught):
    files = {"node_modules/x/i.js": "a", "venv/pyvenv.cfg": "", "venv/lib.py": "a"}
    write_files(local.repository, {".gitignore": "venv\n", **files})
    report = run(local, f"protect: ['{glob}'], run: '{script}'")
    assert (report["outcome"] != "success", "`protect` forbids" in str(report)) == (is_caught, is_caught)


@pytest.mark.parametrize(
    ("retry", "status", "tries"),
    [
        ("{maxAttempts: 2}", "ambiguous", 1),
        ("{maxAttempts: 1}", "failed", 1),
        ("{maxAttempts: 2, restore: true}", "failed", 2),
    ],
)
def test_a_program_killed_under_a_shell_is_not_retried_on_its_half_done_edit(
    local, ledger, retry, status, tries
):
    write_files(local.outside, {"edit": "echo half >> f; echo try >> $OUTSIDE/ledger; kill -9 $$"})
    report = run(local, f"retry: {retry}, run: 'sh $OUTSIDE/edit; exit $?'")
    assert (report["status"], len(ledger()), (local.repository / "f").read_text()) == (status, tries, "half\n")


ONCE = "[ -e $OUTSIDE/once ] || { touch $OUTSIDE/once; rm -rf inner; %s; }"


def test_a_restore_is_refused_until_a_deleted_nested_repository_is_there_again(local):
    make_repository(local.repository / "inner")
    started = run(local, f"run: '{ONCE % 'kill -9 $$'}'")["run"]
    report = local.decide(started, Resolve("it", "restore"))
    assert report["status"] == "ambiguous"
    assert "inner: its .git is gone" in report["attention"][0]["message"]
    git(local.repository, "init", "inner")
    assert local.decide(started, Resolve("it", "restore"))["outcome"] == "success"
    assert sorted(os.listdir(local.repository / "inner")) == [".git", "README.md"]


def test_a_retry_does_not_hide_the_loss_of_a_nested_repository(local):
    make_repository(local.repository / "inner")
    report = run(local, f"retry: {{maxAttempts: 3, restore: true}}, run: '{ONCE % 'false'}'")
    assert report["status"] == "failed"
    assert "inner: its .git is gone" in str(report)


def test_a_saved_diff_has_the_bytes_that_are_not_utf8_and_json_stays_text(local):
    started = run(local, r"""run: 'printf "caf\351\n" > f'""")["run"]
    patch = local.outside / "x.patch"
    with patch.open("wb") as file:
        command = [Path(sys.executable).with_name("graphx"), "diff", started]
        subprocess.run(command, stdout=file, env=local.product.environment, cwd=local.repository, check=True)
    git(local.repository, "apply", "--reverse", str(patch))
    assert not (local.repository / "f").exists()
    assert "caf\\ufffd" in local.product.cli("diff", started, "--json").stdout
