"""What a report says about checks, and about files that were put aside."""

import shlex

from graphx.protocol.decisions import Answer, Resolve
from tests.cli.workflows import LONG_LOOP, ambiguous_run, release


def test_a_success_names_its_checks_and_a_long_loop_takes_one_line(local, graphx):
    run = local.run(LONG_LOOP)["run"]

    short, whole = (graphx("status", run, *flags).out.partition("Checks:")[2] for flags in ((), ("--all",)))

    assert short.count("said no") == 1 and "(and 10 more like it)" in short and "lint: switched off" in short
    assert whole.count("said no") == 11


def test_a_verifiers_second_look_is_the_one_that_is_shown(local, graphx):
    run = local.run("""
        nodes:
          edit: {type: command, run: "echo good > a.txt"}
          tests: {type: verifier, needs: [edit], run: "cat a.txt; grep -q good a.txt"}
          wait: {type: approval, needs: [tests], expires: false}
          done: {type: terminal, outcome: success, needs: [wait]}
    """)["run"]
    first = local.report(run)["nodes"]["tests"]["value"]
    (local.repository / "a.txt").write_text("bad\n")
    local.decide(run, Answer("wait", True))

    tests = graphx("status", run, "--json")["nodes"]["tests"]

    assert (tests["status"], tests["passed"], tests["value"]["log"].strip()) == ("succeeded", False, "bad")
    assert tests["value"]["revision"] != first["revision"]
    assert graphx("logs", run, "tests").out == "bad\n"
    page = graphx("status", run).out
    assert "✗ tests" in page and "tests: said no: exit code 1" in page


def test_a_block_that_did_not_pass_says_why(local, graphx):
    report = local.run("""
        nodes:
          fix: {type: loop, max: 2, nodes: {idle: {type: gate, condition: "true", when: 1 > 2}}}
          done: {type: terminal, outcome: success, needs: [fix]}
    """)
    page = graphx("status", report["run"]).out
    assert f"Did not pass: fix\n  │ {report['nodes']['fix']['reason'][:30]}" in page


def test_the_command_under_put_aside_brings_back_what_a_restore_took(product, local, graphx):
    run = ambiguous_run(local)
    (local.repository / "mine.txt").write_text("mine\n")
    release(product)
    local.decide(run, Resolve("work", "restore"))
    assert not (local.repository / "mine.txt").exists()

    section = graphx("status", run).out.partition("Put aside: work")[2]

    assert "mine.txt" in section
    graphx(*shlex.split(next(line for line in section.splitlines() if "graphx recover" in line))[1:])
    assert (local.repository / "mine.txt").read_text() == "mine\n"
