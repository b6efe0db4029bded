import pytest

from tests.undo.scenes import LINES, commit


@pytest.fixture
def repository(product):
    commit(product.repository, {"text": LINES, "other": LINES, ".gitignore": "*.env\n"})
    return product.repository
