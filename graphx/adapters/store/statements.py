"""Every statement that the store runs."""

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
    or_,
    select,
    update,
)

from graphx.adapters.store.sqlite import Statement, upsert
from graphx.adapters.store.tables import (
    alembic_version,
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


def _is(column: ColumnElement[Any]) -> ColumnElement[bool]:
    return column == bindparam(f"is_{column.name}")


def _constant(value: str | int) -> ColumnElement[Any]:
    return literal_column(f"'{value}'" if isinstance(value, str) else str(value))


def _values(table: TableClause, count: int | None = None) -> dict[str, Any]:
    return {name: bindparam(name) for name in table.c.keys()[:count]}


def _put(table: TableClause, count: int, key: str, fixed: str) -> Statement:
    """Insert a row's first `count` columns, or update those of them that can change."""
    names = table.c.keys()[:count]
    changing = [name for name in names if name not in f"{key} {fixed}".split()]
    return Statement(lambda: upsert(table, _values(table, count), key.split(), changing))


def _runs() -> Select[*tuple[Any, ...]]:
    return select(*list(runs.c)[:16])


def _newest(*conditions: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    ordered = _runs().where(runs.c.serial < bindparam("before"), *conditions).order_by(runs.c.serial.desc())
    return ordered.limit(bindparam("limit")).offset(_constant(0))


def _nodes() -> Select[*tuple[Any, ...]]:
    return select(*list(nodes.c)[1:15]).where(_is(nodes.c.run))


def _history(table: TableClause) -> Select[*tuple[Any, ...]]:
    """The attempts or events between two slots: some or all of one run's."""
    return select(*list(table.c)[:-1]).where(
        table.c.slot > bindparam("after"), table.c.slot < bindparam("before")
    )


def _last(table: TableClause) -> Statement:
    return Statement(lambda: _history(table).with_only_columns(func.max(table.c.slot)))


schema_version = Statement(lambda: select(alembic_version))

put_workflow = Statement(lambda: upsert(workflows, _values(workflows), ["digest"], []))
workflow = Statement(lambda: select(workflows.c.ir).where(_is(workflows.c.digest)))

secrets = Statement(
    lambda: select(func.json_extract(workflows.c.ir, _constant("$.secrets"))).where(_is(workflows.c.digest))
)

put_run = _put(runs, 17, "id", "workflow digest source dispatch created_at workspace")
put_inputs = Statement(lambda: insert(inputs).values(_values(inputs)))
run = Statement(lambda: _runs().where(_is(runs.c.id)))
run_inputs = Statement(lambda: select(inputs.c.value).where(_is(inputs.c.run)))
run_digest = Statement(lambda: select(runs.c.digest).where(_is(runs.c.id)))
run_serial = Statement(lambda: select(runs.c.serial).where(_is(runs.c.id)))
run_ids = Statement(
    lambda: (
        select(runs.c.id)
        .where(runs.c.id.between(bindparam("low"), bindparam("high")))
        .limit(bindparam("limit"))
        .offset(_constant(0))
    )
)
newest_runs = Statement(_newest)
newest_runs_in = Statement(lambda: _newest(_is(runs.c.workspace)))
decisions = Statement(lambda: select(runs.c.decisions).where(_is(runs.c.id)))
count_decision = Statement(
    lambda: update(runs).values(decisions=runs.c.decisions + _constant(1)).where(_is(runs.c.id))
)
delete_ended_run = Statement(lambda: delete(runs).where(_is(runs.c.id), runs.c.ended_at.is_not(None)))
delete_unused_workflows = Statement(
    lambda: delete(workflows).where(~exists().where(runs.c.digest == workflows.c.digest))
)

put_node = _put(nodes, 15, "run path", "type")
node = Statement(lambda: _nodes().where(_is(nodes.c.path)))
all_nodes = Statement(lambda: _nodes().order_by(nodes.c.serial))
# The inner query sorts only keys, so that no value outside the page is read.
page_of_nodes = Statement(
    lambda: (
        select(*list(nodes.c)[1:15])
        .where(
            nodes.c.serial.in_(
                select(nodes.c.serial)
                .where(_is(nodes.c.run))
                .order_by(nodes.c.serial)
                .limit(bindparam("limit"))
                .offset(bindparam("offset"))
                .correlate(None)
            )
        )
        .order_by(nodes.c.serial)
    )
)
current_nodes = Statement(
    lambda: (
        _nodes()
        .where(
            or_(
                nodes.c.ended_at.is_(None) & (nodes.c.status != _constant("pending")),
                nodes.c.need.is_not(None),
                nodes.c.type == _constant("worktree"),
            )
        )
        .order_by(nodes.c.serial)
    )
)
progress = Statement(
    lambda: select(nodes.c.status, func.count()).where(_is(nodes.c.run)).group_by(nodes.c.status)
)

put_attempt = _put(
    attempts, 22, "slot", "run serial path owner number type side_effect workspace reserved_at input"
)
all_attempts = Statement(lambda: _history(attempts).order_by(attempts.c.slot))
attempts_of_node = Statement(lambda: _history(attempts).where(_is(attempts.c.path)).order_by(attempts.c.slot))
open_attempts = Statement(
    lambda: _history(attempts).where(attempts.c.ended_at.is_(None)).order_by(attempts.c.slot)
)
attempt_of_thread = Statement(
    lambda: select(*list(attempts.c)[:-1]).where(_is(attempts.c.handle), attempts.c.type == _constant("agent"))
)
last_attempt = _last(attempts)

put_event = Statement(lambda: insert(events).values(_values(events)))
all_events = Statement(lambda: _history(events).order_by(events.c.slot))
last_event = _last(events)

put_evidence = Statement(lambda: insert(evidence).values(_values(evidence, -1)))
all_evidence = Statement(
    lambda: select(*list(evidence.c)[1:-1]).where(_is(evidence.c.run)).order_by(evidence.c.serial)
)
put_earlier = Statement(lambda: insert(earlier_results).values(_values(earlier_results)))
earlier = Statement(lambda: select(earlier_results.c.value).where(_is(earlier_results.c.run)))

put_lease = Statement(lambda: insert(leases).values(_values(leases)))
drop_lease = Statement(
    lambda: delete(leases).where(_is(leases.c.run), _is(leases.c.path), _is(leases.c.workspace))
)
all_leases = Statement(lambda: select(leases).order_by(leases.c.position))

put_request = Statement(lambda: insert(requests).values(_values(requests)))
request = Statement(lambda: select(requests.c.fingerprint, requests.c.run).where(_is(requests.c.key)))
