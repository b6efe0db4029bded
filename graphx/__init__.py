"""GraphX: a strict, durable task-graph executor for coding agents.

Each name is imported when it is first used, so that the command line pays for none of them.
"""

from importlib import import_module

# Type checkers know this name, and importing it from `typing` would take most of this module's time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from graphx.adapters.host.functions.context import Context
    from graphx.interfaces.library.builder import Builder, Graph, Machine
    from graphx.interfaces.library.fields import Reduce
    from graphx.interfaces.library.keys import Router
    from graphx.interfaces.library.receipts import receipt, verify
    from graphx.interfaces.library.runs import (
        approve,
        aresume,
        arun,
        cancel,
        pause,
        reject,
        resolve,
        resume,
        run,
        status,
        tell,
        undo,
    )
    from graphx.interfaces.library.workflows import Workflow, load
    from graphx.protocol.errors import GraphXError, InvalidWorkflow
    from graphx.protocol.events import Event
    from graphx.protocol.report import Report

__all__ = [
    "Builder", "Context", "Event", "Graph", "GraphXError", "InvalidWorkflow", "Machine", "Reduce", "Report",
    "Router", "Workflow", "approve", "aresume", "arun", "cancel", "load", "pause", "receipt", "reject",
    "resolve", "resume", "run", "status", "tell", "undo", "verify",
]  # fmt: skip

_MODULES = {
    "adapters.host.functions.context": ("Context",),
    "interfaces.library.builder": ("Builder", "Graph", "Machine"),
    "interfaces.library.fields": ("Reduce",),
    "interfaces.library.keys": ("Router",),
    "interfaces.library.receipts": ("receipt", "verify"),
    "interfaces.library.runs": (
        "approve", "aresume", "arun", "cancel", "pause", "reject", "resolve", "resume", "run", "status",
        "tell", "undo",
    ),
    "interfaces.library.workflows": ("Workflow", "load"),
    "protocol.errors": ("GraphXError", "InvalidWorkflow"),
    "protocol.events": ("Event",),
    "protocol.report": ("Report",),
}  # fmt: skip

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f"graphx.{module}"), name)
                return value
        raise AttributeError(f"module 'graphx' has no attribute {name!r}")

    def __dir__():
        return __all__
