"""Loops, maps, machines and sub-workflows."""

import pytest

from graphx.protocol.decisions import Answer

COUNTING = """
nodes:
  fix:
    type: loop
    max: %d
    nodes:
      add: {type: command, run: 'echo x >> count'}
      tests: {type: verifier, run: '[ $(wc -l < count) -ge 3 ]', settles: add}
  done: {type: terminal, outcome: success, needs: [fix], output: {rounds: "{{ fix.rounds }}"}}
  gave_up: {type: terminal, outcome: failure, when: not fix.passed}
"""


@pytest.mark.parametrize(("most", "outcome"), [(5, "success"), (3, "success"), (2, "failure")])
def test_a_loop_passes_if_until_comes_true_by_its_last_round(local, most, outcome):
    report = local.run(COUNTING % most)
    assert (report["outcome"], report["nodes"]["fix"]["value"]["rounds"]) == (outcome, min(most, 3))
    assert report["nodes"]["fix[1]/tests"]["passed"] is False


def test_a_join_in_a_loop_waits_for_this_rounds_slow_branch(local):
    report = local.run("""
    nodes:
      twice:
        type: loop
        max: 2
        until: round == 2
        nodes:
          fast: {type: command, sideEffect: none, env: {R: "{{ round }}"}, run: 'touch $OUTSIDE/$R; printf $R'}
          slow:
            type: command
            sideEffect: none
            env: {R: "{{ round }}"}
            run: 'until [ -e $OUTSIDE/$R ]; do sleep 0.02; done; printf $R'
          join: {type: command, run: [printf, "{{ fast.stdout }}{{ slow.stdout }}"]}
      done: {type: terminal, outcome: success, needs: [twice]}
    """)
    assert [report["nodes"][f"twice[{n}]/join"]["value"]["stdout"] for n in (1, 2)] == ["11", "22"]


def test_a_branch_skipped_in_round_two_shows_only_through_previous(local):
    report = local.run("""
    nodes:
      twice:
        type: loop
        max: 2
        until: round == 2
        nodes:
          base: {type: command, run: ['true']}
          once: {type: command, when: round == 1, run: [printf, first]}
          look:
            type: command
            after: [base, once]
            run: [printf, "{{ once.stdout | default('none') }} {{ previous.once.stdout | default('none') }}"]
      done: {type: terminal, outcome: success, needs: [twice]}
    """)
    seen = [report["nodes"][f"twice[{n}]/look"]["value"]["stdout"] for n in (1, 2)]
    assert seen == ["first none", "none first"]


def test_nothing_reads_an_earlier_round_of_a_loop_that_failed(local):
    report = local.run("""
    nodes:
      work:
        type: loop
        max: 3
        until: round == 3
        onFailure: continue
        nodes:
          make: {type: command, env: {R: "{{ round }}"}, run: '[ $R = 1 ] && echo made'}
      use: {type: command, run: [echo, "{{ work.make.stdout }}"]}
      done: {type: terminal, outcome: success, needs: [use, work]}
    """)
    assert (report["nodes"]["work"]["status"], report["nodes"]["use"]["status"]) == ("failed", "skipped")
    assert report["outcome"] is None


MAP = """
inputs: {over: {type: array, items: {type: integer}}, sequential: {type: boolean, default: false}}
nodes:
  each:
    type: map
    over: inputs.over
    sequential: %s
    nodes:
      one: {type: command, sideEffect: none, env: {N: "{{ item }}"}, run: '[ $N -ge 0 ] && printf $N'}
  done: {type: terminal, outcome: success, needs: [each]}
"""


@pytest.mark.parametrize("over", [[], [7, 7, 7], [3, 1, 2, 9, 8, 4]])
def test_a_map_has_one_instance_for_each_item_in_input_order(local, over):
    report = local.run(MAP % "false", {"over": over})
    items = report["nodes"]["each"]["value"]["items"]
    assert [(each["item"], each["one"]["stdout"]) for each in items] == [(n, str(n)) for n in over]
    assert report["outcome"] == "success"


@pytest.mark.parametrize(("sequential", "passed"), [("false", [1, 0, 1, 0, 1, 1]), ("true", [1, 0])])
def test_a_failed_item_lets_the_others_finish_unless_the_map_is_sequential(local, sequential, passed):
    report = local.run(MAP % sequential, {"over": [1, -1, 2, -2, 3, 4]})
    items = report["nodes"]["each"]["value"]["items"]
    assert [each["passed"] for each in items] == passed
    assert (items[1]["error"]["code"], report["status"]) == ("exit_code", "failed")


