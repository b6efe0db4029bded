import pytest

from tests.support.codex import CodexHome
from tests.support.scripted_model import ScriptedModel, Shell


def _obey(request):
    return "done" if request.results else Shell(request.prompt)


@pytest.fixture
def codex(product):
    """Real Codex for the product, with a scripted model that runs each prompt as a shell command."""
    with ScriptedModel(_obey) as model, CodexHome(product.folder / "user", model) as codex:
        product.environment = codex.environment = product.environment | codex.environment
        codex.model = model
        yield codex
