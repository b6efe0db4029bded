"""The tables as statements need them. The migrations define them in full, with constraints, and the views."""

from sqlalchemy import column, table

# The migration that this release reads and writes.
SCHEMA_VERSION = "0002"
# The `slot` of an attempt or event is its run's serial times this, plus its own number.
SLOTS_PER_RUN = 2**32


def _columns(names: str):
    return map(column, names.split())


workflows = table("workflows", *_columns("digest ir"))
runs = table(
    "runs",
    *_columns("id workflow digest source dispatch memo created_at status idle outcome output"),
    *_columns("error_code error_message need usage ended_at workspace serial decisions"),
)
inputs = table("inputs", *_columns("run value"))
nodes = table(
    "nodes",
    *_columns("run path type memo status passed attempts value error_code error_message"),
    *_columns("reason need thread_id started_at ended_at serial"),
)
attempts = table(
    "attempts",
    *_columns("run serial path owner number type side_effect workspace memo reserved_at status input handle"),
    *_columns("tree_before head_before tree_after head_after error_code error_message usage ended_at slot"),
)
leases = table("leases", *_columns("position run path workspace mode held"))
events = table("events", *_columns("run seq at kind path attempt detail slot"))
evidence = table(
    "evidence", *_columns("run path type verdict place tree at attempt command given_by note serial")
)
earlier_results = table("earlier_results", *_columns("run value"))
requests = table("requests", *_columns("key fingerprint run"))
alembic_version = table("alembic_version", column("version_num"))
