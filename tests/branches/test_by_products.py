"""Programs that an agent compiles in passing are no part of its work."""

import shutil

import pytest

from tests.agents.conftest import codex, model
from tests.branches.scenes import branches, checked, on_branch
from tests.support.repository import git
from tests.support.scripted_model import steps

__all__ = ["codex", "model"]

COMPILE = f"cp {shutil.which('true')}"


@pytest.fixture
def agent_does(local, codex, model, monkeypatch):
    def run(script, check):
        for name, value in codex.environment.items():
            monkeypatch.setenv(name, value)
        model.script = steps(script)
        return on_branch(local, checked("AGENT", check).replace('"command", "run"', '"agent", "prompt"', 1))

    return run


def test_an_agents_program_is_put_aside_unless_it_was_staged(local, agent_does):
    script = f"{COMPILE} t; {COMPILE} t.o; {COMPILE} meant; git add meant; echo '#!/bin/sh' > run; chmod +x run"
    report = agent_does(script, "true")
    assert git(local.repository, "diff", "--name-only", "main", "topic").split() == ["meant", "run"]
    assert [each["files"] for each in report["putAside"]] == [("t", "t.o")]


def test_a_check_that_needs_an_agents_program_refuses_the_branch(local, agent_does):
    report = agent_does(f"{COMPILE} t; touch t.c", "./t")
    assert (report["error"]["code"], branches(local.repository)) == ("stale_evidence", ["main"])
    assert "An agent compiled t," in report["error"]["message"]


def test_a_program_that_a_command_makes_is_work(local):
    on_branch(local, checked(f"{COMPILE} t"))
    assert git(local.repository, "diff", "--name-only", "main", "topic") == "t\n"
