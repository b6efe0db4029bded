"""Each table's columns and their types. The migrations add constraints, indexes and the views.

A row's struct is the one list of its columns. Statements are built from it, and it checks what is read.
"""

from typing import Literal

from msgspec import Struct
from sqlalchemy import TableClause, column, table

from graphx.protocol.evidence import Verdict
from graphx.protocol.keys import Kind
from graphx.protocol.statuses import AttemptStatus, LeaseMode, NodeStatus, RunStatus
from graphx.protocol.values import Dispatch, Outcome, SideEffect

# The migration that this release reads and writes. It is also the version of the JSON in every column.
SCHEMA_VERSION = "0002"
# The `slot` of an attempt or event is its run's serial times this, plus its own number.
SLOTS_PER_RUN = 2**32

type Flag = Literal[0, 1]


class Row(Struct, array_like=True, gc=False):
    pass


class WorkflowRow(Row):
    digest: str
    ir: str
    # 1 if the digest is of the IR with its keys sorted, and 2 if it is of these very bytes.
    version: int


class RunRow(Row):
    id: str
    workflow: str
    digest: str
    source: str | None
    dispatch: Dispatch
    workspace: str
    created_at: str
    memo: str
    status: RunStatus
    idle: Flag
    outcome: Outcome | None
    output: str | None
    error_code: str | None
    error_message: str | None
    need: str | None
    usage: str | None
    ended_at: str | None


class ValueRow(Row):
    """One JSON document of a run that never changes."""

    run: str
    value: str


class NodeRow(Row):
    run: str
    path: str
    type: Kind
    memo: str
    status: NodeStatus
    passed: Flag | None
    attempts: int
    value: str | None
    error_code: str | None
    error_message: str | None
    reason: str | None
    need: str | None
    thread_id: str | None
    started_at: str | None
    ended_at: str | None


class AttemptRow(Row):
    slot: int
    run: str
    serial: int
    path: str
    owner: str
    number: int
    type: Kind
    side_effect: SideEffect
    workspace: str
    reserved_at: str
    input: str | None
    memo: str
    status: AttemptStatus
    handle: str | None
    tree_before: str | None
    head_before: str | None
    tree_after: str | None
    head_after: str | None
    error_code: str | None
    error_message: str | None
    usage: str | None
    ended_at: str | None


class EventRow(Row):
    slot: int
    run: str
    seq: int
    at: str
    kind: str
    path: str | None
    attempt: str | None
    detail: str | None
    # On the last event of a commit. Here it costs no page of its own to sync, as a table or an index would.
    tally: str | None


class EvidenceRow(Row):
    run: str
    path: str
    type: str
    verdict: Verdict
    place: str
    tree: str | None
    at: str
    attempt: str | None
    command: str | None
    given_by: str | None
    note: str | None


class LeaseRow(Row):
    position: int
    run: str
    path: str
    workspace: str
    mode: LeaseMode
    held: Flag


class RequestRow(Row):
    key: str
    fingerprint: str
    run: str


def _table(name: str, row: type[Row], *kept_by_sqlite: str) -> TableClause:
    return table(name, *map(column, (*row.__struct_fields__, *kept_by_sqlite)))


workflows = _table("workflows", WorkflowRow)
runs = _table("runs", RunRow, "serial", "decisions")
inputs = _table("inputs", ValueRow)
earlier_results = _table("earlier_results", ValueRow)
nodes = _table("nodes", NodeRow, "serial")
attempts = _table("attempts", AttemptRow)
events = _table("events", EventRow)
evidence = _table("evidence", EvidenceRow, "serial")
leases = _table("leases", LeaseRow)
requests = _table("requests", RequestRow)
alembic_version = table("alembic_version", column("version_num"))
