"""When nodes run, and how a run ends."""

import json

import pytest

from graphx.protocol.errors import GraphXError, InvalidWorkflow

BRANCHES = """
inputs: {side: {enum: [left, right]}}
nodes:
  left: {type: command, when: inputs.side == "left", run: [echo, L]}
  right: {type: command, when: inputs.side == "right", run: [echo, R]}
  join: {type: command, %s: [left, right], run: 'echo ran >> $OUTSIDE/ledger'}
  done: {type: terminal, outcome: success, needs: [join]}
"""
ONE_COMMAND = """
nodes:
  say: {type: command, run: %s}
  done: {type: terminal, outcome: success, needs: [say]}
"""


def statuses(report):
    return {path: node["status"] for path, node in report["nodes"].items()}


def test_exclusive_branches_joined_with_after_run_the_join_once(local):
    report = local.run(BRANCHES % "after", {"side": "right"})
    assert statuses(report) == {
        "left": "skipped",
        "right": "succeeded",
        "join": "succeeded",
        "done": "succeeded",
    }
    assert (local.outside / "ledger").read_text() == "ran\n"


def test_exclusive_branches_joined_with_needs_are_refused_with_the_fix(local):
    with pytest.raises(InvalidWorkflow, match="after"):
        local.run(BRANCHES % "needs", {"side": "right"})


UPSTREAM = {
    "passed": "{type: verifier, run: ['true']}",
    "did not pass": "{type: verifier, run: ['false']}",
    "switched off": "{type: verifier, run: ['true'], when: inputs.flag}",
    "stopped": "{type: verifier, run: ['true'], needs: [refusal]}",
}
TABLE = {
    "needs: [x]": ["runs", "stopped", "switched off", "stopped"],
    "after: [x]": ["runs", "stopped", "runs", "stopped"],
    "always: [x]": ["runs", "runs", "runs", "runs"],
    "when: x.exitCode >= 0": ["runs", "runs", "switched off", "stopped"],
}


@pytest.mark.parametrize("column", range(4), ids=list(UPSTREAM))
def test_the_table_of_when_a_node_runs(local, column):
    waiters = "\n".join(
        f"  n{row}: {{type: gate, condition: anchor.passed, {wait}}}" for row, wait in enumerate(TABLE)
    )
    report = local.run(f"""
inputs: {{flag: {{type: boolean, default: false}}}}
nodes:
  anchor: {{type: gate, condition: not inputs.flag}}
  refusal: {{type: gate, condition: inputs.flag}}
  x: {list(UPSTREAM.values())[column]}
{waiters}
  done: {{type: terminal, outcome: success, always: [refusal, n0, n1, n2, n3]}}
""")
    nodes = [report["nodes"][f"n{row}"] for row in range(4)]
    seen = ["runs" if node["status"] == "succeeded" else node["reason"].split(":")[0] for node in nodes]
    assert seen == [effects[column] for effects in TABLE.values()]


def test_no_terminal_applies_fails_without_an_outcome_and_says_why_for_each(local):
    report = local.run("""
    nodes:
      tests: {type: verifier, run: ['false']}
      done: {type: terminal, outcome: success, needs: [tests]}
      odd: {type: terminal, outcome: failure, when: tests.exitCode == 7}
    """)
    assert (report["status"], report["outcome"], report["error"]["code"]) == ("failed", None, "no_terminal")
    assert "done was stopped: tests did not pass" in report["error"]["message"]
    assert "odd was switched off" in report["error"]["message"]


def test_failure_terminals_are_tried_before_success_terminals(local):
    report = local.run("""
    nodes:
      done: {type: terminal, outcome: success}
      bad: {type: terminal, outcome: failure, output: {why: first}}
    """)
    assert (report["status"], report["outcome"], report["output"]) == ("failed", "failure", {"why": "first"})


