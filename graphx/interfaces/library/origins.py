"""Where in a program each part of a built workflow was added, so that its problems can point there."""

import inspect
import os
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from graphx.protocol.errors import InvalidWorkflow, Problem

# A file and a line.
type Origin = tuple[str, int]

# The compiler's name for a workflow that has no file. Each message then starts with a path of keys.
NO_FILE = "<data>"
_LIBRARY = os.path.dirname(__file__) + os.sep


def caller() -> Origin:
    """The line that called into the library."""
    frame = inspect.currentframe()
    assert frame
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARY):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def located(problems: Iterable[Problem], origins: Mapping[str, Origin]) -> InvalidWorkflow:
    """`origins` is by path of keys, such as `nodes.fix.nodes.tests`. The workflow's own is the empty one."""

    def locate(problem: Problem) -> Problem:
        if problem.file != NO_FILE:
            return problem
        place = problem.message.partition(": ")[0]
        while place not in origins:
            place = place.rpartition(".")[0]
        file, line = origins[place]
        return replace(problem, file=file, line=line, column=1)

    return InvalidWorkflow([*map(locate, problems)])
