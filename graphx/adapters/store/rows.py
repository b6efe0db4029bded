"""Records to rows and back. Whatever is read is validated."""

from collections.abc import Sequence

import msgspec
from msgspec.json import Decoder
from msgspec.structs import asdict, replace

from graphx.adapters.store.tables import (
    AttemptRow,
    EventRow,
    EvidenceRow,
    LeaseRow,
    NodeRow,
    Row,
    RunRow,
    WorkflowRow,
)
from graphx.core import ir
from graphx.core.engine.leases import Lease
from graphx.core.engine.notes import AttentionRequest
from graphx.core.engine.records import Attempt, AttemptState, Earlier, Instance, Run, RunState
from graphx.core.kinds import KINDS
from graphx.protocol.errors import StoreError
from graphx.protocol.events import Event
from graphx.protocol.evidence import Evidence
from graphx.protocol.values import NO_USAGE, Failure, Json, JsonObject, Usage
from graphx.protocol.workspace import Revision

_IR_VERSION = 2

_encode = msgspec.json.Encoder().encode
_any, _object = Decoder[Json]().decode, Decoder[JsonObject](JsonObject).decode
_run_state, _attempt_state = Decoder(RunState).decode, Decoder(AttemptState).decode
_node_states = {name: Decoder(kind.state).decode for name, kind in KINDS.items()}
_attention, _usage = Decoder(AttentionRequest).decode, Decoder(Usage).decode


def json_text(value: object) -> str:
    return _encode(value).decode()


def _optional_json(value: object) -> str | None:
    return None if value is None else _encode(value).decode()


def _failure(row: RunRow | NodeRow | AttemptRow) -> Failure | None:
    return Failure(row.error_code, row.error_message or "") if row.error_code else None


def _revision(tree: str | None, head: str | None) -> Revision | None:
    return Revision(tree, head or "") if tree else None


def workflow_row(digest: str, workflow: ir.Workflow) -> WorkflowRow:
    return WorkflowRow(digest=digest, ir=ir.encode(workflow).decode(), version=_IR_VERSION)


def read_workflow(row: WorkflowRow) -> ir.Workflow:
    stored = row.ir.encode() if row.version > 1 else msgspec.json.encode(_any(row.ir), order="sorted")
    if row.version <= _IR_VERSION and ir.digest_of(stored) != row.digest:
        raise msgspec.ValidationError(f"workflow {row.digest} no longer has that digest")
    try:
        if row.version <= _IR_VERSION:
            return msgspec.json.decode(row.ir, type=ir.Workflow)
        cause = f"version {row.version}"
    except msgspec.ValidationError as error:
        # It is as it was written, so what wrote it knows more than this release.
        cause = str(error)
    raise StoreError("store_newer", f"a later GraphX stored workflow {row.digest} ({cause})", "upgrade GraphX")


def run_row(run: Run) -> RunRow:
    return RunRow(
        id=run.id,
        workflow=run.workflow,
        digest=run.digest,
        source=run.source,
        dispatch=run.dispatch,
        workspace=run.state.site.place.origin,
        created_at=run.created_at,
        memo=json_text(run.state),
        status=run.status,
        idle=1 if run.idle else 0,
        outcome=run.outcome,
        output=_optional_json(run.output),
        error_code=run.error and run.error.code,
        error_message=run.error and run.error.message,
        need=_optional_json(run.attention),
        usage=json_text(run.usage),
        ended_at=run.ended_at,
    )


def read_run(row: RunRow) -> Run:
    """Without its inputs."""
    return Run(
        id=row.id,
        workflow=row.workflow,
        digest=row.digest,
        source=row.source,
        inputs={},
        dispatch=row.dispatch,
        state=_run_state(row.memo),
        created_at=row.created_at,
        status=row.status,
        idle=bool(row.idle),
        outcome=row.outcome,
        output=_any(row.output) if row.output else None,
        error=_failure(row),
        attention=_attention(row.need) if row.need else None,
        usage=_usage(row.usage) if row.usage else NO_USAGE,
        ended_at=row.ended_at,
    )


