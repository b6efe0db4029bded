"""What is stored is known by its bytes and its version. What a later release stored is not damaged."""

import hashlib
import sqlite3
from contextlib import closing

import pytest

from graphx.adapters.store import tables
from graphx.protocol.decisions import Answer
from graphx.protocol.errors import StoreError
from tests.recovery import scenes
from tests.recovery.scenes import finish, open_gate, start, wait_for_ledger

ORDERED = """
nodes:
  ask: {type: approval}
  show:
    type: command
    needs: [ask]
    sideEffect: none
    run: cat
    stdin: "{{ inputs.steps | keys | join(' ') }}"
  done: {type: terminal, outcome: success, needs: [show], output: {order: "{{ show.stdout }}", all: MAPPING}}
inputs: {steps: {type: object, default: MAPPING}}
"""


def edit(product, statement, *values):
    with closing(sqlite3.connect(product.home / "graphx.db", timeout=30)) as connection, connection:
        connection.execute(statement, values)


def test_workflows_that_differ_only_in_the_order_of_a_mapping_each_follow_their_own(local):
    runs = [local.run(ORDERED.replace("MAPPING", each))["run"] for each in ("{a: 1, b: 2}", "{b: 2, a: 1}")]
    # As another process, which has only what was stored.
    local.services.store.close()
    outputs = [local.decide(run, Answer("ask", True))["output"] for run in runs]
    assert [(each["order"], *each["all"]) for each in outputs] == [("a b", "a", "b"), ("b a", "b", "a")]
    for digest, ir in local.product.sql("SELECT digest, ir FROM workflows"):
        assert digest == "sha256:" + hashlib.sha256(ir.encode()).hexdigest()


def test_a_host_that_meets_a_later_schema_says_so_and_writes_nothing(product):
    run, host = start(product, scenes.EDIT)
    wait_for_ledger(product, "edit")
    edit(product, "UPDATE alembic_version SET version_num = '9999'")
    events = product.sql("SELECT count(*) FROM v_events")
    open_gate(product, "edit")
    error = finish(host, code=3)["error"]
    assert error["code"] == "store_newer" and "upgrade GraphX" in error["message"]
    assert product.sql("SELECT count(*) FROM v_events") == events
    edit(product, "UPDATE alembic_version SET version_num = ?", tables.SCHEMA_VERSION)
    assert product.json("resume", run)["nodes"]["work"]["attempts"] == 1


@pytest.mark.parametrize(("key", "version"), [('"patience":2,', 2), ("", 3)], ids=["key", "version"])
def test_a_workflow_that_a_later_release_stored_asks_for_an_upgrade(local, key, version):
    run = local.run(ORDERED.replace("MAPPING", "{}"))["run"]
    ((ir,),) = local.product.sql("SELECT ir FROM workflows")
    later = ir.replace('"kind":"approval"', key + '"kind":"approval"') + " "
    digest = "sha256:" + hashlib.sha256(later.encode()).hexdigest()
    edit(local.product, "INSERT INTO workflows VALUES (?, ?, ?)", digest, later, version)
    edit(local.product, "UPDATE runs SET digest = ?", digest)
    with pytest.raises(StoreError, match="upgrade GraphX") as raised:
        local.decide(run, Answer("ask", True))
    assert raised.value.code == "store_newer"


def test_each_table_has_the_columns_that_the_migrations_give_it(product):
    stored = {
        name: {column for (column,) in product.sql("SELECT name FROM pragma_table_info(?)", name)}
        for (name,) in product.sql("SELECT name FROM sqlite_master WHERE type = 'table'")
    }
    defined = [each for each in vars(tables).values() if isinstance(each, tables.TableClause)]
    assert {each.name: set(each.c.keys()) for each in defined} == stored
