"""Files that GraphX took out of a workspace and saved, and what became of them when they were recovered."""

from graphx.protocol.values import Record


class PutAside(Record, frozen=True):
    """`path` is the node's, `files` names the first few, and `command` brings them all back."""

    path: str
    why: str
    files: tuple[str, ...]
    command: str


class Recovered(Record, frozen=True):
    workspace: str
    # The files that are back in their places, merged with any later edits.
    files: tuple[str, ...]
    # For each file whose place is taken, the name that it got instead: a full path if that is elsewhere.
    beside: dict[str, str]
