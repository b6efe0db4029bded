import json
import os
import sys
from contextlib import contextmanager, redirect_stdout
from types import SimpleNamespace

import pytest

from graphx.interfaces.cli import output
from graphx.interfaces.cli.main import execute
from tests.cli.terminal import Terminal


@contextmanager
def stdout_given_back():
    """A command may reserve stdout, for what it takes to be the rest of its process."""
    try:
        with redirect_stdout(sys.stdout):
            yield
    finally:
        if output._stdout != 1:
            os.dup2(output._stdout, 1)
            os.close(output._stdout)
            output._stdout = 1


@pytest.fixture
def graphx(local, capfd, monkeypatch):
    """A command in this process, which spares the start-up. Not for a test of signals or pipes."""
    monkeypatch.chdir(local.repository)

    def call(*arguments, code=0):
        with stdout_given_back():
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
