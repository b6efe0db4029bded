"""Keeps OpenCode v2's background service from running a turn of ours outside its lease.

As that service starts, it resumes each session that the database marks as running, and each background
sub-agent, without asking whose they are or whether their server lives. It has no switch for this, but it gives
up on a session that it has resumed too often. That count is stored, so it holds after a crash of the machine.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import psutil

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
# A running server keeps its jobs in memory. These rows are for the next one.
_REVIVABLE = f"session_id IN {_FAMILY} AND kind = 'subagent'"


def database_of(launched: psutil.Process) -> Path:
    """Its name depends on the release channel and the environment, so ask what the server has open."""
    for process in (launched, *launched.children(recursive=True)):
        for file in process.open_files():
            if file.path.endswith("-wal") and _has_sessions(path := Path(file.path.removesuffix("-wal"))):
                return path
    raise OSError("it has no database of sessions open")


def forbid_replay(database: Path, session: str) -> None:
    named = {"session": session}
    due = f"SELECT 1 FROM session_v2 WHERE {_RESUMABLE} UNION ALL SELECT 1 FROM job WHERE {_REVIVABLE}"
    with _connect(database) as connection, connection:
        if connection.execute(due, named).fetchall():
            # Checkpoints are OpenCode's to make.
            connection.execute("PRAGMA wal_autocheckpoint = 0")
            connection.execute(
                f"UPDATE session_v2 SET resume_attempts = {_TOO_OFTEN} WHERE {_RESUMABLE}", named
            )
            connection.execute(f"DELETE FROM job WHERE {_REVIVABLE}", named)


def _has_sessions(database: Path) -> bool:
    with _connect(database) as connection:
        return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'session_v2'").fetchall())


def _connect(database: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", _BUSY_SECONDS, uri=True))
