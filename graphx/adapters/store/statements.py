"""Every statement that the store runs. A value goes by the name of its `bindparam`, or of its column."""

from typing import Any

from sqlalchemy import (
    ColumnElement,
    Select,
    TableClause,
    bindparam,
    delete,
    exists,
    func,
    insert,
    literal_column,
    select,
    text,
    update,
)

from graphx.adapters.store import tables
from graphx.adapters.store.sqlite import Query, Statement, insert_if_new
from graphx.adapters.store.tables import (
    AttemptRow,
    EventRow,
    EvidenceRow,
    LeaseRow,
    NodeRow,
    RequestRow,
    Row,
    RunRow,
    ValueRow,
    WorkflowRow,
    attempts,
    earlier_results,
    events,
    evidence,
    inputs,
    leases,
    nodes,
    requests,
    runs,
    workflows,
)

type Selection = Select[*tuple[Any, ...]]

# A partial index serves only a query that repeats its condition.
_IS_CURRENT = text("((ended_at IS NULL AND status <> 'pending') OR need IS NOT NULL OR type = 'worktree')")


def _is(column: ColumnElement[Any]) -> ColumnElement[bool]:
    return column == bindparam(column.name)


def columns_of(table: TableClause, row: type[Row]) -> Selection:
    return select(*(table.c[name] for name in row.__struct_fields__))


def _values(row: type[Row]) -> dict[str, Any]:
    return {name: bindparam(name) for name in row.__struct_fields__}


def _insert(table: TableClause, row: type[Row]) -> Statement:
    return Statement(lambda: insert(table).values(_values(row)))


def _update(table: TableClause, row: type[Row], key: list[str], fixed: list[str]) -> Statement:
    """Of those of a row's columns that can change."""
    changing = {name: value for name, value in _values(row).items() if name not in (*key, *fixed)}
    return Statement(lambda: update(table).values(changing).where(*(_is(table.c[name]) for name in key)))


def nodes_where(*conditions: Any) -> Selection:
    return columns_of(nodes, NodeRow).where(_is(nodes.c.run), *conditions).order_by(nodes.c.serial)


def between_slots(table: TableClause, row: type[Row], *conditions: ColumnElement[bool]) -> Selection:
    """The attempts or events between two slots: some or all of one run's."""
    between = (table.c.slot > bindparam("after"), table.c.slot < bindparam("before"))
    return columns_of(table, row).where(*between, *conditions).order_by(table.c.slot)


schema_version = Statement(lambda: select(tables.alembic_version))

put_workflow = Statement(lambda: insert_if_new(workflows, _values(WorkflowRow), ["digest"]))
workflow = Query(WorkflowRow, lambda: columns_of(workflows, WorkflowRow).where(_is(workflows.c.digest)))
secrets_of_workflow = Statement(
    lambda: select(func.json_extract(workflows.c.ir, "$.secrets")).where(_is(workflows.c.digest))
)
delete_unused_workflows = Statement(
    lambda: delete(workflows).where(~exists().where(runs.c.digest == workflows.c.digest))
)

put_run = _insert(runs, RunRow)
update_run = _update(
    runs, RunRow, ["id"], ["workflow", "digest", "source", "dispatch", "created_at", "workspace"]
)
run = Query(RunRow, lambda: columns_of(runs, RunRow).where(_is(runs.c.id)))
run_digest = Statement(lambda: select(runs.c.digest).where(_is(runs.c.id)))
run_serial = Statement(lambda: select(runs.c.serial).where(_is(runs.c.id)))
run_ids = Statement(
    lambda: (
        select(runs.c.id)
        .where(runs.c.id.between(bindparam("low"), bindparam("high")))
        .limit(bindparam("limit"))
    )
)
decisions = Statement(lambda: select(runs.c.decisions).where(_is(runs.c.id)))
count_decision = Statement(
    lambda: update(runs).values(decisions=runs.c.decisions + 1).where(runs.c.id == bindparam("run"))
)
delete_ended_run = Statement(lambda: delete(runs).where(_is(runs.c.id), runs.c.ended_at.is_not(None)))

put_inputs = _insert(inputs, ValueRow)
run_inputs = Query(ValueRow, lambda: columns_of(inputs, ValueRow).where(_is(inputs.c.run)))
put_earlier = _insert(earlier_results, ValueRow)
earlier = Query(ValueRow, lambda: columns_of(earlier_results, ValueRow).where(_is(earlier_results.c.run)))

put_node = _insert(nodes, NodeRow)
update_node = _update(nodes, NodeRow, ["run", "path"], ["type"])
node = Query(NodeRow, lambda: nodes_where(_is(nodes.c.path)))
all_nodes = Query(NodeRow, nodes_where)
current_nodes = Query(NodeRow, lambda: nodes_where(_IS_CURRENT))
pending_nodes = Query(NodeRow, lambda: nodes_where(nodes.c.status == literal_column("'pending'")))
ended_nodes_of_scope = Query(
    NodeRow,
    lambda: nodes_where(
        nodes.c.path.between(bindparam("low"), bindparam("high")),
        func.instr(func.substr(nodes.c.path, bindparam("name_at")), "/") == 0,
        nodes.c.ended_at.is_not(None),
    ),
)
count_nodes = Statement(
    lambda: select(nodes.c.status, func.count()).where(_is(nodes.c.run)).group_by(nodes.c.status)
)

put_attempt = _insert(attempts, AttemptRow)
update_attempt = _update(
    attempts,
    AttemptRow,
    ["slot"],
    ["run", "serial", "path", "owner", "number", "type", "side_effect", "workspace", "reserved_at", "input"],
)
all_attempts = Query(AttemptRow, lambda: between_slots(attempts, AttemptRow))
attempts_of_node = Query(AttemptRow, lambda: between_slots(attempts, AttemptRow, _is(attempts.c.path)))
open_attempts = Query(AttemptRow, lambda: between_slots(attempts, AttemptRow, attempts.c.ended_at.is_(None)))
attempt_of_thread = Query(
    AttemptRow,
    lambda: columns_of(attempts, AttemptRow).where(
        _is(attempts.c.handle), attempts.c.type == literal_column("'agent'")
    ),
)
last_attempt = Statement(
    lambda: between_slots(attempts, AttemptRow).with_only_columns(func.max(attempts.c.slot)).order_by(None)
)

put_event = _insert(events, EventRow)
all_events = Query(EventRow, lambda: between_slots(events, EventRow))
events_of_kind = Query(
    EventRow,
    lambda: between_slots(events, EventRow, events.c.kind.between(bindparam("low"), bindparam("high"))),
)
last_event = Query(
    EventRow, lambda: between_slots(events, EventRow).order_by(None).order_by(events.c.slot.desc()).limit(1)
)
update_tally = Statement(lambda: update(events).values(tally=bindparam("tally")).where(_is(events.c.slot)))

put_evidence = _insert(evidence, EvidenceRow)
all_evidence = Query(
    EvidenceRow,
    lambda: columns_of(evidence, EvidenceRow).where(_is(evidence.c.run)).order_by(evidence.c.serial),
)

put_lease = _insert(leases, LeaseRow)
drop_lease = Statement(
    lambda: delete(leases).where(_is(leases.c.run), _is(leases.c.path), _is(leases.c.workspace))
)
drop_leases_of = Statement(lambda: delete(leases).where(_is(leases.c.run)))
all_leases = Query(LeaseRow, lambda: columns_of(leases, LeaseRow).order_by(leases.c.position))

put_request = _insert(requests, RequestRow)
request = Query(RequestRow, lambda: columns_of(requests, RequestRow).where(_is(requests.c.key)))
