"""Python functions, which run inside the host."""

from graphx.adapters.host.functions.context import Context
from graphx.adapters.host.functions.executor import FunctionExecutor
from graphx.adapters.host.functions.results import plain

__all__ = ["Context", "FunctionExecutor", "plain"]
