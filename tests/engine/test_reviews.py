"""A review is evidence: after an outside change it looks again."""

import os

import pytest

from graphx.protocol.decisions import Answer
from graphx.protocol.limits import UPSETS
from graphx.protocol.requests import Rerun
from tests.support.repository import write_files

pytestmark = pytest.mark.slow

LOOKS = """echo look >> $OUTSIDE/ledger; [ -e bad ] && echo '{"ok": false}' || echo '{"ok": true}'"""
# A question lets the test change the files, and has a new host load the run.
ENDING = """
  pause: {type: approval, needs: [%s], expires: false}
  done: {type: terminal, outcome: success, needs: [pause]%s}
"""
SHAPES = {
    "gate": "  review: {%s}\n  it: {type: gate, condition: review.ok}" + ENDING % ("it", ""),
    "until": "  it: {type: loop, max: 2, until: review.ok and round > 0, nodes: {review: {%s}}}"
    + ENDING % ("it", ""),
    "when": "  review: {%s}" + ENDING % ("review", ", when: review.ok"),
    "failure terminal": "  review: {%s}\n  no: {type: terminal, outcome: failure, when: not review.ok}"
    + ENDING % ("review", ""),
    "map": "  panel: {type: map, over: [1], nodes: {review: {%s}}}\n"
    """  it: {type: gate, condition: 'panel.items | selectattr("review.ok") | length == 1'}"""
    + ENDING
    % ("it", ""),
    "relay": "  review: {%s}\n  relay: {type: command, sideEffect: none, run: [printf, '{{ review.ok }}']}\n"
    "  it: {type: gate, condition: relay.stdout == 'true'}" + ENDING % ("it", ""),
    "route": """
  it:
    type: machine
    start: review
    maxSteps: 3
    state: {ok: {type: boolean, default: false}}
    nodes:
      review: {%s, patch: {ok: "{{ review.ok }}"}, next: [{when: state.ok, to: end}, {to: review}]}
"""
    + ENDING % ("it", ""),
}


@pytest.fixture
def reviewer(agent):
    return agent(LOOKS) + ", sideEffect: none, output: {ok: boolean}"


@pytest.mark.parametrize("shape", SHAPES)
def test_a_review_that_comes_out_otherwise_after_an_outside_change_fails_the_step(
    local, ledger, reviewer, shape
):
    run = local.run("nodes:\n" + SHAPES[shape] % reviewer)["run"]
    write_files(local.repository, {"bad": ""})
    report = local.decide(run, Answer("pause", True))
    assert (report["error"]["code"], ledger()) == ("stale_evidence", ["look", "look"])


@pytest.mark.parametrize(("files", "looks"), [({}, 1), ({"fine": ""}, 2)])
def test_a_review_that_stands_is_on_record_for_the_last_tree(local, product, ledger, reviewer, files, looks):
    run = local.run("nodes:\n" + SHAPES["route"] % reviewer)["run"]
    write_files(local.repository, files)
    assert (local.decide(run, Answer("pause", True))["outcome"], len(ledger())) == ("success", looks)
    seen = product.sql("SELECT revision_before FROM v_attempts WHERE number = ?", looks)
    assert product.sql("SELECT tree FROM v_evidence WHERE type = 'review' AND verdict = 'passed'") == seen


def test_a_review_that_an_agent_has_built_on_does_not_look_again(local, ledger, reviewer, agent):
    fix = f"  fix: {{{agent('touch fixed; echo done')}, needs: [it]}}"
    text = f"nodes:\n  review: {{{reviewer}}}\n  it: {{type: gate, condition: review.ok}}\n{fix}" + ENDING % (
        "fix",
        "",
    )
    run = local.run(text)["run"]
    write_files(local.repository, {"bad": ""})
    assert (local.decide(run, Answer("pause", True))["outcome"], ledger()) == ("success", ["look"])


def test_a_rerun_reviews_the_last_round_again_and_keeps_the_rounds(local, ledger, reviewer):
    first = local.run(f"""
    nodes:
      work:
        type: loop
        max: 3
        nodes:
          edit: {{type: command, run: 'echo edit >> $OUTSIDE/ledger; rm bad || touch bad; echo >> n'}}
          review: {{{reviewer}, needs: [edit]}}
          approved: {{type: gate, condition: review.ok}}
      done: {{type: terminal, outcome: success, needs: [work]}}
    """)
    assert ledger() == ["edit", "look", "edit", "look"]
    write_files(local.repository, {"added": ""})
    report = local.follow(local.client.rerun(Rerun(first["run"])))
    assert (report["outcome"], ledger()[4:]) == ("success", ["look"])


SCAN = "{type: command, sideEffect: none, run: 'ls'}"


@pytest.mark.parametrize(("name", "outcome"), [("bad", None), ("fine", "success")])
@pytest.mark.parametrize(
    "scan",
    [
        SCAN + "\n  it: {type: gate, condition: \"'bad' not in scan.stdout\"}",
        "{type: verifier, run: ls}\n  it: {type: gate, needs: [scan], condition: \"'bad' not in scan.log\"}",
    ],
    ids=["command", "verifier"],
)
def test_a_gate_on_a_scan_is_decided_again_after_an_outside_change(local, scan, name, outcome):
    run = local.run(f"nodes:\n  scan: {scan}" + ENDING % ("it", ""))["run"]
    write_files(local.repository, {name: ""})
    assert local.decide(run, Answer("pause", True))["outcome"] == outcome


def test_a_review_under_which_the_files_never_rest_blocks(local, codex, model):
    os.environ.update(codex.environment)

    def look(_):
        write_files(local.repository, {"README.md": str(len(model.requests))})
        return {"ok": True}

    model.script = look
    report = local.run("""
    nodes:
      review: {type: agent, sideEffect: none, prompt: Look, output: {ok: boolean}}
      done: {type: terminal, outcome: success, when: review.ok}
    """)
    assert (report["status"], len(model.requests)) == ("blocked", UPSETS + 2)
