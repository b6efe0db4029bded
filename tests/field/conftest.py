import pytest

from tests.agents.conftest import codex, model
from tests.field.checkouts import Checkout
from tests.field.projects import PROJECTS

__all__ = ["codex", "model"]


@pytest.fixture(scope="module", params=PROJECTS, ids=lambda project: project.name)
def fetched(request, tmp_path_factory):
    return Checkout(request.param, tmp_path_factory.mktemp(request.param.name).resolve())


@pytest.fixture
def checkout(fetched, product, codex):
    fetched.reset()
    fetched.activate(product.environment)
    return fetched
