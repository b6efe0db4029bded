import os
from unittest import mock

import pytest


@pytest.fixture(autouse=True)
def as_a_program(product, monkeypatch):
    """This process is the user's program: in the repository, with a clean environment and a fresh home."""
    monkeypatch.chdir(product.repository)
    with mock.patch.dict(os.environ, product.environment, clear=True):
        yield
