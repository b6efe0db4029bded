"""A secret that a command puts in a file's name is stored and shown like any other."""

import json

from tests.secrets.conftest import TOKEN
from tests.support.repository import write_files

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
