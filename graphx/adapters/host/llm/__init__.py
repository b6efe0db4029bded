"""Single requests to a language model, through pydantic-ai."""

from graphx.adapters.host.llm.executor import LlmExecutor, Models

__all__ = ["LlmExecutor", "Models"]
