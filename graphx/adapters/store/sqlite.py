"""All that is particular to SQLite: connecting, locking, its errors, and its dialect of SQL.

Statements are built with SQLAlchemy Core, compiled once, and run straight on the driver's connection, which
halves the cost of a step.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from sqlalchemy import ClauseElement, TableClause
from sqlalchemy.dialects import sqlite

from graphx.protocol.errors import StoreError

type Row = tuple[Any, ...]
Connection = sqlite3.Connection
Error = sqlite3.Error

_PATIENCE = 10.0


class Statement:
    """Its values are positional: one for each `bindparam`, in the order in which they appear."""

    def __init__(self, build: Callable[[], ClauseElement]) -> None:
        self._build = build

    @cached_property
    def _sql(self) -> str:
        return str(self._build().compile(dialect=sqlite.dialect()))

    def rows(self, connection: Connection, *values: object) -> list[Row]:
        return connection.execute(self._sql, values).fetchall()

    def value(self, connection: Connection, *values: object) -> Any:
        rows = self.rows(connection, *values)
        return rows[0][0] if rows else None

    def each(self, connection: Connection, rows: Iterable[Row]) -> None:
        connection.executemany(self._sql, rows)


def upsert(
    into: TableClause, values: dict[str, Any], key: Sequence[str], changing: Sequence[str]
) -> ClauseElement:
    insert = sqlite.insert(into).values(values)
    if not changing:
        return insert.on_conflict_do_nothing(index_elements=key)
    return insert.on_conflict_do_update(
        index_elements=key, set_={name: insert.excluded[name] for name in changing}
    )


def connect(path: str) -> Connection:
    if not os.path.exists(path):
        os.close(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600))
    connection = sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False)
    connection.executescript("PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA foreign_keys=ON")
    # Syncing a log that grows takes twice as long as syncing one that is reused, so it is reused early.
    connection.execute("PRAGMA wal_autocheckpoint=256")
    return connection


def prepare_file(connection: Connection) -> None:
    """Settings that the file keeps. A step dirties a few pages, so small ones mean less to sync."""
    connection.executescript("PRAGMA page_size=2048; PRAGMA journal_mode=WAL")


def has_table(connection: Connection, name: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall())


def begin(connection: Connection, *, writing: bool) -> None:
    connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")


def integrity_problems(connection: Connection) -> list[str]:
    return [line for (line,) in connection.execute("PRAGMA quick_check(5)") if line != "ok"]


class WriteLock:
    """Held around every write, and so around every checkpoint.

    SQLite before 3.51.3 can corrupt a WAL database when one connection checkpoints just as another writes.
    """

    def __init__(self, database: str) -> None:
        self._database = database
        self._file = os.open(f"{database}.lock", os.O_RDWR | os.O_CREAT, 0o600)

    def acquire(self) -> None:
        # A blocking flock has no time limit, and a process that is suspended could hold it for ever.
        waited = 0.0
        while True:
            try:
                return fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if waited > 4 * _PATIENCE:
                    raise _locked(self._database) from None
                pause = min(0.0002 + waited / 10, 0.004)
                time.sleep(pause)
                waited += pause

    def release(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._file)


def _locked(path: str) -> StoreError:
    return StoreError(
        "store_locked", f"{path} is locked by another program; close its transaction, then try again"
    )


def explain(path: str, error: Exception) -> StoreError:
    name = str(getattr(error, "sqlite_errorname", ""))
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return _locked(path)
    if isinstance(error, OSError) or name.startswith(
        ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")
    ):
        fix = "free some space or mend the permissions, then try again; nothing that was committed is lost"
        return StoreError("store_unwritable", f"cannot write {path} ({error}); {fix}")
    fix = "restore a backup, or move it away to start an empty store"
    return StoreError("store_damaged", f"{path} is damaged or was edited ({error}); {fix}")
