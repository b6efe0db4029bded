"""A look at a run reads what it shows, and shows what a reading of every node would."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import pytest
from pydantic_ai.models.test import TestModel

import graphx as library
from graphx.adapters.store import rows
from graphx.interfaces.cli import tree
from graphx.interfaces.mcp import pages
from graphx.interfaces.mcp.catalogue import Status
from graphx.interfaces.showing.snapshot import refresh_snapshot, take_snapshot
from graphx.protocol.decisions import Answer, Cancel

MAP = """
inputs: {items: {type: array, items: {type: integer}}, ask: {type: integer, default: -1}}
nodes:
  each:
    type: map
    over: inputs.items
    nodes:
      look: {type: gate, condition: 10 / item > 0}
      ask: {type: approval, when: index == inputs.ask}
  done: {type: terminal, outcome: success, needs: [each]}
"""
MACHINE = """
inputs: {steps: integer}
nodes:
  m:
    type: machine
    start: count
    maxSteps: 999
    state: {n: {type: integer, default: 0, reduce: add}}
    nodes:
      count:
        type: gate
        condition: state.n >= 0
        patch: {n: 1}
        next: [{when: state.n < inputs.steps, to: count}, {to: end}]
  done: {type: terminal, outcome: success, needs: [m]}
"""
LOOP = """
inputs: {rounds: integer}
nodes:
  fix:
    type: loop
    max: 999
    nodes:
      look: {type: gate, condition: round == inputs.rounds}
  done: {type: terminal, outcome: success, needs: [fix]}