def test_nested_maps_see_both_items_and_a_sequential_one_sees_the_item_before(local):
    report = local.run("""
    nodes:
      rows:
        type: map
        over: "['a', 'b']"
        as: row
        nodes:
          cells:
            type: map
            over: "[1, 2]"
            sequential: true
            nodes:
              cell:
                type: command
                run: [printf, "{{ previous.cell.stdout | default('') }}{{ row }}{{ item }}"]
      done: {type: terminal, outcome: success, needs: [rows]}
    """)
    assert report["nodes"]["rows[1]/cells[1]/cell"]["value"] == {"stdout": "b1b2"}


MACHINE = """
inputs: {steps: integer}
nodes:
  m:
    type: machine
    start: work
    maxSteps: "{{ inputs.steps }}"
    state:
      n: {type: integer, default: 0, reduce: add}
      seen: {type: array, items: {type: string}, default: [], reduce: append}
    nodes:
      work:
        type: command
        run: [printf, "w{{ state.n }}"]
        patch: {n: 1, seen: ["{{ work.stdout }}"]}
        next: [{when: state.n == 2, to: ask}, {when: state.n < 3, to: work}, {to: end}]
      ask: {type: approval, prompt: "Go on?", next: work}
  done: {type: terminal, outcome: success, needs: [m], output: {state: "{{ m.state }}", steps: "{{ m.steps }}"}}
"""


def test_a_machine_keeps_its_state_across_hosts(local):
    parked = local.run(MACHINE, {"steps": 4})
    assert parked["attention"][0]["path"] == "m[3]/ask"
    report = local.decide(parked["run"], Answer("m[3]/ask", True))
    assert report["output"] == {"state": {"n": 3, "seen": ["w0", "w1", "w2"]}, "steps": 4}


@pytest.mark.parametrize("steps", [0, 2])
def test_a_machine_stops_at_its_step_limit(local, steps):
    report = local.run(MACHINE, {"steps": steps})
    assert (report["error"]["code"], report["nodes"]["m"]["value"]["steps"]) == ("step_limit", steps)
    assert len(report["nodes"]) == steps + 2


def test_a_retry_in_a_machine_is_a_step(local):
    report = local.run("""
    nodes:
      m:
        type: machine
        start: flaky
        maxSteps: 2
        nodes:
          flaky: {type: command, run: ['false'], retry: {maxAttempts: 5}, next: end}
      done: {type: terminal, outcome: success, needs: [m]}
    """)
    assert (report["error"]["code"], report["nodes"]["m[1]/flaky"]["attempts"]) == ("step_limit", 2)


@pytest.mark.parametrize(("name", "outcome"), [("you", "success"), ("", "failure")])
def test_a_sub_workflow_gives_its_terminals_output_and_passes_on_success(local, name, outcome):
    local.product.workflow(
        """
        inputs: {name: string, greeting: {type: string, default: hello}}
        nodes:
          greeted: {type: terminal, outcome: success, output: {text: "{{ inputs.greeting }} {{ inputs.name }}"}}
          nobody: {type: terminal, outcome: failure, when: inputs.name == "", output: {text: nobody}}
        """,
        "greet.yaml",
    )
    text = """
    inputs: {name: string}
    nodes:
      greet: {type: workflow, uses: greet.yaml, with: {name: "{{ inputs.name }}"}}
      done: {type: terminal, outcome: success, needs: [greet], output: {text: "{{ greet.text }}"}}
      bad: {type: terminal, outcome: failure, when: not greet.passed, output: {text: "{{ greet.text }}"}}
    """
    report = local.run(text, {"name": name})
    assert (report["outcome"], report["output"]["text"]) == (outcome, "hello you" if name else "nobody")


def test_a_wide_map_of_quick_steps_needs_few_threads(local):
    (local.outside / "steps.py").write_text(
        "import threading\ndef count(): return {'threads': threading.active_count()}\n"
    )
    text = """
    inputs: {over: {type: array}}
    nodes:
      each:
        type: map
        over: inputs.over
        nodes:
          one: {type: function, call: "steps.py:count", sideEffect: none, output: {threads: integer}}
      done: {type: terminal, outcome: success, needs: [each]}
    """
    items = local.run(text, {"over": [0] * 400})["nodes"]["each"]["value"]["items"]
    threads = [each["one"]["threads"] for each in items]
    assert max(threads) - min(threads) < 30
