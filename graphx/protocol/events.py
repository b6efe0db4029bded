"""What happens in a run, in order."""

from graphx.protocol.statuses import RUN_ENDED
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

    @property
    def final(self) -> bool:
        """True of one event in each run, its last: `run.succeeded`, `run.failed` or `run.cancelled`."""
        subject, _, status = self.kind.partition(".")
        return subject == "run" and status in RUN_ENDED
