"""Evidence as rows that are only ever added, the results that a rerun may keep, and ways to what is open."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _run_column() -> sa.Column[str]:
    reference = sa.ForeignKey("runs.id", ondelete="CASCADE", deferrable=True, initially="DEFERRED")
    return sa.Column("run", sa.Text, reference, nullable=False)


def _let_attempts_wait() -> None:
    """SQLite changes a constraint only by making the table again, and then its indexes and triggers."""
    found = (
        "SELECT sql FROM sqlite_master WHERE tbl_name = 'attempts' AND sql NOT NULL ORDER BY type <> 'table'"
    )
    table, *dependents = op.get_bind().exec_driver_sql(found).scalars().all()
    for statement in (
        "CREATE TABLE old_attempts AS SELECT * FROM attempts",
        "DROP TABLE attempts",
        table.replace("status = 'limited'", "status = 'limited' OR status = 'waiting'"),
        "INSERT INTO attempts SELECT * FROM old_attempts",
        "DROP TABLE old_attempts",
        *dependents,
    ):
        op.execute(statement)


def upgrade() -> None:
    _let_attempts_wait()
    op.create_table(
        "evidence",
        sa.Column("serial", sa.Integer, primary_key=True),
        _run_column(),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("path", "type", "verdict", "place", "at")),
        *(sa.Column(name, sa.Text) for name in ("tree", "attempt", "command", "given_by", "note")),
        sa.CheckConstraint(
            "verdict = 'passed' OR verdict = 'failed' OR verdict = 'off'", name="evidence_verdict_is_known"
        ),
        sa.CheckConstraint("verdict <> 'passed' OR tree IS NOT NULL", name="a_pass_is_about_a_tree"),
    )
    op.create_index("evidence_by_check", "evidence", ["run", "path"])
    op.create_table(
        "earlier_results",
        _run_column(),
        sa.Column("value", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("run"),
    )
    op.add_column("workflows", sa.Column("version", sa.Integer, nullable=False, server_default="1"))
    op.add_column("events", sa.Column("tally", sa.Text))
    op.create_index("current_nodes", "nodes", ["run"], sqlite_where=sa.text(_IS_CURRENT))
    # A report finds what stands out through these. A step that passes and calls no model is in none of them.
    for name, table, columns, condition in (
        ("troubled_nodes", "nodes", ["path", "status", "passed"], "passed = 0 OR status = 'cancelled'"),
        ("remarks", "evidence", ["verdict", sa.text(_REPEATS)], "verdict <> 'passed' OR note IS NOT NULL"),
        ("attempts_with_usage", "attempts", ["path", "usage"], "usage IS NOT NULL"),
    ):
        op.create_index(name, table, ["run", *columns], sqlite_where=sa.text(condition))
    # An ACP agent may use a session's id again. A controller's task still does only one attempt.
    op.drop_index("one_attempt_per_task")
    op.create_index("attempts_by_task", "attempts", ["handle"], sqlite_where=sa.text("type = 'agent'"))
    has_ticket = sa.text("type = 'agent' AND json_extract(memo, '$.ticket')")
    op.create_index("one_attempt_per_task", "attempts", ["handle"], unique=True, sqlite_where=has_ticket)
    op.create_index("runs_by_workflow", "runs", ["workflow"])
    op.create_index("runs_by_status", "runs", ["status"])
    for statement in (*_TRIGGERS, *_VIEWS, *_OLD_EVIDENCE, _OLD_RESTORES, _OLD_BRANCHES):
        op.execute(statement)


_IS_CURRENT = "(ended_at IS NULL AND status <> 'pending') OR need IS NOT NULL OR type = 'worktree'"
_REPEATS = "instr(path, '[') > 0"

_TRIGGERS = (
    """CREATE TRIGGER evidence_never_changes BEFORE UPDATE ON evidence
       BEGIN SELECT RAISE(ABORT, 'evidence_never_changes'); END""",
    """CREATE TRIGGER evidence_stays_with_its_run BEFORE DELETE ON evidence
       WHEN EXISTS (SELECT 1 FROM runs WHERE id = OLD.run)
       BEGIN SELECT RAISE(ABORT, 'evidence_stays_with_its_run'); END""",
)

_VIEWS = (
    """CREATE VIEW v_evidence AS
       SELECT run, serial AS seq, path, type, verdict, place, tree, at, attempt, command, given_by, note
       FROM evidence""",
    # A check that has looked again shows what it said last.
    "DROP VIEW v_nodes",
    """CREATE VIEW v_nodes AS
       SELECT run, path, type, status, coalesce(json_extract(memo, '$.latest.passed'), passed) AS passed,
              attempts, thread_id, coalesce(json_extract(memo, '$.latest.value'), value) AS value,
              error_code, error_message, reason, started_at, ended_at
       FROM nodes""",
    # A cost is complete only if every token had a price and every turn told its usage.
    """CREATE VIEW v_costs AS
       SELECT run, path, run || '-' || serial AS attempt,
              json_extract(memo, '$.provider') AS provider, json_extract(memo, '$.model') AS model,
              json_extract(usage, '$.totalTokens') AS tokens,
              json_extract(usage, '$.cachedInputTokens') AS cached_tokens,
              json_extract(usage, '$.estimatedUsd') AS estimated_usd,
              coalesce(json_extract(usage, '$.pricedTokens'), 0) >= json_extract(usage, '$.totalTokens')
                  AND NOT coalesce(json_extract(usage, '$.unreportedTurns'), 0) AS is_complete
       FROM attempts WHERE usage IS NOT NULL""",
)

# Schema 0001 kept the trees on which a verifier had passed, and those that an approval was about, in its memo.
_OLD_EVIDENCE = (
    """INSERT INTO evidence (run, path, type, verdict, place, tree, at, attempt, command)
       SELECT a.run, a.path, 'verifier',
              CASE WHEN a.tree_before IN (SELECT value FROM json_each(n.memo, '$.holds'))
                   THEN 'passed' ELSE 'failed' END,
              a.workspace, a.tree_before, a.ended_at, a.run || '-' || a.serial, a.input
       FROM attempts a JOIN nodes n USING (run, path)
       WHERE a.type = 'verifier' AND a.status = 'succeeded' AND a.tree_before IS NOT NULL
       ORDER BY a.slot""",
    # A check that gave no verdict holds a tree if a person accepted it.
    """INSERT INTO evidence (run, path, type, verdict, place, tree, at, command, note)
       SELECT a.run, a.path, 'verifier', 'passed', a.workspace, a.tree_before, max(a.ended_at), a.input,
              'it was accepted without a verdict of its own'
       FROM attempts a JOIN nodes n USING (run, path)
       WHERE a.type = 'verifier' AND a.ended_at IS NOT NULL
         AND a.tree_before IN (SELECT value FROM json_each(n.memo, '$.holds'))
       GROUP BY a.run, a.path, a.workspace, a.tree_before HAVING NOT max(a.status = 'succeeded')""",
    """INSERT INTO evidence (run, path, type, verdict, place, tree, at)
       SELECT n.run, n.path, 'approval', CASE WHEN n.passed THEN 'passed' ELSE 'failed' END,
              about.key, about.value, n.ended_at
       FROM nodes n, json_each(n.memo, '$.about') about
       WHERE n.type = 'approval' AND n.status = 'succeeded' AND json_extract(n.memo, '$.withdrawn') IS NULL
       ORDER BY n.serial""",
)

# A report looks for what restores put aside only in the attempts that the run names.
_OLD_RESTORES = """
    UPDATE runs SET memo = json_set(memo, '$.putAside', (
        SELECT json_group_array(run || '-' || serial) FROM attempts
        WHERE slot BETWEEN runs.serial << 32 AND (runs.serial + 1 << 32) - 1
          AND json_extract(memo, '$.saved') IS NOT NULL))
    WHERE id IN (SELECT run FROM attempts WHERE json_extract(memo, '$.saved') IS NOT NULL)"""

# A commit is for the branch on which the work began.
_OLD_BRANCHES = """
    UPDATE runs SET memo = json_set(memo, '$.site.branch', (
        SELECT CASE WHEN instr(head_before, 'refs/heads/')
                    THEN substr(head_before, instr(head_before, 'refs/heads/') + 11)
               ELSE '' END
        FROM attempts WHERE slot BETWEEN runs.serial << 32 AND (runs.serial + 1 << 32) - 1
                        AND workspace = runs.workspace AND tree_before IS NOT NULL
        ORDER BY slot LIMIT 1))"""
