"""Queries for lists of runs. Each goes through an index, so that it takes no longer as runs pile up."""

from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Integer,
    Text,
    bindparam,
    case,
    column,
    func,
    literal_column,
    select,
    union_all,
)

from graphx.adapters.store.sqlite import Query, Statement
from graphx.adapters.store.statements import Selection, columns_of
from graphx.adapters.store.tables import RunRow, inputs, runs
from graphx.protocol.limits import LISTED_INPUT_CHARACTERS
from graphx.protocol.search import RunQuery

_OPEN = ("running", "waiting", "blocked", "ambiguous")

# The columns that a query compares, and whether it asks for the runs that have not ended.
type Filters = tuple[tuple[str, ...], bool]


def filters_of(query: RunQuery) -> Filters:
    is_open = query.status == "open"
    names = ("workflow", "workspace") if is_open else ("workflow", "workspace", "status")
    return tuple(name for name in names if getattr(query, name)), is_open


def conditions(filters: Filters) -> list[ColumnElement[bool]]:
    names, is_open = filters
    return [*(runs.c[name] == bindparam(name) for name in names), *[runs.c.ended_at.is_(None)] * is_open]


def _newest(filters: Filters) -> Selection:
    wanted = [*conditions(filters), runs.c.serial < bindparam("before")]
    if filters[1]:
        # SQLite merges these as they come from the index of statuses, and stops at the limit.
        parts = (
            select(runs.c.serial).where(runs.c.status == literal_column(f"'{it}'"), *wanted) for it in _OPEN
        )
        serials = union_all(*parts).order_by(column("serial", Integer).desc()).limit(bindparam("limit"))
        wanted = [runs.c.serial.in_(serials)]
    return columns_of(runs, RunRow).where(*wanted).order_by(runs.c.serial.desc()).limit(bindparam("limit"))


@cache
def newest(filters: Filters) -> Query[RunRow]:
    return Query(RunRow, lambda: _newest(filters))


def inputs_as_lines(most: int) -> ColumnElement[Any]:
    """Those of the run at hand that are not empty, as `name=value`, with the start of each value."""
    each = func.json_each(inputs.c.value).table_valued("key", "value", "type", joins_implicitly=True)
    value = case(((each.c.type == "true") | (each.c.type == "false"), each.c.type), else_=each.c.value)
    line = func.printf("%s=%s", each.c.key, func.substr(value, 1, most))
    is_given = (each.c.value != "") & (each.c.value != "[]")
    lines = func.coalesce(func.group_concat(line, "\n"), "", type_=Text)
    return select(lines).select_from(inputs, each).where(inputs.c.run == runs.c.id, is_given).scalar_subquery()


def _distinct(name: str) -> Selection:
    """Hops through the column's index from one value to the next."""
    values = runs.c[name]
    hops = select(func.min(values).label("value")).cte("hops", recursive=True)
    following = select(func.min(values)).where(values > hops.c.value).scalar_subquery()
    hops = hops.union_all(select(following).where(hops.c.value.is_not(None)))
    return select(hops.c.value).where(hops.c.value.is_not(None)).limit(bindparam("limit"))


# Twice what is shown, so that no secret's reference in that is cut.
start_of_inputs = Statement(
    lambda: select(inputs_as_lines(2 * LISTED_INPUT_CHARACTERS)).where(runs.c.id == bindparam("id"))
)
workflows = Statement(lambda: _distinct("workflow"))
workspaces = Statement(lambda: _distinct("workspace"))
