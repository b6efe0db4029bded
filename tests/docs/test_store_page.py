"""The page on the store lists the real columns, and each of its queries finds something in `sqlite3`."""

import os
import re
import subprocess
from pathlib import Path

from tests.support.codex import CodexHome
from tests.support.scripted_model import ScriptedModel, steps

PAGE = (Path(__file__).parents[2] / "docs" / "store.md").read_text()


def test_the_views_have_the_listed_columns(product):
    listed = {
        view: re.findall(r"`(\w+)`", names) for view, names in re.findall(r"(?m)^\| `(v_\w+)` \| (.*)", PAGE)
    }
    views = [name for (name,) in product.sql("SELECT name FROM sqlite_master WHERE type = 'view'")]
    assert listed == {view: [row[1] for row in product.sql(f"PRAGMA table_info({view})")] for view in views}


def test_every_query_answers(product, local):
    with ScriptedModel(steps("touch new")) as model, CodexHome(product.folder / "user", model) as codex:
        os.environ.update(codex.environment)
        local.run("""
        nodes:
          edit: {type: agent, prompt: Edit}
          tests: {type: verifier, run: 'echo no; exit 1', settles: edit}
          lint: {type: verifier, always: [tests], run: 'true'}
          flaky: {type: command, needs: [lint], run: 'exit 1', onFailure: continue}
          lost: {type: command, always: [flaky], run: 'kill -9 $$'}
          done: {type: terminal, outcome: success, needs: [lost]}
        """)
    queries = re.findall(r"(?s)```sql\n(.*?)```", PAGE)
    assert queries
    for query in queries:
        assert subprocess.check_output(["sqlite3", "-readonly", product.home / "graphx.db", query]), query
