"""What a check said about some files. Rows are only ever added."""

from typing import Literal

from graphx.protocol.values import Record

type Verdict = Literal["passed", "failed", "off"]


class Evidence(Record, frozen=True):
    # The check, and its type: a kind of node, or `review` for an agent whose answer a condition reads.
    path: str
    type: str
    verdict: Verdict
    # The workspace and its tree. A gate, and a check that was switched off, looked at no tree.
    place: str
    tree: str | None
    at: str
    attempt: str | None = None
    command: str | None = None
    # The person who approved, rejected, or gave their word in place of a verdict.
    given_by: str | None = None
    note: str | None = None
