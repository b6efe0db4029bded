from tests.agents.conftest import codex, model

__all__ = ["codex", "model"]
