import os

import pytest

from tests.support.github import GitHub


@pytest.fixture
def github(local):
    """The real gh talks to this. `bare` is the repository's `origin`."""
    github = GitHub(local.product.folder / "github").serve()
    github.bare = github.host(local.repository)
    local.product.environment |= github.environment
    os.environ.update(github.environment)
    yield github
    github.close()
