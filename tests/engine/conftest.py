"""Helpers for tests of the engine's rules, which judge by files and by a ledger outside the workspace."""

import itertools
import json
import os
import shlex
import sys

import pytest

from tests.agents.conftest import codex, model
from tests.executors import acp_agent

__all__ = ["codex", "model"]


@pytest.fixture
def ledger(local):
    """The words that nodes have appended to $OUTSIDE/ledger."""
    path = local.outside / "ledger"
    return lambda: path.read_text().split() if path.exists() else []


@pytest.fixture
def agent(local):
    """The keys of an agent node whose scripted agent runs a shell script, and answers with what that prints."""
    numbers = itertools.count()

    def keys(script):
        plan = {"session/prompt": [{"answer": script}, acp_agent.end()]}
        command = [sys.executable, acp_agent.__file__, os.devnull, json.dumps(plan)]
        # In a file, as the script's braces would be taken for a template.
        file = local.outside / f"agent-{next(numbers)}.sh"
        file.write_text(f"exec {shlex.join(command)}")
        return f"type: agent, provider: acp, command: [sh, {file}], prompt: Go"

    return keys
