"""What happens in a run, in order."""

from graphx.protocol.values import Record


class Event(Record, frozen=True):
    """One committed change, or (kind `activity`, `seq` 0, never stored) what an agent is doing right now.

    `kind` is `run.<status>`, `node.<status>`, `attempt.<status>`, or one of `run.created`, `lease.granted`,
    `lease.released`, `workspace.drift`, `workspace.restored`, `attempt.turn` and `decision.<action>`.
    """

    run: str
    seq: int
    at: str
    kind: str
    path: str | None = None
    attempt: str | None = None
    detail: str | None = None
