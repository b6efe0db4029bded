"""Who calls GraphX, and what they ask it to start."""

from graphx.protocol.branches import BranchRequest
from graphx.protocol.values import Dispatch, JsonObject, Record


class Caller(Record, frozen=True):
    """The Codex thread behind a request, if any. A sub-agent has a parent, and a task at its root."""

    thread_id: str | None = None
    parent_thread_id: str | None = None
    root_thread_id: str | None = None
    # An MCP client, which may send a call twice.
    is_program: bool = False


PERSON = Caller()


class Start(Record, frozen=True):
    inputs: JsonObject
    # Where the run is started.
    directory: str
    dispatch: Dispatch = "host"
    # The workflow calls Python objects that only the calling program has.
    embedded: bool = False
    # The names of the models that the calling program supplies. Empty if a function supplies them all.
    own_models: tuple[str, ...] | None = None
    # Starting again with the same id gives the first run, and no new one.
    request_id: str | None = None
    branch: BranchRequest | None = None


class Rerun(Record, frozen=True):
    run: str
    start_from: tuple[str, ...] = ()
    # In place of the old inputs of the same names.
    inputs: JsonObject = {}
    repeat_external: bool = False
    # For a run on a branch: another name for it, and another title.
    branch: str | None = None
    title: str | None = None
