"""A loop's `patience`."""

import json

import pytest

import graphx
from graphx.protocol.decisions import Answer, Tell
from graphx.protocol.errors import InvalidWorkflow
from tests.support.product import kill
from tests.support.waiting import wait_for

LOOP = """
nodes:
  fix:
    type: loop
    max: 5
    patience: 2
    nodes:
      work: {%s}
      ok: {type: gate, always: [work], condition: round == %d}
  done: {type: terminal, outcome: success, needs: [fix], output: {rounds: "{{ fix.rounds }}"}}
  gave_up:
    type: terminal
    outcome: failure
    when: not fix.passed
    output: {rounds: "{{ fix.rounds }}", stalled: "{{ fix.stalled }}"}
"""


def command(script, more=""):
    return f"""type: command, env: {{R: "{{{{ round }}}}"}}, run: '{script}', {more}"""


def loop(work, passes_in=0):
    return LOOP % (work, passes_in)


def stalled(rounds):
    return {"rounds": rounds, "stalled": True}


ALL_ROUNDS = {"rounds": 5, "stalled": False}
ROUNDS = {
    "nothing": (command("true"), stalled(2)),
    "an edit in each": (command("echo $R > a"), ALL_ROUNDS),
    "an edit in round two": (command("[ $R != 2 ] || touch a"), stalled(4)),
    "commits": (command("touch a; git add a; git commit -q --allow-empty -m $R"), stalled(3)),
    "ignored files": (command("echo a > .git/info/exclude; echo $R > a"), stalled(2)),
    "edits that are taken back": (
        "type: map, over: [touch, rm], sequential: true, nodes: {do: {type: command, run: ['{{ item }}', a]}}",
        stalled(2),
    ),
    "an idle worktree": (f"type: worktree, nodes: {{do: {{{command('true')}}}}}", stalled(2)),
    "edits in a worktree": (
        f"type: worktree, nodes: {{do: {{{command('[ $R != 1 ] || touch a')}}}}}",
        stalled(3),
    ),
    "an edit in an inner loop's first round": (
        "type: loop, max: 2, until: round == 2, nodes: {do: {type: command, run: touch a}}",
        stalled(3),
    ),
}


@pytest.mark.parametrize("case", ROUNDS)
def test_only_rounds_in_a_row_that_change_no_file_use_up_patience(local, case):
    work, output = ROUNDS[case]
    assert local.run(loop(work))["output"] == output


def test_the_last_round_may_still_pass_and_status_says_why_a_loop_gave_up(local, product):
    assert local.run(loop(command("true"), passes_in=2))["outcome"] == "success"
    shown = product.cli("status", local.run(loop(command("true")))["run"], code=None).stdout
    assert "2 rounds in a row changed no file" in shown


def test_a_persons_answer_starts_the_count_again(local):
    report = local.run(loop("type: approval, when: round == 2"))
    assert local.decide(report["run"], Answer("fix[2]/work", False, "try harder", {}))["output"] == stalled(4)


def test_an_approval_that_nobody_answers_is_no_news(product):
    product.workflow(loop("type: approval, timeout: 1h"), "flow.yaml")
    cases = product.outside / "flow.test.yaml"
    expect = {"outcome": "failure", "output": stalled(2)}
    cases.write_text(
        json.dumps({"cases": [{"name": "a", "results": {"fix/work": {"timedOut": True}}, "expect": expect}]})
    )
    product.cli("test", cases)


def test_the_builder_takes_it_and_a_rerun_counts_the_rounds_that_it_keeps(local, product, ledger):
    flow = graphx.Builder("idle", inputs={"patience": int})
    with flow.loop("fix", 9, patience="{{ inputs.patience }}", until="round == 9") as fix:
        fix.command("work", "echo work >> $OUTSIDE/ledger")
    flow.terminal("done", "success", needs=fix)
    first = graphx.run(flow.build(), {"patience": 2}, directory=local.repository)
    assert first.nodes["fix"].value["stalled"] and len(ledger()) == 2
    again = product.json("rerun", first.run, "-i", "patience=3", code=None)
    assert (again["nodes"]["fix"]["value"]["rounds"], len(ledger())) == (3, 3)


# Round two waits until it is let go.
HELD = "[ ! -e $OUTSIDE/one ] || { touch $OUTSIDE/two; until [ -e $OUTSIDE/go ]; do sleep 0.02; done; }"
HELD += "; touch $OUTSIDE/one"


@pytest.mark.slow
def test_guidance_starts_the_count_again(local, product, agent):
    run, _ = product.detach(loop(agent(HELD)))
    wait_for((product.outside / "two").exists)
    local.client.decide(run, Tell("fix[2]/work", "Look at the parser"))
    (product.outside / "go").touch()
    assert local.follow(run)["output"] == stalled(4)


@pytest.mark.slow
def test_the_count_outlasts_a_crash(local, product):
    run, host = product.detach(loop(command(HELD)))
    wait_for((product.outside / "two").exists)
    kill(host)
    (product.outside / "go").touch()
    assert local.follow(run)["output"] == stalled(2)


@pytest.mark.slow
def test_an_outside_change_starts_the_count_again_and_a_rerun_keeps_all_the_rounds(local, product, ledger):
    text = """
    nodes:
      fix:
        type: loop
        max: 5
        patience: 2
        until: round == 4
        nodes:
          hold: {type: function, when: round == 2, sideEffect: none, call: "hold.py:hold"}
          work: {type: command, after: [hold], run: 'echo work >> $OUTSIDE/ledger'}
      then: {type: command, needs: [fix], run: 'test -e $OUTSIDE/mended'}
      done: {type: terminal, outcome: success, needs: [then]}
    """
    (product.outside / "one").touch()
    (product.outside / "hold.py").write_text(f"import os\ndef hold():\n    os.system({HELD!r})\n")
    run, _ = product.detach(text)
    wait_for((product.outside / "two").exists)
    (product.repository / "hint").touch()
    (product.outside / "go").touch()
    assert local.follow(run)["nodes"]["fix"]["passed"] and len(ledger()) == 4
    (product.outside / "mended").touch()
    assert product.json("rerun", run)["outcome"] == "success" and len(ledger()) == 4


def test_patience_is_a_count_and_only_with_it_is_stalled_a_field(local):
    text = loop(command("true"))
    for wrong, said in [
        (text.replace("patience: 2", "patience: 0"), "patience must be at least 1"),
        (text.replace("patience: 2", "patience: '{{ true }}'"), "patience"),
        (text.replace("patience: 2", ""), "stalled"),
        (text.replace("ok:", "stalled:"), "built-in name"),
    ]:
        with pytest.raises(InvalidWorkflow, match=said):
            local.start(wrong)
    own = local.run(text.replace("patience: 2", "").replace("ok:", "stalled:"))
    assert own["output"]["stalled"]["passed"] is False


def test_a_case_says_which_rounds_change_nothing(product):
    product.workflow(loop(command("true")), "flow.yaml")
    cases = product.outside / "flow.test.yaml"
    cases.write_text("""
    cases:
      - {name: a, expect: {outcome: failure, output: {rounds: 5, stalled: false}}}
      - {name: b, unchanged: [fix], expect: {outcome: failure, output: {rounds: 2, stalled: true}}}
      - name: c
        unchanged: ["fix[1]", "fix[3]/work", "fix[4]"]
        expect: {outcome: failure, output: {rounds: 4, stalled: true}}
      - {name: d, unchanged: [fix/wrok], expect: {outcome: failure}}
    """)
    shown = product.cli("test", cases, "--json", code=1).stdout
    assert "`unchanged` names fix/wrok" in shown and "expected" not in shown
