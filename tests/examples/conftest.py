import pytest

from tests.agents.conftest import codex, model
from tests.support.github import GitHub

__all__ = ["codex", "model"]


@pytest.fixture
def github(product):
    github = GitHub(product.folder / "github").serve()
    product.environment |= github.environment
    yield github
    github.close()
