"""Compiling a workflow on a second core while this one imports the store.

Each takes about a third of a short run, nearly all of it imports, which threads cannot overlap.
"""

import contextlib
import os
import pickle
import sys
from importlib import import_module

from graphx.adapters.files.workflows import Loaded
from graphx.interfaces.cli.options import load
from graphx.protocol.errors import InvalidWorkflow, Problem


def load_beside_store(workflow: str, directory: str) -> Loaded:
    """As `options.load`. Call it first, while this process has one thread and is safe to fork."""
    if "graphx.wiring" in sys.modules:
        return load(workflow, directory)
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.close(reading)
        try:
            with open(writing, "wb") as pipe:
                pipe.write(pickle.dumps(_compile(workflow, directory)))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        import_module("graphx.wiring")
        answer = pipe.read()
    # There is nothing to reap if this process was started with SIGCHLD ignored.
    with contextlib.suppress(ChildProcessError):
        os.waitpid(child, 0)
    if not answer:
        # Whatever went wrong there is raised here, where it can be reported.
        return load(workflow, directory)
    result: Loaded | tuple[Problem, ...] = pickle.loads(answer)
    if isinstance(result, Loaded):
        return result
    raise InvalidWorkflow(result)


def _compile(workflow: str, directory: str) -> Loaded | tuple[Problem, ...]:
    try:
        return load(workflow, directory)
    except InvalidWorkflow as error:
        return error.problems
