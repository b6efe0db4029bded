import json
from types import SimpleNamespace

import pytest

from graphx.interfaces.cli.main import execute
from tests.cli.terminal import Terminal


@pytest.fixture
def graphx(local, capfd, monkeypatch):
    """A command in this process, which spares the start-up. Not for those that take over stdout."""
    monkeypatch.chdir(local.repository)

    def call(*arguments, code=0):
        actual = execute(list(map(str, arguments)))
        out, err = capfd.readouterr()
        assert "Traceback" not in err, err
        assert actual == code, out + err
        return json.loads(out) if "--json" in arguments else SimpleNamespace(out=out, err=err)

    return call


@pytest.fixture
def terminal(product):
    opened = []

    def start(*arguments, **environment):
        opened.append(Terminal(product, arguments, environment))
        return opened[-1]

    yield start
    for each in opened:
        each.close()
