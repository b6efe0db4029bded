"""No run holds up another: not by a slow router, not when suspended, and not by its size."""

import fcntl
import os
import signal
import subprocess
import sys
from unittest import mock

import psutil
import pytest

from graphx.adapters.store import rows
from graphx.application.committer import Committer
from graphx.core.engine import params
from graphx.core.engine.engine import HostState
from graphx.protocol.decisions import Answer
from tests.recovery.scenes import EDIT, finish, ledger, one_node, open_gate, start, wait_for_ledger
from tests.secrets.conftest import TOKEN, left_behind
from tests.support.repository import make_repository
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

SLOW = """
import os, pathlib, time

def wait():
    outside = pathlib.Path(os.environ["OUTSIDE"])
    with open(outside / "ledger", "a") as ledger:
        print("called", file=ledger)
    while not (outside / "called.open").exists():
        time.sleep(0.01)

def router(state):
    wait()
    return "end"

def reducer(old, new):
    wait()
    return old + new

def step():
    pass
"""
MACHINE = """
nodes:
  m:
    type: machine
    start: once
    maxSteps: 3
    state: {n: {type: integer, default: 1, reduce: REDUCE}}
    nodes:
      once: {type: command, run: 'echo step >> $OUTSIDE/ledger', patch: {n: 2}, next: NEXT}
  done: {type: terminal, outcome: success, needs: [m], output: {n: "{{ m.state.n }}"}}
"""
ROUTED = MACHINE.replace("REDUCE", "add").replace("NEXT", '{router: "slow.py:router", to: [once, end]}')
REDUCED = MACHINE.replace("REDUCE", '"slow.py:reducer"').replace("NEXT", "end")
BUSY = """
nodes:
  spin:
    type: loop
    max: 50000
    until: "false"
    nodes: {step: {type: function, call: "slow.py:step", sideEffect: none}}
  done: {type: terminal, outcome: success, needs: [spin]}
"""


@pytest.fixture
def elsewhere(product):
    (product.outside / "slow.py").write_text(SLOW)
    return make_repository(product.folder / "elsewhere")


@pytest.mark.parametrize("text", [ROUTED, REDUCED], ids=["router", "reducer"])
def test_another_run_ends_while_a_machines_own_code_is_at_work(product, elsewhere, text):
    _, host = start(product, text)
    wait_for_ledger(product, "called")
    assert product.run(one_node("true"), cwd=elsewhere)["outcome"] == "success"
    open_gate(product, "called")
    assert (finish(host)["output"], ledger(product)) == ({"n": 3}, ["step", "called"])


def test_a_router_that_is_cut_off_is_called_again_and_its_step_is_not_repeated(product, elsewhere):
    run, host = start(product, ROUTED)
    wait_for_ledger(product, "called")
    host.kill()
    host.communicate()
    open_gate(product, "called")
    assert (product.json("resume", run)["output"], ledger(product)) == ({"n": 3}, ["step", "called", "called"])


def test_a_run_is_cancelled_though_its_router_never_returns(product, elsewhere):
    run, host = start(product, ROUTED)
    wait_for_ledger(product, "called")
    product.cli("cancel", run)
    assert finish(host, code=5)["status"] == "cancelled"


def test_time_in_a_router_counts_against_the_budget(local, elsewhere):
    open_gate(local.product, "called")
    (local.outside / "slow.py").write_text(SLOW.replace('return "end"', 'time.sleep(0.6)\n    return "once"'))
    report = local.run(ROUTED + "budget: {time: 0.5s}\n")
    assert ([each["kind"] for each in report["attention"]], ledger(local.product)) == (
        ["budget"],
        ["step", "called"],
    )


def test_a_yes_does_not_count_for_new_files_while_a_router_is_asked_about_them(local, elsewhere):
    open_gate(local.product, "called")
    run = local.run("""
    nodes:
      m:
        type: machine
        start: edit
        maxSteps: 5
        nodes:
          edit: {type: command, run: 'echo seen >> f', next: tests}
          tests: {type: verifier, run: 'true', next: {router: "slow.py:router", to: [edit, end]}}
      ok: {type: approval, needs: [m], prompt: "Ship after {{ m.steps }} steps?"}
      ship: {type: command, needs: [ok], sideEffect: external, run: 'cp f $OUTSIDE/shipped'}
      done: {type: terminal, outcome: success, needs: [ship]}
    """)["run"]
    (local.repository / "f").write_text("unseen\n")
    report = local.decide(run, Answer("ok", True))
    assert [each["path"] for each in report["attention"]] == ["ok"]
    assert not (local.outside / "shipped").exists()


