"""Queries for a look at a run. They read no round, item or step that is not shown."""

from typing import Any

from sqlalchemy import (
    ColumnElement,
    Integer,
    bindparam,
    case,
    cast,
    func,
    literal_column,
    null,
    or_,
    select,
    text,
)

from graphx.adapters.store.sqlite import Query, Statement
from graphx.adapters.store.statements import Selection, between_slots, columns_of, nodes_where
from graphx.adapters.store.tables import AttemptRow, EvidenceRow, NodeRow, attempts, evidence, nodes
from graphx.core.kinds import KINDS
from graphx.protocol.limits import LISTED_ITEMS
from graphx.protocol.values import NO_USAGE

# A partial index serves only a query that repeats its condition.
_WENT_WRONG = text("(passed = 0 OR status = 'cancelled')")
_IS_REMARKABLE = text("(verdict <> 'passed' OR note IS NOT NULL)")
_REPEATS = literal_column("(instr(path, '[') > 0)", Integer)

# A scope's `rank` is the place here of the worst of its own nodes. The last is for a failure further in.
STATE_OF_RANK = ("failed", "cancelled", "unpassed", "succeeded")


def _listed(name: str) -> Selection:
    """The members of a JSON array, so that one statement serves any number of them."""
    return select(func.json_each(bindparam(name)).table_valued("value").c.value)


def _begins(path: ColumnElement[Any]) -> ColumnElement[bool]:
    return path.between(bindparam("low"), bindparam("high"))


def _nodes_without_value(condition: ColumnElement[bool]) -> Selection:
    """A block's value holds all of its items."""
    value = case((condition, null()), else_=nodes.c.value)
    return select(*(value if name == "value" else nodes.c[name] for name in NodeRow.__struct_fields__))


def _nodes_at() -> Selection:
    is_block = or_(*(nodes.c.type == name for name, kind in KINDS.items() if kind.is_block))
    wanted = nodes.c.run == bindparam("run"), nodes.c.path.in_(_listed("paths"))
    return _nodes_without_value(is_block).where(*wanted)


def _page_of_nodes() -> Selection:
    # The inner query sorts only keys, so that no value outside the page is read.
    keys = nodes_where().with_only_columns(nodes.c.serial).limit(bindparam("limit")).offset(bindparam("offset"))
    is_wide = (nodes.c.type == "map") & (func.json_extract(nodes.c.memo, "$.scopes") > LISTED_ITEMS)
    return (
        _nodes_without_value(is_wide).where(nodes.c.serial.in_(keys.correlate(None))).order_by(nodes.c.serial)
    )


def _troubled() -> Selection:
    """The number and the rank of each scope of a block in which something went wrong."""
    rest, status = func.substr(nodes.c.path, func.length(bindparam("low")) + 1), nodes.c.status
    number = cast(rest, Integer).label("number")
    own = case((status == "failed", 0), (status == "cancelled", 1), else_=2)
    rank = func.min(case((rest.not_like("%/%/%"), own), (status == "failed", 3))).label("rank")
    of_block = nodes.c.run == bindparam("run"), _begins(nodes.c.path), _WENT_WRONG
    return select(number, rank).where(*of_block).group_by(number).having(rank.is_not(None))


def _count_troubled() -> Selection:
    scopes = _troubled().subquery()
    others = scopes.c.number.not_in(_listed("but"))
    return select(scopes.c.rank, func.count()).where(others).group_by(scopes.c.rank)


def _remarked_paths() -> Selection:
    alike = evidence.c.verdict == bindparam("verdict"), bindparam("repeats") == _REPEATS
    found = select(evidence.c.path).where(evidence.c.run == bindparam("run"), _IS_REMARKABLE, *alike)
    return found.order_by(evidence.c.serial.desc()).limit(bindparam("limit"))


def _evidence_at() -> Selection:
    wanted = evidence.c.run == bindparam("run"), evidence.c.path.in_(_listed("paths"))
    return columns_of(evidence, EvidenceRow).where(*wanted).order_by(evidence.c.serial)


def _latest_attempt() -> Selection:
    number = attempts.c.number == func.coalesce(bindparam("number"), attempts.c.number)
    found = between_slots(attempts, AttemptRow, attempts.c.path == bindparam("path"), number)
    return found.order_by(None).order_by(attempts.c.slot.desc()).limit(1)


nodes_at = Query(NodeRow, _nodes_at)
page_of_nodes = Query(NodeRow, _page_of_nodes)
worst_scopes = Statement(lambda: _troubled().order_by("rank", "number").limit(bindparam("limit")))
count_troubled = Statement(_count_troubled)
remarked_paths = Statement(_remarked_paths)
evidence_at = Query(EvidenceRow, _evidence_at)
latest_attempt = Query(AttemptRow, _latest_attempt)
usage = Statement(
    lambda: select(
        *(func.sum(func.json_extract(attempts.c.usage, f"$.{key}")) for key in NO_USAGE.to_dict())
    ).where(attempts.c.run == bindparam("run"), _begins(attempts.c.path), attempts.c.usage.is_not(None))
)
