"""Records to rows and back, in the order of the tables' columns. Whatever is read is validated."""

from typing import Literal

import msgspec
from msgspec.json import Decoder

from graphx.adapters.store.sqlite import Row
from graphx.core.engine.leases import Lease
from graphx.core.engine.records import Attempt, AttemptMemo, Earlier, Instance, InstanceMemo, Need, Run, RunMemo
from graphx.core.ir import Kind
from graphx.protocol.evidence import Evidence, Verdict
from graphx.protocol.statuses import AttemptStatus, LeaseMode, NodeStatus, RunStatus
from graphx.protocol.values import NO_USAGE, Dispatch, Failure, Json, JsonObject, Outcome, SideEffect, Usage
from graphx.protocol.workspace import Revision

type _Text = str | None
type _Flag = Literal[0, 1]
type _RunRow = tuple[
    str,
    str,
    str,
    _Text,
    Dispatch,
    str,
    str,
    RunStatus,
    _Flag,
    Outcome | None,
    _Text,
    _Text,
    _Text,
    _Text,
    _Text,
    _Text,
]
type _NodeRow = tuple[
    str, Kind, str, NodeStatus, _Flag | None, int, _Text, _Text, _Text, _Text, _Text, _Text, _Text, _Text
]
type _AttemptRow = tuple[
    str, int, str, str, int, Kind, SideEffect, str, str, str, AttemptStatus, _Text, _Text,
    _Text, _Text, _Text, _Text, _Text, _Text, _Text, _Text,
]  # fmt: skip

_encode = msgspec.json.Encoder().encode
_any = Decoder[Json]().decode
_object = Decoder[JsonObject](JsonObject).decode
_run_memo, _node_memo, _attempt_memo = (
    Decoder(RunMemo).decode,
    Decoder(InstanceMemo).decode,
    Decoder(AttemptMemo).decode,
)
_need, _usage = Decoder(Need).decode, Decoder(Usage).decode


def json_text(value: object) -> str | None:
    return None if value is None else _encode(value).decode()


def read_object(text: str) -> JsonObject:
    return _object(text)


def _failure(code: str | None, message: str | None) -> Failure | None:
    return Failure(code, message or "") if code else None


def run_row(run: Run) -> Row:
    error = run.error
    return (
        run.id, run.workflow, run.digest, run.source, run.dispatch, json_text(run.memo),
        run.created_at, run.status,
        run.idle, run.outcome, json_text(run.output), error and error.code, error and error.message,
        json_text(run.need), json_text(run.usage), run.ended_at, run.memo.site.place.root,
    )  # fmt: skip


def read_runs(rows: list[Row]) -> list[Run]:
    return [
        Run(
            id, name, digest, source, {}, dispatch, _run_memo(memo), created_at, status, bool(idle), outcome,
            _any(output) if output else None, _failure(code, message), _need(need) if need else None,
            _usage(usage) if usage else NO_USAGE, ended_at,
        )
        for id, name, digest, source, dispatch, memo, created_at, status, idle, outcome, output,
        code, message, need,
        usage, ended_at in msgspec.convert(rows, list[_RunRow])
    ]  # fmt: skip


def node_row(run: str, node: Instance) -> Row:
    error = node.error
    return (
        run, node.path, node.kind, _encode(node.memo).decode(), node.status, node.passed, node.attempts,
        json_text(node.value), error and error.code, error and error.message, node.reason,
        node.need and json_text(node.need), node.thread_id, node.started_at, node.ended_at,
    )  # fmt: skip


def read_nodes(rows: list[Row]) -> list[Instance]:
    return [
        Instance(
            path, kind, _node_memo(memo), status, None if passed is None else bool(passed), attempts,
            _object(value) if value else None, _failure(code, message), reason, _need(need) if need else None,
            thread_id, started_at, ended_at,
        )
        for path, kind, memo, status, passed, attempts, value, code, message, reason, need,
        thread_id, started_at,
        ended_at in msgspec.convert(rows, list[_NodeRow])
    ]  # fmt: skip


def attempt_row(run: str, attempt: Attempt, first_slot: int) -> Row:
    before, after, error = attempt.before, attempt.after, attempt.error
    return (
        run, attempt.serial, attempt.path, attempt.owner, attempt.number, attempt.kind, attempt.side_effect,
        attempt.workspace, _encode(attempt.memo).decode(), attempt.reserved_at, attempt.status, attempt.input,
        attempt.handle, before and before.tree, before and before.head, after and after.tree,
        after and after.head,
        error and error.code, error and error.message,
        None if attempt.usage is NO_USAGE else json_text(attempt.usage), attempt.ended_at,
        first_slot + attempt.serial,
    )  # fmt: skip


def read_attempts(rows: list[Row]) -> list[Attempt]:
    return [
        Attempt(
            f"{run}-{serial}", serial, path, owner, number, kind, side_effect, workspace, _attempt_memo(memo),
            reserved_at, status, input, handle, _revision(tree_before, head_before),
            _revision(tree_after, head_after),
            _failure(code, message), _usage(usage) if usage else NO_USAGE, ended_at,
        )
        for run, serial, path, owner, number, kind, side_effect, workspace, memo, reserved_at,
        status, input, handle,
        tree_before, head_before, tree_after, head_after, code, message, usage, ended_at
        in msgspec.convert(rows, list[_AttemptRow])
    ]  # fmt: skip


def _revision(tree: str | None, head: str | None) -> Revision | None:
    return Revision(tree, head or "") if tree else None


def read_evidence(rows: list[Row]) -> list[Evidence]:
    checked = msgspec.convert(rows, list[tuple[str, str, Verdict, str, _Text, str, _Text, _Text, _Text, _Text]])
    return [Evidence(*row) for row in checked]


def read_earlier(text: str | None) -> dict[str, Earlier]:
    return msgspec.json.decode(text, type=dict[str, Earlier]) if text else {}


def read_leases(rows: list[Row]) -> list[Lease]:
    checked = msgspec.convert(rows, list[tuple[int, str, str, str, LeaseMode, _Flag]])
    return [
        Lease(position, run, path, workspace, mode, bool(held))
        for position, run, path, workspace, mode, held in checked
    ]
