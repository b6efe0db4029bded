"""Most tests share one store and one server, which take a second to start. Each has its own workspace."""

import os
import shutil
import textwrap
from unittest import mock

import pytest

from graphx.protocol.decisions import Cancel
from tests.mcp.client import Client
from tests.support.hosting import host_on_a_thread
from tests.support.local import Local
from tests.support.product import Product
from tests.support.repository import make_repository


@pytest.fixture(scope="session")
def shared(tmp_path_factory, empty_store):
    product = Product(tmp_path_factory.mktemp("mcp"))
    product.home.mkdir(mode=0o700)
    shutil.copy(empty_store, product.home)
    yield product
    product.close()


@pytest.fixture(scope="session")
def client(shared):
    client = Client(shared)
    yield client
    client.close()


@pytest.fixture
def workspace(tmp_path):
    return make_repository(tmp_path / "workspace")


@pytest.fixture
def start_detached(client, workspace):
    """Call `graphx_start` with a text that may leave out `version` and `name`, and return the run."""

    def start(text, **arguments):
        text = f"version: 1\nname: test\n{textwrap.dedent(text)}"
        return client.call("start", workflow=text, workspace=str(workspace), **arguments)["run"]

    return start


@pytest.fixture
def start(shared, workspace):
    """The same with the run's first host in this process, which spares a start-up. Never kill that host."""
    hosts = {}

    def start(text, **arguments):
        run = local.start(text, directory=workspace, **arguments)
        hosts[run] = host_on_a_thread(local, run)
        return run

    with mock.patch.dict(os.environ, shared.environment, clear=True):
        local = Local(shared)
        yield start
        for run, thread in hosts.items():
            if thread.is_alive():
                local.decide(run, Cancel())
            thread.join()
        local.services.store.close()
