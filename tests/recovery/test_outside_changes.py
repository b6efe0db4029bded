"""An edit that comes while a finished node waits for a host is not that node's."""

import pytest

from tests.recovery.scenes import gated, hostless, one_node, open_gate, wait_for_ledger
from tests.support.product import kill
from tests.support.repository import write_files
from tests.support.waiting import wait_for

APPROVED = f"""
nodes:
  edit: {{type: command, run: 'touch first'}}
  ok: {{type: approval, needs: [edit]}}
  later: {{type: command, needs: [ok], run: '{gated("later", after="touch own")}'}}
  done: {{type: terminal, outcome: success, needs: [later]}}
"""


@pytest.mark.parametrize(("files", "status"), [({}, "succeeded"), ({"unseen": "x"}, "waiting")])
def test_an_edit_while_no_host_runs_expires_an_approval(product, local, files, status):
    run = local.run(APPROVED)["run"]
    host = product.json("approve", run, "ok")["hostPid"]
    wait_for_ledger(product, "later")
    kill(host)
    open_gate(product, "later")
    wait_for(lambda: not product.processes(), "the command to end")
    write_files(product.repository, files)
    assert local.follow(run)["status"] == status


def test_a_file_that_is_made_while_no_host_runs_is_no_report(product, local):
    check = gated("tests", before="[ ! -e conftest.py ] || exit 1")
    run = hostless(product, one_node(check, type="verifier"), "tests")
    open_gate(product, "tests")
    wait_for(lambda: not product.processes(), "the verifier to end")
    write_files(product.repository, {"conftest.py": "raise SystemExit(1)"})
    assert local.follow(run)["nodes"]["work"]["passed"] is False
