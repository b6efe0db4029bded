"""Workflows and situations that several tests share."""

from tests.support.hosting import host_on_a_thread
from tests.support.product import kill
from tests.support.waiting import wait_for

APPROVAL = """
nodes:
  edit: {type: command, run: "echo new > new.txt"}
  ship: {type: approval, prompt: "Ship it?", needs: [edit], output: {count: integer}}
  done: {type: terminal, outcome: success, needs: [ship], output: {count: "{{ ship.count }}"}}
  refused: {type: terminal, outcome: failure, when: not ship.passed, output: {note: "{{ ship.note }}"}}
"""

# It counts its starts, and works until `release`.
HELD = """
nodes:
  work:
    type: command
    run: |
      echo half > half.txt; echo started >> $OUTSIDE/ledger; echo working hard
      until [ -e $OUTSIDE/go ]; do sleep 0.02; done; echo finished
  done: {type: terminal, outcome: success, needs: [work]}
"""

# Each try has its effect and then dies with its supervisor, so that nobody knows how it ended.
EXTERNAL = """
nodes:
  deploy: {type: command, sideEffect: external, run: "echo started >> $OUTSIDE/ledger; kill -9 $PPID"}
  done: {type: terminal, outcome: success, needs: [deploy]}
"""

# The tests say no until round twelve, and nothing is linted.
LONG_LOOP = """
nodes:
  fix:
    type: loop
    max: 12
    nodes:
      tests: {type: gate, condition: round == 12}
  lint: {type: verifier, run: "true", needs: [fix], when: 1 > 2}
  done: {type: terminal, outcome: success, needs: [fix], after: [lint]}
"""


def wait_for_start(product):
    wait_for((product.outside / "ledger").exists, "the command to start")
    return product.sql("SELECT run FROM v_runs")[0][0]


def release(product):
    (product.outside / "go").touch()


def starts(product):
    return (product.outside / "ledger").read_text().count("started")


def ambiguous_run(local):
    run = local.start(HELD)
    host = host_on_a_thread(local, run)
    wait_for_start(local.product)
    kill(*local.product.processes())
    host.join()
    assert local.report(run)["status"] == "ambiguous"
    return run
