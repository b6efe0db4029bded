import json
import os
from unittest import mock

import pytest

from graphx.interfaces.cli.main import execute


@pytest.fixture(autouse=True)
def as_a_program(product, monkeypatch):
    """This process is the user's program: in the repository, with a clean environment and a fresh home."""
    monkeypatch.chdir(product.repository)
    with mock.patch.dict(os.environ, product.environment, clear=True):
        yield


@pytest.fixture
def command_line(capfd):
    """The document of a command that does not follow a run. It shares only the store with the program."""

    def call(*arguments):
        assert execute([*arguments, "--json"]) == 0
        return json.loads(capfd.readouterr().out)

    return call
