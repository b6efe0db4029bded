"""GraphX: a strict, durable task-graph executor for coding agents.

Each name is imported when it is first used, so that the command line pays for none of them.
"""

lazy from graphx.adapters.host.functions.context import Context
lazy from graphx.interfaces.library.builder import Builder, Graph, Machine
lazy from graphx.interfaces.library.fields import Reduce
lazy from graphx.interfaces.library.keys import Router
lazy from graphx.interfaces.library.receipts import receipt, verify
lazy from graphx.interfaces.library.runs import (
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
lazy from graphx.interfaces.library.workflows import Workflow, load
lazy from graphx.protocol.errors import GraphXError, InvalidWorkflow
lazy from graphx.protocol.events import Event
lazy from graphx.protocol.report import Report

__all__ = [
    "Builder", "Context", "Event", "Graph", "GraphXError", "InvalidWorkflow", "Machine", "Reduce", "Report",
    "Router", "Workflow", "approve", "aresume", "arun", "cancel", "load", "pause", "receipt", "reject",
    "resolve", "resume", "run", "status", "tell", "undo", "verify",
]  # fmt: skip
