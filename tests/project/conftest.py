import os

import pytest

from tests.agents.conftest import codex, model
from tests.support.repository import write_files

__all__ = ["codex", "model"]


@pytest.fixture
def configure(local):
    return lambda text, folder=".": write_files(local.repository, {f"{folder}/.graphx/config.toml": text})


@pytest.fixture
def agent(codex, model):
    """The model behind the real Codex."""
    os.environ.update(codex.environment)
    return model
