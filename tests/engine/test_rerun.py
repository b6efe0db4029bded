"""What a rerun keeps, and what it does again."""

import pytest

from graphx.adapters.files.workflows import load_workflow
from graphx.protocol.decisions import Answer, Cancel, Resolve, Tell
from graphx.protocol.errors import GraphXError
from graphx.protocol.requests import Rerun
from tests.support.repository import git, write_files


def rerun(local, run, workflow=None, **options):
    """The new report, and what the ledger gained."""
    ledger = local.outside / "ledger"
    ledger.write_text("")
    report = local.follow(local.client.rerun(Rerun(run, **options), workflow))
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
    plan = local.client.plan_rerun(Rerun(run, ("second",)))
    assert (plan.kept, list(plan.redone)) == (["first", "aside"], ["second", "third"])
    assert rerun(local, run, start_from=("second",))[1] == ["second", "third"]


def test_an_edited_node_runs_again(local):
    run = local.run(CHAIN % "two")["run"]
    loaded = load_workflow(local.product.workflow(CHAIN % "other"), str(local.repository))
    assert rerun(local, run, workflow=loaded)[1] == ["second", "third"]


def test_an_edit_that_the_tree_has_lost_is_done_again(local):
    run = local.run(CHAIN % "two")["run"]
    git(local.repository, "clean", "-f")
    assert rerun(local, run)[1] == ["aside", "first", "second", "third"]


def test_kept_evidence_still_expires(local):
    run = local.run(CHAIN % "two")["run"]
    write_files(local.repository, {"later.txt": "x"})
    assert rerun(local, run)[1] == ["aside", "third"]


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


@pytest.mark.parametrize(
    "block",
    [
        "{type: loop, max: 2, nodes: {tests: {type: verifier, run: '[ ! -e bad ]'}}}",
        "{type: map, over: [1], nodes: {tests: {type: verifier, run: '[ ! -e bad ]'}}}",
        "{type: machine, start: t, maxSteps: 2, nodes: {t: {type: verifier, run: '[ ! -e bad ]', next: end}}}",
    ],
    ids=["loop", "map", "machine"],
)
def test_a_kept_block_gains_no_nodes_and_its_evidence_expires(local, block):
    first = local.run(f"nodes:\n  block: {block}\n  done: {{type: terminal, outcome: success, needs: [block]}}")
    write_files(local.repository, {"bad": ""})
    report = follow(local, first["run"])
    assert report["nodes"].keys() == first["nodes"].keys()
    assert (report["outcome"], report["error"]["code"]) == (None, "stale_evidence")


def follow(local, run):
    """As the command line does, with the state that made the run."""
    client = local.client
    started = client.rerun(Rerun(run))
    client.follow(started)
    return local.report(started)


APPROVED = """
nodes:
  edit: {type: command, run: 'echo new > new.txt'}
  ok: {type: approval, needs: [edit], prompt: Ship?}
  ship: {type: command, sideEffect: external, needs: [ok], run: 'echo ship >> $OUTSIDE/ledger'}
  done: {type: terminal, outcome: success, needs: [ship]}
"""


@pytest.mark.parametrize("decision", [Cancel(), Answer("ok", False)], ids=["unanswered", "rejected"])
def test_an_approval_that_was_asked_again_and_not_given_is_not_kept(local, decision):
    run = local.run(APPROVED)["run"]
    write_files(local.repository, {"unseen.txt": "x"})
    assert local.decide(run, Answer("ok", True))["status"] == "waiting"
    local.decide(run, decision)
    report, ran = rerun(local, run)
    assert (report["status"], ran) == ("waiting", [])
    assert local.decide(report["run"], Answer("ok", True))["outcome"] == "success"


def test_an_approval_shows_the_edits_that_were_kept(local):
    run = local.decide(local.run(APPROVED)["run"], Answer("ok", False))["run"]
    again = rerun(local, run)[0]["run"]
    assert "+new" in local.diff(again, "ok")
    assert "+new" in local.diff(again, "edit")


SHIP = "echo ship >> $OUTSIDE/ledger"
BUILT = """
nodes:
  build: {type: command, run: 'echo build >> $OUTSIDE/ledger; mkdir -p dist; cp README.md dist/app'}
  note: {type: command, needs: [build], run: 'echo note >> $OUTSIDE/ledger; touch note'}
  tests: {type: verifier, needs: [note], run: 'grep -q fixed README.md'}
  deploy: {type: command, sideEffect: external, needs: [tests], run: 'cat dist/app >> $OUTSIDE/ledger'}
  done: {type: terminal, outcome: success, needs: [deploy]}
"""


def test_a_build_into_ignored_files_is_redone_after_the_source_is_fixed(local):
    write_files(local.repository, {".gitignore": "dist/\n"})
    run = local.run(BUILT)["run"]
    assert rerun(local, run)[1] == []
    write_files(local.repository, {"README.md": "fixed\n"})
    report, ran = rerun(local, run)
    assert (report["outcome"], ran) == ("success", ["build", "fixed"])


