"""While another process keeps the store locked, each interface names that process."""

import json
import os
import threading
from contextlib import closing

import pytest

from graphx import wiring
from graphx.adapters.store.locks import FileLock
from graphx.protocol.decisions import Cancel
from graphx.protocol.errors import StoreError
from tests.cli.workflows import APPROVAL, HELD, release, wait_for_start
from tests.mcp.client import Client
from tests.web.site import Site


def store_lock(product):
    return FileLock(f"{product.home}/graphx.db.lock", "the store")


def test_the_live_view_names_the_process_and_then_goes_on(product, terminal):
    screen = terminal("run", product.workflow(HELD))
    wait_for_start(product)
    screen.expect("Ctrl-C cancels the run.")
    with store_lock(product):
        release(product)
        screen.expect(f"GraphX is waiting for process {os.getpid()},")
    assert screen.exit_code() == 0


def test_a_servers_client_gives_up_with_nothing_changed_and_can_try_again(local, monkeypatch):
    run = local.run(APPROVAL)["run"]
    monkeypatch.setattr(wiring, "SERVER_LOCK_SECONDS", 0.1)
    with closing(wiring.open_client(serving=True)) as client:
        with store_lock(local.product), pytest.raises(StoreError, match=f"kill -CONT {os.getpid()}"):
            client.decide(run, Cancel())
        assert not client.find(run).cancelling
        client.decide(run, Cancel())
    assert local.follow(run)["status"] == "cancelled"


@pytest.mark.slow
def test_an_mcp_call_and_a_request_of_the_page_fail_with_the_process_id(local):
    first, second = (local.run(APPROVAL)["run"] for _ in range(2))
    site, responses = Site(local.product), []
    request = threading.Thread(
        target=lambda: responses.append(site.request("POST", f"/api/runs/{second}/cancel", "{}"))
    )
    with closing(Client(local.product)) as mcp:
        with store_lock(local.product):
            request.start()
            refusal = mcp.refusal("cancel", run=first)
            request.join()
        assert mcp.call("cancel", run=first)["status"] == "cancelled"
    assert responses[0].status == 503
    for error in (refusal, json.loads(responses[0].text)["error"]):
        assert error["code"] == "store_busy" and f"process {os.getpid()} " in error["message"]
