import os

import pytest

from tests.agents.conftest import codex, model

__all__ = ["codex", "model"]


@pytest.fixture
def template(local, codex):
    """Runs a copy of a template in this process, with the real Codex. A copy shows that it stands alone."""
    from graphx.adapters.files.workflows import TEMPLATES

    os.environ.update(codex.environment)
    return lambda which, /, **inputs: local.run((TEMPLATES / f"{which}.yaml").read_text(), inputs)