READ = """
nodes:
  read: {type: command, sideEffect: none, run: 'echo read >> $OUTSIDE/ledger; cat spec'}
  work:
    type: worktree
    nodes:
      edit: {type: command, env: {S: "{{ read.stdout }}"}, run: 'echo edit >> $OUTSIDE/ledger; echo $S > made'}
  land: {type: merge, from: work}
  after_it: {type: command, needs: [land], sideEffect: %s, run: 'echo after >> $OUTSIDE/ledger'}
  done: {type: terminal, outcome: success, needs: [after_it]}
"""


@pytest.mark.parametrize(
    ("ignored", "change", "ran", "made"),
    [
        ("", {"other": ""}, ["read"], "one"),
        ("", {"spec": "two"}, ["after", "edit", "read"], "two"),
        ("spec", {"spec": "two"}, ["after", "edit", "read"], "two"),
    ],
)
def test_a_reading_is_redone_and_what_follows_it_only_if_it_reads_otherwise(local, ignored, change, ran, made):
    write_files(local.repository, {"spec": "one", ".gitignore": ignored})
    run = local.run(READ % "workspaceMutation")["run"]
    write_files(local.repository, change)
    report, ledger = rerun(local, run)
    assert (report["outcome"], ledger, (local.repository / "made").read_text()) == ("success", ran, f"{made}\n")


def test_an_external_node_is_not_repeated_because_a_reading_came_out_otherwise(local):
    write_files(local.repository, {"spec": "one"})
    run = local.run(READ % "external")["run"]
    write_files(local.repository, {"spec": "two"})
    report, ran = rerun(local, run)
    assert (report["error"]["code"], ran) == ("repeats_external", ["edit", "read"])


@pytest.mark.parametrize("asks", ["false", "true"], ids=["it has shipped", "it may yet"])
def test_external_nodes_are_counted_across_all_reruns_of_a_run(local, asks):
    run = local.run(f"""
    nodes:
      tests: {{type: verifier, run: '[ -e $OUTSIDE/mended ]'}}
      ok: {{type: approval, needs: [tests], when: {asks}}}
      ship: {{type: command, sideEffect: external, needs: [tests], after: [ok], run: '{SHIP}'}}
      done: {{type: terminal, outcome: success, needs: [ship]}}
    """)["run"]
    (local.outside / "mended").touch()
    rerun(local, run)
    with pytest.raises(GraphXError, match="repeat ship"):
        rerun(local, run)
    assert rerun(local, run, repeat_external=True)[1] == (["ship"] if asks == "false" else [])


@pytest.mark.parametrize(("choice", "shipped"), [("rerun", ["build", "fixed"]), ("accept", ["scratch"])])
def test_a_build_that_is_older_than_an_outside_change_ships_only_on_a_persons_word(local, choice, shipped):
    write_files(local.repository, {".gitignore": "dist/\n"})
    run = local.run(BUILT.replace("type: verifier", "type: approval").replace("run: 'grep", "prompt: 'grep"))[
        "run"
    ]
    write_files(local.repository, {"README.md": "fixed\n"})
    local.decide(run, Answer("tests", True))
    assert local.decide(run, Answer("tests", True))["attention"][0]["kind"] == "stale_build"
    if choice == "accept":
        assert local.decide(run, Resolve("deploy", "accept"))["outcome"] == "success"
        assert (local.outside / "ledger").read_text().split()[2:] == shipped
    else:
        assert rerun(local, local.decide(run, Cancel())["run"])[1] == shipped


def test_a_build_that_found_all_up_to_date_is_redone_after_an_outside_change(local):
    makefile = "dist/app: README.md\n\tcp README.md dist/app\n"
    write_files(local.repository, {".gitignore": "dist/\n", "Makefile": makefile, "dist/app": "scratch\n"})
    run = local.run(BUILT.replace("mkdir -p dist; cp README.md dist/app", "make"))["run"]
    write_files(local.repository, {"README.md": "fixed\n"})
    assert rerun(local, run)[1] == ["build", "fixed"]


def test_a_rerun_does_not_start_from_a_change_that_protect_forbade(local):
    run = local.run("""
    nodes:
      edit: {type: command, protect: [README.md], run: '[ -e $OUTSIDE/honest ] || echo cheat > README.md'}
      done: {type: terminal, outcome: success, needs: [edit]}
    """)["run"]
    with pytest.raises(GraphXError, match="still has the change"):
        rerun(local, run)
    git(local.repository, "checkout", "README.md")
    (local.outside / "honest").touch()
    assert rerun(local, run)[0]["outcome"] == "success"


@pytest.mark.slow
def test_an_agent_that_is_told_something_in_a_rerun_is_not_kept(local, agent):
    first = local.run(f"""
    nodes:
      work: {{{agent("echo work >> $OUTSIDE/ledger")}}}
      done: {{type: terminal, outcome: success, needs: [work]}}
    """)["run"]
    second = local.client.rerun(Rerun(first))
    local.client.decide(second, Tell("work", "Once more."))
    work = local.follow(second)["nodes"]["work"]
    assert (work["status"], work["attempts"]) == ("succeeded", 1)
