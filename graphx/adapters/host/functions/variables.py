"""The context variables of the program that hosts a run, lent to its code on the host's threads."""

import sys
from collections.abc import Callable
from contextvars import Context, copy_context

from graphx.adapters.host.functions.watching import watcher


def callers_variables() -> Context:
    """Without those that are only true of the calling thread."""
    variables = copy_context()
    variables.run(watcher.set, None)
    if sniffio := sys.modules.get("sniffio"):
        # Or a sync function would seem to be on an event loop, and could start none.
        variables.run(sniffio.current_async_library_cvar.set, None)
    return variables


def seeing[T](variables: Context | None, work: Callable[[], T]) -> T:
    """Each piece of work has its own copy, so what it sets reaches no other."""
    return work() if variables is None else variables.copy().run(work)