"""
SHAPES = {
    "an ended map": lambda size: (MAP, {"items": [1] * size}),
    "an open map": lambda size: (MAP, {"items": [1] * size, "ask": 3}),
    "a map with a failure": lambda size: (MAP, {"items": [1, 0, *[1] * size]}),
    "a machine": lambda size: (MACHINE, {"steps": size}),
}


@contextmanager
def reading(local):
    """The paths of the nodes that are read, and the instructions that SQLite runs: a scan adds to those."""
    cost, connection = SimpleNamespace(instructions=0), local.services.store.opened().connection

    def count():
        cost.instructions += 1

    connection.set_progress_handler(count, 1)
    with mock.patch.object(rows, "read_node", wraps=rows.read_node) as read:
        yield cost
    connection.set_progress_handler(None, 1)
    cost.paths = [call.args[0].path for call in read.call_args_list]


def drawn(snapshot):
    lines = tree.draw(tree.fit(snapshot.branches, 24, (tree.WITH_HISTORY, *tree.FOLDINGS)), 0, {})
    return "\n".join("".join(part if isinstance(part, str) else part[0] for part in line) for line in lines)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_snapshot_costs_the_same_however_many_scopes_have_passed(local, shape):
    costs = []
    for size in (110, 220):
        run = local.run(*SHAPES[shape](size))["run"]
        with reading(local) as cost:
            take_snapshot(local.client, run)
        costs.append(cost)
    few, many = costs
    assert len(many.paths) == len(few.paths) and many.instructions <= 1.05 * few.instructions


@pytest.mark.parametrize(
    "workflow", [SHAPES["an ended map"], SHAPES["a machine"], lambda size: (LOOP, {"rounds": size})]
)
def test_the_folded_tree_is_the_one_that_every_node_gives(local, workflow):
    run = local.run(*workflow(60))["run"]
    folded, whole = take_snapshot(local.client, run), take_snapshot(local.client, run, everything=True)
    assert drawn(folded) == drawn(whole) and folded.report.checks == whole.report.checks
    assert len(folded.report.nodes) < 30 < len(whole.report.nodes)


def test_failures_past_those_that_are_read_are_still_counted(local, graphx):
    local.run(MAP, {"items": [1, -1, 0] * 40})
    with reading(local) as cost:
        page = graphx("status").out
    assert "120/120  80 failed" in page and "… 40 did not pass, 40 done, 34 failed" in page
    assert "Failed: each[2]/look" in page and "… and 36 more" in page and "(and 39 more like it)" in page
    assert len(cost.paths) < 80


def test_a_check_that_every_item_switches_off_hides_no_other_remark(local, graphx):
    local.run(MAP, {"items": [-1, *[1] * 110]})
    page = graphx("status").out
    assert "each[0]/look: said no" in page and "(and at least 99 more like it)" in page
    assert graphx("status", "--all").out.count("/ask: switched off") == 111


def test_an_early_item_that_was_cancelled_is_shown(local):
    run = local.run(MAP, {"items": [1] * 60, "ask": 3})["run"]
    local.decide(run, Cancel())
    snapshot = take_snapshot(local.client, run)
    assert snapshot.report.nodes["each[3]/ask"].status == "cancelled" and "59/60" in drawn(snapshot)


def test_a_refresh_reads_an_ended_node_again_only_if_an_event_named_it(local):
    run = local.run(MAP, {"items": [1] * 60, "ask": 3})["run"]
    first = take_snapshot(local.client, run)
    with reading(local) as cost:
        second = refresh_snapshot(local.client, first, ["each[59]/look"])
    assert set(cost.paths) == {"each", "each[3]/ask", "each[59]/look", "done"}
    assert second.branches == first.branches
    local.decide(run, Answer("each[3]/ask", True))
    assert refresh_snapshot(local.client, second, []).branches == take_snapshot(local.client, run).branches


def test_json_and_the_library_list_every_node_unless_asked_to_be_brief(local, graphx):
    run = local.run(MAP, {"items": [1] * 60, "ask": 3})["run"]
    whole, brief = graphx("status", "--json"), graphx("status", "--json", "--brief")
    assert len(whole["nodes"]) == 122 and len(brief["nodes"]) == 26 and "each[3]/ask" in brief["nodes"]
    assert brief["nodes"].items() <= whole["nodes"].items() and brief | {"nodes": 0} == whole | {"nodes": 0}
    assert (library.status(run).to_dict(), library.status(run, brief=True).to_dict()) == (whole, brief)
    assert "contradict" in graphx("status", "--all", "--brief", code=2).err


def test_a_page_of_nodes_names_the_items_of_a_wide_map_without_reading_them(local):
    for count, omitted in ((2, None), (61, ["items"])):
        run = local.run(MAP, {"items": [1] * count})["run"]
        entry = pages.status(local.client, Status(run))["nodes"]["each"]
        assert entry.get("omitted") == omitted and ("items" in entry["value"]) == (omitted is None)
    assert local.client.report(run, brief=True, page=range(1)).nodes["each"].value is None
    assert len(local.client.node(run, "each").value["items"]) == 61


@pytest.mark.slow
def test_a_block_counts_the_tokens_of_items_that_are_not_read(local):
    workflow = local.product.workflow("""
        inputs: {items: {type: array, items: {type: integer}}}
        nodes:
          each: {type: map, over: inputs.items, nodes: {say: {type: llm, model: fast, prompt: Hello}}}
          each_other: {type: llm, model: fast, prompt: Hello}
          done: {type: terminal, outcome: success, needs: [each, each_other]}
    """)
    report = library.run(
        workflow, {"items": [1] * 30}, directory=local.repository, models={"fast": TestModel()}
    )
    each, other, done = take_snapshot(local.client, report.run).branches
    assert each.omitted == {"succeeded": 19} and [item.tokens for item in each.children] == [other.tokens] * 11
    assert (each.tokens, 31 * other.tokens, done.tokens) == (30 * other.tokens, report.usage.total_tokens, 0)
    assert other.tokens > 0


def test_a_rerun_shows_the_items_that_it_kept(local, graphx):
    run = local.run(MAP, {"items": [0, *[1] * 40]})["run"]
    again = graphx("rerun", run, "--json", code=3)["run"]
    page = drawn(take_snapshot(local.client, again))
    assert page == drawn(take_snapshot(local.client, again, everything=True)) and "41/41  1 failed" in page


def test_items_are_named_from_the_value_of_an_earlier_block(local, graphx):
    local.run("""
        nodes:
          first: {type: map, over: "['pear', 'plum']", nodes: {look: {type: gate, condition: 1 < 2}}}
          second: {type: map, over: first.items, needs: [first], nodes: {look: {type: gate, condition: 1 < 2}}}
          done: {type: terminal, outcome: success, needs: [second]}
    """)
    assert graphx("status").out.count("[1] plum") == 2
