"""The first schema: tables, the constraints that hold the guarantees, and the documented views."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_RUN_ENDED = "succeeded failed cancelled"
_NODE_ENDED = f"{_RUN_ENDED} skipped"
_ATTEMPT_ENDED = f"{_RUN_ENDED} lost resolved"
# Attempts that must never run twice at once.
_OPEN_WORK = "ended_at IS NULL AND (side_effect <> 'none' OR type = 'agent')"


def _of_run(table: str, run: str = "runs") -> str:
    """An attempt's or event's `slot` is its run's serial times 2**32, plus its own number.

    So a run's rows are appended side by side and need no index, which halves the pages that a step syncs.
    """
    return f"{table}.slot BETWEEN {run}.serial << 32 AND ({run}.serial + 1 << 32) - 1"


def _required(names: str, kind: Any = sa.Text) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names.split()]


def _optional(names: str, kind: Any = sa.Text) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names.split()]


def _among(column: str, values: str) -> str:
    # SQLite builds a temporary index for a long IN list on every write, so this spells the choices out.
    return "(" + " OR ".join(f"{column} = '{value}'" for value in values.split()) + ")"


def _statuses(table: str, live: str, ended: str) -> list[sa.CheckConstraint]:
    return [
        sa.CheckConstraint(_among("status", f"{ended} {live}"), name=f"{table}_status_is_known"),
        sa.CheckConstraint(
            f"{_among('status', ended)} = (ended_at IS NOT NULL)", name=f"{table}_end_has_a_time"
        ),
    ]


def _run_column() -> sa.Column[Any]:
    reference = sa.ForeignKey("runs.id", ondelete="CASCADE", deferrable=True, initially="DEFERRED")
    return sa.Column("run", sa.Text, reference, nullable=False)


def upgrade() -> None:
    _create_runs()
    _create_attempts()
    _create_leases()
    for name, (event, condition) in _TRIGGERS.items():
        op.execute(
            f"CREATE TRIGGER {name} BEFORE {event} WHEN {condition} BEGIN SELECT RAISE(ABORT, '{name}'); END"
        )
    deletions = (f"DELETE FROM {table} WHERE {_of_run(table, 'OLD')};" for table in ("attempts", "events"))
    op.execute(f"CREATE TRIGGER history_goes_with_its_run AFTER DELETE ON runs BEGIN {' '.join(deletions)} END")
    for name, query in _VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")


def _create_runs() -> None:
    op.create_table("workflows", *_required("digest ir"), sa.PrimaryKeyConstraint("digest"))
    op.create_table(
        "runs",
        sa.Column("serial", sa.Integer, primary_key=True),
        *_required("id workflow digest workspace dispatch status created_at memo"),
        *_required("idle", sa.Integer),
        sa.Column("decisions", sa.Integer, nullable=False, server_default="0"),
        *_optional("ended_at source outcome error_code error_message need usage output"),
        sa.UniqueConstraint("id"),
        sa.ForeignKeyConstraint(["digest"], ["workflows.digest"]),
        *_statuses("runs", "running waiting blocked ambiguous", _RUN_ENDED),
        sa.CheckConstraint("(status = 'succeeded') = (outcome IS 'success')", name="success_is_an_outcome"),
        sa.CheckConstraint("outcome IS NOT 'failure' OR status = 'failed'", name="failure_outcome_fails"),
    )
    op.create_index("runs_by_workspace", "runs", ["workspace"])
    op.create_index("runs_by_digest", "runs", ["digest"])
    op.create_table("inputs", _run_column(), *_required("value"), sa.PrimaryKeyConstraint("run"))
    op.create_table("requests", *_required("key fingerprint"), _run_column(), sa.PrimaryKeyConstraint("key"))
    op.create_table(
        "nodes",
        sa.Column("serial", sa.Integer, primary_key=True),
        _run_column(),
        *_required("path type status memo"),
        *_required("attempts", sa.Integer),
        *_optional("passed", sa.Integer),
        *_optional("need thread_id started_at ended_at reason error_code error_message value"),
        sa.UniqueConstraint("run", "path"),
        *_statuses("nodes", "running pending queued sleeping waiting blocked ambiguous", _NODE_ENDED),
        sa.CheckConstraint("passed IS NOT 1 OR status = 'succeeded'", name="only_success_passes"),
    )
    op.create_table(
        "events",
        sa.Column("slot", sa.Integer, primary_key=True),
        *_required("seq", sa.Integer),
        *_required("run at kind"),
        *_optional("path attempt detail"),
    )


def _create_attempts() -> None:
    op.create_table(
        "attempts",
        sa.Column("slot", sa.Integer, primary_key=True),
        *_required("serial number", sa.Integer),
        *_required("run path owner type side_effect status reserved_at workspace memo"),
        *_optional(
            "ended_at handle tree_before head_before tree_after head_after error_code error_message usage input"
        ),
        *_statuses("attempts", "active reserved offered limited ambiguous", _ATTEMPT_ENDED),
        sa.CheckConstraint(
            f"handle IS NOT NULL OR NOT {_among('status', 'active limited ambiguous succeeded')}",
            name="work_needs_a_handle",
        ),
    )
    is_open, is_agent = sa.text(_OPEN_WORK), sa.text("type = 'agent'")
    op.create_index(
        "one_open_attempt_per_node", "attempts", ["run", "owner"], unique=True, sqlite_where=is_open
    )
    op.create_index("one_attempt_per_task", "attempts", ["handle"], unique=True, sqlite_where=is_agent)


def _create_leases() -> None:
    op.create_table(
        "leases",
        sa.Column("run", sa.Text, sa.ForeignKey("runs.id"), nullable=False),
        *_required("path workspace mode"),
        *_required("position held", sa.Integer),
        sa.PrimaryKeyConstraint("run", "path", "workspace"),
        sa.CheckConstraint(_among("mode", "read write agent"), name="lease_mode_is_known"),
        sqlite_with_rowid=False,
    )
    is_mutation = sa.text("held AND mode = 'write'")
    op.create_index(
        "one_mutation_lease_per_workspace", "leases", ["workspace"], unique=True, sqlite_where=is_mutation
    )


_CONFLICTING_LEASE = """NEW.held AND NEW.mode <> 'agent' AND EXISTS (
    SELECT 1 FROM leases other
    WHERE other.held AND other.mode <> 'agent' AND 'write' IN (other.mode, NEW.mode)
      AND (other.run <> NEW.run OR other.path <> NEW.path)
      AND (instr(other.workspace || '/', NEW.workspace || '/') = 1
           OR instr(NEW.workspace || '/', other.workspace || '/') = 1))"""

_TRIGGERS = {
    "handles_never_change": ("UPDATE ON attempts", "OLD.handle IS NOT NULL AND NEW.handle IS NOT OLD.handle"),
    "attempts_end_once": ("UPDATE ON attempts", "OLD.ended_at IS NOT NULL"),
    "results_are_final": (
        "UPDATE ON nodes",
        "OLD.ended_at IS NOT NULL AND (NEW.status <> OLD.status OR NEW.passed IS NOT OLD.passed"
        " OR NEW.value IS NOT OLD.value)",
    ),
    "runs_end_once": ("UPDATE ON runs", "OLD.ended_at IS NOT NULL AND NEW.status <> OLD.status"),
    "new_leases_never_overlap": ("INSERT ON leases", _CONFLICTING_LEASE),
    "granted_leases_never_overlap": ("UPDATE ON leases", _CONFLICTING_LEASE),
    "a_mutation_keeps_its_lease": (
        "DELETE ON leases",
        "OLD.held AND OLD.mode = 'write' AND EXISTS (SELECT 1 FROM attempts"
        f" WHERE run = OLD.run AND owner = OLD.path AND {_OPEN_WORK} AND status = 'ambiguous')",
    ),
}


def _tokens(table: str) -> str:
    return f"coalesce(json_extract({table}.usage, '$.totalTokens'), 0) AS tokens"


_VIEWS = {
    "v_runs": f"""
        SELECT id AS run, workflow, status, outcome, workspace, dispatch, source, digest,
               (SELECT value FROM inputs WHERE inputs.run = runs.id) AS inputs, output,
               error_code, error_message, {_tokens("runs")}, created_at, ended_at
        FROM runs""",
    "v_nodes": """
        SELECT run, path, type, status, passed, attempts, thread_id, value, error_code, error_message, reason,
               started_at, ended_at
        FROM nodes""",
    "v_attempts": f"""
        SELECT runs.id AS run, path, number, runs.id || '-' || a.serial AS attempt, type, side_effect, a.status,
               CASE type WHEN 'agent' THEN handle END AS thread_id, a.workspace,
               tree_before AS revision_before, tree_after AS revision_after, input,
               a.error_code, a.error_message, {_tokens("a")}, reserved_at AS started_at, a.ended_at
        FROM runs CROSS JOIN attempts a ON {_of_run("a")}""",
    "v_leases": """
        SELECT leases.workspace, mode, run, path, nodes.status AS node_status, thread_id
        FROM leases JOIN nodes USING (run, path)
        WHERE held AND mode <> 'agent'""",
    "v_events": f"""
        SELECT runs.id AS run, seq, at, kind, path, attempt, detail
        FROM runs CROSS JOIN events ON {_of_run("events")}""",
}
