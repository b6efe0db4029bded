"""What a rerun keeps, and what it does again."""

import pytest

from graphx.adapters.files.workflows import load_workflow
from graphx.application.rerunning import Rerun, plan_rerun, start_rerun
from graphx.protocol.errors import GraphXError
from tests.support.repository import git, write_files


def rerun(local, run, **options):
    """The new report, and what the ledger gained."""
    ledger = local.outside / "ledger"
    ledger.write_text("")
    report = local.follow(start_rerun(local.services, Rerun(run, **options)).run)
    return report, sorted(ledger.read_text().split())


def test_two_of_a_hundred_items_fail_and_only_those_run_again(local):
    text = """
    inputs: {over: {type: array, items: {type: integer}}}
    nodes:
      each:
        type: map
        over: inputs.over
        nodes:
          one:
            type: command
            env: {N: "{{ item }}"}
            run: 'echo $N >> $OUTSIDE/ledger; [ -e $OUTSIDE/mended ] || [ $((N % 50)) != 7 ]'
      done: {type: terminal, outcome: success, needs: [each]}
    """
    first = local.run(text, {"over": list(range(100))})
    assert sum(each["passed"] for each in first["nodes"]["each"]["value"]["items"]) == 98
    (local.outside / "mended").touch()
    report, ran = rerun(local, first["run"])
    assert (report["outcome"], ran) == ("success", ["57", "7"])


CHAIN = """
nodes:
  first: {type: command, run: 'echo first >> $OUTSIDE/ledger; echo one > file.txt'}
  second: {type: command, needs: [first], run: 'echo second >> $OUTSIDE/ledger; echo %s > file.txt'}
  third: {type: verifier, needs: [second], run: 'echo third >> $OUTSIDE/ledger'}
  aside: {type: command, sideEffect: none, run: 'echo aside >> $OUTSIDE/ledger'}
  done: {type: terminal, outcome: success, needs: [third, aside]}
"""


def test_an_unchanged_run_is_kept_whole_through_a_chain_of_reruns(local):
    report, ran = rerun(local, rerun(local, local.run(CHAIN % "two")["run"])[0]["run"])
    assert (report["outcome"], ran) == ("success", [])


def test_from_runs_a_node_again_with_all_that_depends_on_it(local):
    run = local.run(CHAIN % "two")["run"]
    plan = plan_rerun(local.services, Rerun(run, ("second",)))
    assert (plan.kept, list(plan.redone)) == (["first", "aside"], ["second", "third"])
    assert rerun(local, run, start_from=("second",))[1] == ["second", "third"]


def test_an_edited_node_runs_again(local):
    run = local.run(CHAIN % "two")["run"]
    loaded = load_workflow(local.product.workflow(CHAIN % "other"), str(local.repository))
    assert rerun(local, run, workflow=(loaded.workflow, loaded.base, loaded.source))[1] == ["second", "third"]


def test_an_edit_that_the_tree_has_lost_is_done_again(local):
    run = local.run(CHAIN % "two")["run"]
    git(local.repository, "clean", "-f")
    assert rerun(local, run)[1] == ["first", "second", "third"]


def test_kept_evidence_still_expires(local):
    run = local.run(CHAIN % "two")["run"]
    write_files(local.repository, {"later.txt": "x"})
    assert rerun(local, run)[1] == ["third"]


def test_an_external_node_is_repeated_only_when_asked(local):
    run = local.run("""
    nodes:
      build: {type: command, run: ['true']}
      ship: {type: command, sideEffect: external, needs: [build], run: 'echo ship >> $OUTSIDE/ledger'}
      done: {type: terminal, outcome: success, needs: [ship]}
    """)["run"]
    with pytest.raises(GraphXError, match="repeat ship"):
        rerun(local, run, start_from=("build",))
    assert rerun(local, run, start_from=("build",), repeat_external=True)[1] == ["ship"]
    assert rerun(local, run, start_from=("ship",))[1] == ["ship"]


def test_merged_worktrees_are_kept_and_failed_ones_start_afresh(local):
    run = local.run("""
    nodes:
      each:
        type: map
        over: "['a', 'b']"
        nodes:
          work:
            type: worktree
            nodes:
              fix:
                type: loop
                max: 2
                nodes:
                  edit: {type: command, env: {F: "{{ item }}"}, run: 'echo $F >> $OUTSIDE/ledger; echo x >> $F'}
                  tests:
                    type: verifier
                    settles: edit
                    env: {F: "{{ item }}"}
                    run: '[ $(wc -l < $F) = 2 ] && { [ $F = a ] || [ -e mended ]; }'
          land: {type: merge, from: work}
      done: {type: terminal, outcome: success, needs: [each]}
    """)["run"]
    write_files(local.repository, {"mended": ""})
    report, ran = rerun(local, run)
    assert (report["outcome"], ran) == ("success", ["b", "b"])
    assert (local.repository / "a").read_text() == (local.repository / "b").read_text() == "x\nx\n"
