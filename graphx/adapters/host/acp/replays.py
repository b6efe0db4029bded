"""Keeps OpenCode v2's background service from running a turn of ours outside its lease.

As that service starts, it resumes each session that the database marks as running, and each background
sub-agent, without asking whose they are or whether their server lives. It has no switch for this, but it gives
up on a session that it has resumed too often. That count is stored, so it holds after a crash of the machine.
A sub-agent, or a turn that a background command begins, cannot be marked ahead: see `opencode_plugin`.

The database is the user's. Only rows of our session and its sub-agents are written, in one transaction, and
nothing is written if the layout is not the one expected here.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

import psutil

from graphx.protocol.values import Usage

ERRORS = (OSError, psutil.Error, sqlite3.Error)
# OpenCode gives up after ten, and counts from zero again when a turn ends.
_TOO_OFTEN = 1000
_BUSY_SECONDS = 5
_FAMILY = """(
    WITH RECURSIVE family(id) AS (
        VALUES (:session) UNION SELECT child.id FROM session_v2 child JOIN family ON child.parent_id = family.id
    ) SELECT id FROM family
)"""
_RESUMABLE = f"id IN {_FAMILY} AND resume_attempts < {_TOO_OFTEN}"
# These rows only tell the next server which sub-agents to restart or report on. Their messages are elsewhere.
_REVIVABLE = f"session_id IN {_FAMILY} AND kind = 'subagent'"


def database_of(launched: psutil.Process, session: str) -> Path:
    """Its name depends on the release channel and the environment, so ask what the server has open."""
    for process in (launched, *launched.children(recursive=True)):
        with suppress(psutil.Error):
            for file in process.open_files():
                path = Path(file.path.removesuffix("-wal"))
                if file.path.endswith("-wal") and _has_session(path, session):
                    return path
    raise OSError("it has no database open that holds the session")


def forbid_replay(database: Path, session: str) -> None:
    named = {"session": session}
    due = f"SELECT 1 FROM session_v2 WHERE {_RESUMABLE} UNION ALL SELECT 1 FROM job WHERE {_REVIVABLE}"
    with _connect(database, "rw") as connection, connection:
        if connection.execute(due, named).fetchall():
            # Checkpoints are OpenCode's to make.
            connection.execute("PRAGMA wal_autocheckpoint = 0")
            connection.set_authorizer(_refuse_triggers)
            connection.execute(
                f"UPDATE session_v2 SET resume_attempts = {_TOO_OFTEN} WHERE {_RESUMABLE}", named
            )
            connection.execute(f"DELETE FROM job WHERE {_REVIVABLE}", named)


def spent_in(database: Path, session: str) -> Usage:
    """Through ACP, v2 tells its usage only at the end of a turn."""
    columns = "tokens_input, tokens_cache_read, tokens_cache_write, tokens_output + tokens_reasoning"
    with _connect(database, "ro") as connection:
        row = connection.execute(f"SELECT {columns} FROM session_v2 WHERE id = ?", (session,)).fetchone()
    fresh, read, written, made = (int(each or 0) for each in row or (0, 0, 0, 0))
    sent = fresh + read + written
    return Usage(sent, read, made, sent + made, written)


def _refuse_triggers(
    action: int, _table: str | None, _column: str | None, _schema: str | None, trigger: str | None
) -> int:
    """In a later OpenCode's database, a trigger could turn these two writes into any others."""
    writes = action in (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
    return sqlite3.SQLITE_DENY if writes and trigger else sqlite3.SQLITE_OK


def _has_session(database: Path, session: str) -> bool:
    """It may be any database of a plugin or an MCP server, so it is only read."""
    try:
        with _connect(database, "ro") as connection:
            return bool(connection.execute("SELECT 1 FROM session_v2 WHERE id = ?", (session,)).fetchall())
    except sqlite3.Error:
        return False


def _connect(database: Path, mode: Literal["ro", "rw"]) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{database.as_uri()}?mode={mode}", timeout=_BUSY_SECONDS, uri=True))