def is_locked(path):
    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def suspend(host, number):
    process = psutil.Process(host.pid)
    host.send_signal(number)

    def is_stopped():
        threads = os.listdir(f"/proc/{host.pid}/task")
        return process.status() == psutil.STATUS_STOPPED and all(
            psutil.Process(int(each)).status() == psutil.STATUS_STOPPED for each in threads
        )

    wait_for(is_stopped, "the host to stop")


def start_busy(product, through="command line"):
    if through == "library":
        command = [sys.executable, "-c", "import graphx, sys; graphx.run(sys.argv[1])", product.workflow(BUSY)]
        host = subprocess.Popen(command, cwd=product.repository, env=product.environment)
    else:
        host = product.spawn("run", product.workflow(BUSY), "--json", stderr=subprocess.DEVNULL)
    wait_for(lambda: product.sql("SELECT count(*) FROM v_attempts")[0][0] > 5, "steps")
    return product.sql("SELECT run FROM v_runs")[0][0], host


@pytest.mark.parametrize("through", ["command line", "library"])
def test_ctrl_z_never_stops_a_host_inside_a_commit(product, elsewhere, through):
    run, host = start_busy(product, through)
    for _ in range(15):
        host.send_signal(signal.SIGCONT)
        steps = product.sql("SELECT count(*) FROM v_attempts")
        wait_for(lambda steps=steps: product.sql("SELECT count(*) FROM v_attempts") != steps, "more steps")
        suspend(host, signal.SIGTSTP)
        assert not is_locked(product.home / "graphx.db.lock")
        assert not is_locked(product.home / "runs" / run / "commit.lock")
    assert product.run(one_node("true"), cwd=elsewhere)["outcome"] == "success"


def test_a_run_names_the_stopped_process_that_it_waits_for_and_then_goes_on(product, elsewhere):
    run, host = start_busy(product)
    suspend(host, signal.SIGSTOP)
    while not is_locked(product.home / "graphx.db.lock"):
        host.send_signal(signal.SIGCONT)
        wait_for(lambda: psutil.Process(host.pid).status() != psutil.STATUS_STOPPED, "the host to go on")
        suspend(host, signal.SIGSTOP)
    other = product.spawn("run", product.workflow(one_node("true"), "other.yaml"), "--json", cwd=elsewhere)
    assert f"waiting for process {host.pid}," in other.stderr.readline()
    assert product.json("status", run)["status"] == "running"
    host.kill()
    assert finish(other)["outcome"] == "success"


def test_cancel_names_the_suspended_host_that_it_waits_for(product):
    run, host = start(product, EDIT)
    wait_for_ledger(product, "edit")
    suspend(host, signal.SIGTSTP)
    cancel = product.spawn("cancel", run, "--json")
    assert f"waiting for process {host.pid}," in cancel.stderr.readline()
    host.send_signal(signal.SIGCONT)
    assert finish(cancel)["status"] == "cancelled"


CHECKED = """
nodes:
  check: {type: verifier, run: "true"}
  done: {type: terminal, outcome: success, needs: [check]}
"""
AFTER_A_LEASE = """
nodes:
  inner: {type: workflow, uses: inner.yaml}
  each:
    type: map
    needs: [inner]
    over: "[1, 2]"
    nodes: {look: {type: command, sideEffect: none, run: [echo, "{{ item }}"]}}
  done: {type: terminal, outcome: success, needs: [each]}
"""


def test_no_expression_is_evaluated_while_other_runs_wait_for_the_store(local):
    local.product.workflow(CHECKED, "inner.yaml")
    evaluate, free = params.evaluate, []

    def watched(*arguments):
        with open(f"{local.services.home}/graphx.db.lock") as lock:
            try:
                free.append(fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB) is None)
            except BlockingIOError:
                free.append(False)
        return evaluate(*arguments)

    with mock.patch.object(params, "evaluate", watched):
        assert local.run(AFTER_A_LEASE)["outcome"] == "success"
    assert free and all(free)


