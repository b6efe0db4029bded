import pytest

from tests.support.codex import CodexHome
from tests.support.scripted_model import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def codex(product, model):
    """The real Codex, on the product's PATH and wired to `model`."""
    with CodexHome(product.folder / "user", model) as codex:
        product.environment |= codex.environment
        yield codex