def test_a_failure_stops_new_work_lets_running_work_finish_and_runs_always_nodes(local):
    report = local.run("""
    nodes:
      broken: {type: command, sideEffect: none, run: 'echo oops >&2; exit 3'}
      slow: {type: command, sideEffect: none, run: 'until [ -e $OUTSIDE/tidied ]; do sleep 0.01; done'}
      later: {type: command, needs: [slow], run: ['true']}
      tidy: {type: command, sideEffect: none, always: [broken], run: 'touch $OUTSIDE/tidied'}
      done: {type: terminal, outcome: success, always: [later, tidy]}
    """)
    assert list(statuses(report).values()) == ["failed", "succeeded", "skipped", "succeeded", "skipped"]
    assert report["outcome"] is None
    assert report["error"] == {"code": "exit_code", "message": "broken: exit code 3: oops"}


def test_on_failure_continue_lets_a_terminal_read_the_error(local):
    report = local.run("""
    nodes:
      try: {type: command, run: 'exit 1', onFailure: continue}
      bad: {type: terminal, outcome: failure, when: not try.passed, output: {error: "{{ try.error }}"}}
    """)
    assert report["output"]["error"]["code"] == "exit_code"


def test_max_parallel_is_reached_and_never_passed(local):
    report = local.run("""
    maxParallel: 3
    nodes:
      all:
        type: map
        over: "[1, 2, 3, 4, 5, 6, 7]"
        maxParallel: 7
        nodes:
          one:
            type: command
            sideEffect: none
            run: |
              echo + >> $OUTSIDE/ledger
              until [ $(grep -c + $OUTSIDE/ledger) -ge 3 ]; do sleep 0.01; done
              echo - >> $OUTSIDE/ledger
      done: {type: terminal, outcome: success, needs: [all]}
    """)
    marks = (local.outside / "ledger").read_text().split()
    assert max(marks[:end].count("+") - marks[:end].count("-") for end in range(len(marks))) == 3
    assert report["outcome"] == "success"


def test_hostile_text_and_lists_reach_the_next_command_unchanged(local):
    text = 'it\'s "$(touch pwned)" `id`\n{{ inputs.text }} {% raw %} \\n é\n'
    report = local.run(
        """
        inputs: {text: string, list: {type: array, items: {type: string}}}
        nodes:
          first: {type: command, run: [printf, "%s", "{{ inputs.text }}"]}
          second: {type: command, run: 'printf %s "$TEXT"; cat', env: {TEXT: "{{ first.stdout }}"},
                   stdin: "list: {{ inputs.list }}"}
          done: {type: terminal, outcome: success, output: {got: "{{ second.stdout }}"}}
        """,
        {"text": text, "list": ["a", "b'c"]},
    )
    got, _, listed = report["output"]["got"].partition("list: ")
    assert (got, json.loads(listed)) == (text, ["a", "b'c"])
    assert not (local.repository / "pwned").exists()


def test_output_that_breaks_its_schema_fails_the_node(local):
    report = local.run("""
    nodes:
      count: {type: command, run: [echo, '{"n": "many"}'], output: {n: integer}}
      done: {type: terminal, outcome: success, needs: [count]}
    """)
    assert report["error"]["code"] == "invalid_output"


def test_an_expression_that_fails_at_run_time_fails_its_node(local):
    text = """
    inputs: {list: {type: array, items: {type: string}}}
    nodes:
      pick: {type: command, run: [echo, "{{ inputs.list[3] }}"]}
      done: {type: terminal, outcome: success, needs: [pick]}
    """
    report = local.run(text, {"list": []})
    assert (report["error"]["code"], report["nodes"]["pick"]["attempts"]) == ("expression", 0)


def test_bad_inputs_create_no_run(local, product):
    with pytest.raises(GraphXError, match="side"):
        local.run(BRANCHES % "after", {"side": "up"})
    assert product.sql("SELECT count(*) FROM v_runs") == [(0,)]


def test_a_run_keeps_its_frozen_workflow(local):
    run = local.start(ONE_COMMAND % "echo old")
    local.product.workflow(ONE_COMMAND % "echo new")
    assert local.follow(run)["nodes"]["say"]["value"] == {"stdout": "old\n"}


def test_commands_run_where_the_run_was_started(local):
    (local.repository / "package").mkdir()
    report = local.run(ONE_COMMAND % "pwd", directory=local.repository / "package")
    assert report["nodes"]["say"]["value"]["stdout"] == f"{local.repository}/package\n"
    assert report["workspace"] == str(local.repository)
