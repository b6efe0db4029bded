"""Exit codes."""

from graphx.protocol.errors import GraphXError, StoreError
from graphx.protocol.report import RunSummary

SUCCESS = 0
FAILURE = 1
BAD_USAGE = 2
NO_OUTCOME = 3
NEEDS_PERSON = 4
CANCELLED = 5
# As a shell reports SIGINT and SIGPIPE.
INTERRUPTED = 130
CLOSED_PIPE = 141


class ProgramFault(GraphXError):
    """The request was good, and GraphX could not carry it out."""


def code_of_run(run: RunSummary) -> int:
    if run.outcome:
        return SUCCESS if run.outcome == "success" else FAILURE
    return {"failed": NO_OUTCOME, "cancelled": CANCELLED}.get(run.status, NEEDS_PERSON)


def code_of_error(error: GraphXError) -> int:
    return NO_OUTCOME if isinstance(error, StoreError | ProgramFault) else BAD_USAGE