ITEMS = """
inputs: {items: {type: array, items: {type: integer}}}
nodes:
  each:
    type: map
    over: inputs.items
    nodes:
      small: {type: gate, condition: item >= 0}
      ask: {type: approval, when: item < 2}
  done: {type: terminal, outcome: success, needs: [each], output: {n: "{{ each.items | length }}"}}
"""


def test_resuming_deciding_and_taking_that_up_read_no_item_that_has_ended(local):
    run = local.run(ITEMS, {"items": list(range(300))})["run"]
    with mock.patch.object(rows, "read_node", wraps=rows.read_node) as read:
        host = Committer(local.services, run, HostState())
        host.step([])
        loaded = host.engine
        Committer(local.services, run).decide(Answer("each[0]/ask", True))
        host.step([])
    assert {call.args[0].path.partition("/")[0] for call in read.call_args_list} == {
        "each",
        "each[0]",
        "each[1]",
        "done",
    }
    assert host.engine is loaded and loaded.records.instances["each[0]/ask"].passed
    assert local.decide(run, Answer("each[1]/ask", True))["output"] == {"n": 300}


STEPS = """
inputs: {n: integer, most: {type: integer, default: 1000}}
nodes:
  count:
    type: machine
    start: first
    maxSteps: "{{ inputs.most }}"
    state:
      seen: {type: array, items: {type: integer}, default: [], reduce: append}
      i: {type: integer, default: 0, reduce: add}
    nodes:
      first: {type: approval, output: {word: string}, next: tick}
      tick:
        type: gate
        condition: state.i >= 0
        patch: {i: 1, seen: "{{ [state.i] }}"}
        next: [{when: state.i < inputs.n, to: tick}, {to: ask}]
      ask: {type: approval, next: last}
      last: {type: gate, condition: "first.word | default('') == 'early'", next: end}
  sure: {type: approval, needs: [count]}
  done:
    type: terminal
    outcome: success
    needs: [sure]
    output: {seen: "{{ count.state.seen }}", steps: "{{ count.steps }}", last: "{{ count.last.passed }}"}
"""


def at_last_question(local, text=STEPS, **inputs):
    run = local.run(text, inputs)["run"]
    local.decide(run, Answer("count[1]/first", True, fields={"word": "early"}))
    return run, Answer(f"count[{inputs['n'] + 2}]/ask", True)


def rows_read_to_resume(local, run):
    with mock.patch.object(rows, "read_node", wraps=rows.read_node) as read:
        Committer(local.services, run, HostState()).step([])
    return read.call_count


def test_resuming_a_machine_reads_no_more_rows_after_500_steps_than_after_20(local):
    counts = []
    for n in (20, 500):
        run, answer = at_last_question(local, n=n)
        while_open = rows_read_to_resume(local, run)
        local.decide(run, answer)
        counts.append((while_open, rows_read_to_resume(local, run)))
        output = local.decide(run, Answer("sure", True))["output"]
        assert output == {"seen": list(range(n)), "steps": n + 3, "last": True}
    assert counts[0] == counts[1] and max(counts[1]) < 15, counts


def test_a_long_machine_with_a_secret_in_its_state_resumes_and_never_stores_it(local):
    os.environ["TOKEN"] = TOKEN
    text = STEPS.replace("inputs: {", "secrets: [TOKEN]\ninputs: {key: string, ")
    text = text.replace("    state:\n", '    with: {key: "{{ inputs.key }}"}\n    state:\n      key: string\n')
    run, answer = at_last_question(local, text, n=25, key=TOKEN)
    local.decide(run, answer)
    assert local.decide(run, Answer("sure", True))["output"]["seen"] == list(range(25))
    assert TOKEN not in left_behind(local.product)


def test_a_resumed_machine_counts_the_steps_that_it_does_not_read(local):
    run, answer = at_last_question(local, n=25, most=27)
    assert local.decide(run, answer)["error"]["code"] == "step_limit"


def test_a_machines_checkpoints_take_no_more_room_than_a_few_copies_of_its_growing_state(local):
    text = STEPS.replace('"{{ [state.i] }}"', str([10**9] * 100))
    run, answer = at_last_question(local, text, n=200)
    [(stored,)] = local.product.sql("SELECT sum(length(memo)) FROM nodes")
    assert stored < 3 * 200 * 1100
    local.decide(run, answer)
    assert local.decide(run, Answer("sure", True))["output"]["seen"] == [10**9] * 100 * 200
