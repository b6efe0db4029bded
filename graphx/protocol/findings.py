"""What `graphx doctor` reports."""

from graphx.protocol.values import Record


class Finding(Record, frozen=True):
    """One part of the set-up. It is in order if it has no `fix`."""

    name: str
    message: str
    fix: str | None = None