def node_row(run: str, node: Instance) -> NodeRow:
    return NodeRow(
        run=run,
        path=node.path,
        type=node.kind,
        memo=json_text(node.state),
        status=node.status,
        passed=None if node.passed is None else 1 if node.passed else 0,
        attempts=node.attempts,
        value=_optional_json(node.value),
        error_code=node.error and node.error.code,
        error_message=node.error and node.error.message,
        reason=node.reason,
        need=node.attention and json_text(node.attention),
        thread_id=node.thread_id,
        started_at=node.started_at,
        ended_at=node.ended_at,
    )


def read_node(row: NodeRow) -> Instance:
    return Instance(
        path=row.path,
        kind=row.type,
        state=_node_states[row.type](row.memo),
        status=row.status,
        passed=None if row.passed is None else bool(row.passed),
        attempts=row.attempts,
        value=_object(row.value) if row.value else None,
        error=_failure(row),
        reason=row.reason,
        attention=_attention(row.need) if row.need else None,
        thread_id=row.thread_id,
        started_at=row.started_at,
        ended_at=row.ended_at,
    )


def read_earlier(text: str, workflow: ir.Workflow) -> dict[str, Earlier]:
    """The workflow gives each result's kind, and so the class of its state."""
    earlier: dict[str, Earlier] = {}
    for path, stored in _object(text).items():
        result, kind = msgspec.convert(stored, Earlier), KINDS[ir.node_at(workflow, path).kind]
        earlier[path] = replace(result, state=msgspec.convert(stored["state"], kind.state))
    return earlier


def attempt_row(run: str, attempt: Attempt, first_slot: int) -> AttemptRow:
    before, after, error = attempt.before, attempt.after, attempt.error
    return AttemptRow(
        slot=first_slot + attempt.serial,
        run=run,
        serial=attempt.serial,
        path=attempt.path,
        owner=attempt.owner,
        number=attempt.number,
        type=attempt.kind,
        side_effect=attempt.side_effect,
        workspace=attempt.workspace,
        reserved_at=attempt.reserved_at,
        input=attempt.input,
        memo=json_text(attempt.state),
        status=attempt.status,
        handle=attempt.handle,
        tree_before=before and before.tree,
        head_before=before and before.head,
        tree_after=after and after.tree,
        head_after=after and after.head,
        error_code=error and error.code,
        error_message=error and error.message,
        usage=None if attempt.usage is NO_USAGE else json_text(attempt.usage),
        ended_at=attempt.ended_at,
    )


def read_attempt(row: AttemptRow) -> Attempt:
    return Attempt(
        id=f"{row.run}-{row.serial}",
        serial=row.serial,
        path=row.path,
        owner=row.owner,
        number=row.number,
        kind=row.type,
        side_effect=row.side_effect,
        workspace=row.workspace,
        state=_attempt_state(row.memo),
        reserved_at=row.reserved_at,
        status=row.status,
        input=row.input,
        handle=row.handle,
        before=_revision(row.tree_before, row.head_before),
        after=_revision(row.tree_after, row.head_after),
        error=_failure(row),
        usage=_usage(row.usage) if row.usage else NO_USAGE,
        ended_at=row.ended_at,
    )


def event_row(event: Event, first_slot: int) -> EventRow:
    return EventRow(
        slot=first_slot + event.seq,
        run=event.run,
        seq=event.seq,
        at=event.at,
        kind=event.kind,
        path=event.path,
        attempt=event.attempt,
        detail=event.detail,
        tally=None,
    )


def evidence_row(run: str, evidence: Evidence) -> EvidenceRow:
    return EvidenceRow(run=run, **asdict(evidence))


def lease_row(lease: Lease) -> LeaseRow:
    return LeaseRow(**asdict(lease))


def read_as[T: Event | Evidence | Lease](record: type[T], found: Sequence[Row]) -> list[T]:
    """For records whose fields have the names of their columns."""
    return msgspec.convert(found, list[record], strict=False, from_attributes=True)
