"""A secret that a command puts in a file's name is stored and shown like any other."""

import json

import pytest

from tests.branches.scenes import checked, on_branch
from tests.secrets.conftest import TOKEN
from tests.support.repository import git, write_files

NAMING = """
secrets: [TOKEN]
nodes:
  work:
    type: worktree
    nodes:
      edit: {type: command, run: 'mkdir dist; touch "$TOKEN.txt" "dist/$TOKEN.bin"'}
      check: {type: verifier, run: 'touch "$TOKEN.log"', needs: [edit]}
  land: {type: merge, from: work, commit: Add}
  tell: {type: command, run: 'cat > $OUTSIDE/told', stdin: "{{ land.files[0] }}"}
  done: {type: terminal, outcome: success, needs: [tell]}
"""


def test_a_secret_in_a_files_name_reaches_the_next_node_and_neither_the_store_nor_the_report(local, token):
    write_files(local.repository, {".git/info/exclude": "dist\n"})
    report = local.run(NAMING)
    assert (local.outside / "told").read_text() == f"{TOKEN}.txt"
    assert report["putAside"] and TOKEN not in json.dumps(report)
    tables = local.product.sql("SELECT name FROM sqlite_master WHERE type = 'table'")
    assert TOKEN not in repr([local.product.sql(f"SELECT * FROM {name}") for (name,) in tables])


@pytest.mark.slow
def test_a_secret_in_the_name_of_a_file_that_puts_a_pass_in_doubt_is_not_stored(local, token):
    write_files(local.repository, {f"{TOKEN}.js": "old"})
    git(local.repository, "add", "-A")
    git(local.repository, "commit", "-m", "Add")
    dump = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).iterdump())"
    write_files(local.outside, {"dump.py": dump, "checkout": str(local.repository)})
    store = local.product.home / "graphx.db"
    # The doubt is stored only from one try to the next.
    check = f"cd $OUTSIDE; cat $(cat checkout)/$TOKEN.js; python3 dump.py {store} >> stored"
    on_branch(local, "secrets: [TOKEN]\n" + checked("echo new > $TOKEN.js", check))
    stored = (local.outside / "stored").read_text()
    assert '"finding"' in stored and TOKEN not in stored
