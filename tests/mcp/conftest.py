"""Most tests share one store and one server, which take a second to start. Each has its own workspace."""

import shutil
import textwrap

import pytest

from tests.mcp.client import Client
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
def start(client, workspace):
    """Start a workflow whose text may leave out `version` and `name`, and return the run."""

    def start(text, **arguments):
        text = f"version: 1\nname: test\n{textwrap.dedent(text)}"
        return client.call("start", workflow=text, workspace=str(workspace), **arguments)["run"]

    return start
