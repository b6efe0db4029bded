"""All that is particular to SQLite: connecting, locking, its errors, and its dialect of SQL.

Statements are built with SQLAlchemy Core, compiled once, and run straight on the driver's connection, which
halves the cost of a step.
"""

import os
import sqlite3
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import ClauseElement, TableClause
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql.compiler import SQLCompiler

from graphx.adapters.store.tables import Row
from graphx.protocol.errors import StoreError

Connection = sqlite3.Connection
Error = sqlite3.Error

# How long to wait for a program other than GraphX to end its transaction.
_PATIENCE = 10.0


class Statement:
    def __init__(self, build: Callable[[], ClauseElement]) -> None:
        self._build = build

    @cached_property
    def _compiled(self) -> tuple[str, Sequence[str], dict[str, Any]]:
        """Its text, the names of its values in order, and those values that it has by itself."""
        compiled = self._build().compile(dialect=sqlite.dialect())
        assert isinstance(compiled, SQLCompiler)
        given = {name: bind.value for name, bind in compiled.binds.items() if not bind.required}
        return compiled.string, compiled.positiontup or (), given

    @cached_property
    def _values_of(self) -> Callable[[Row], tuple[Any, ...]]:
        return attrgetter(*self._compiled[1])

    def run(self, connection: Connection, **values: object) -> list[Any]:
        text, names, given = self._compiled
        ordered = names and [(given if name in given else values)[name] for name in names]
        return connection.execute(text, ordered).fetchall()

    def value(self, connection: Connection, **values: object) -> Any:
        found = self.run(connection, **values)
        return found[0][0] if found else None

    def each(self, connection: Connection, rows: Sequence[Row]) -> None:
        if rows:
            connection.executemany(self._compiled[0], map(self._values_of, rows))


class Query[R: Row](Statement):
    """Selects whole rows, and checks them."""

    def __init__(self, row: type[R], build: Callable[[], ClauseElement]) -> None:
        super().__init__(build)
        self._rows = list[row]

    def rows(self, connection: Connection, **values: object) -> list[R]:
        return msgspec.convert(self.run(connection, **values), self._rows)


def insert_if_new(into: TableClause, values: dict[str, Any], key: list[str]) -> ClauseElement:
    return sqlite.insert(into).values(values).on_conflict_do_nothing(index_elements=key)


def connect(path: str) -> Connection:
    if not os.path.exists(path):
        os.close(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600))
    connection = sqlite3.connect(
        Path(path).absolute().as_uri(),
        timeout=_PATIENCE,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
    )
    connection.executescript("PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA foreign_keys=ON")
    # Syncing a log that grows takes twice as long as syncing one that is reused, so it is reused early.
    connection.execute("PRAGMA wal_autocheckpoint=512")
    return connection


def prepare_file(connection: Connection) -> None:
    """Settings that the file keeps. A step dirties a few pages, so small ones mean less to sync."""
    connection.executescript("PRAGMA page_size=1024; PRAGMA journal_mode=WAL")


def has_table(connection: Connection, name: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall())


def begin(connection: Connection, *, writing: bool) -> None:
    connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")


def touch(connection: Connection) -> None:
    """Write a page, over whatever a killed writer left unannounced at the end of the log."""
    connection.execute("PRAGMA user_version=0")


def integrity_problems(connection: Connection) -> list[str]:
    return [line for (line,) in connection.execute("PRAGMA quick_check(5)") if line != "ok"]


def explain(path: str, error: Exception) -> StoreError:
    name = str(getattr(error, "sqlite_errorname", ""))
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return StoreError(
            "store_locked",
            f"{path} is locked by a program other than GraphX",
            "close its transaction, then try again",
        )
    if isinstance(error, OSError) or name.startswith(
        ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")
    ):
        fix = "free some space or mend the permissions, then try again; nothing that was committed is lost"
        return StoreError("store_unwritable", f"cannot write {path} ({error})", fix)
    if name.startswith("SQLITE_CONSTRAINT"):
        fix = "keep the store, which is unchanged, and report this as a bug in GraphX"
        return StoreError("internal", f"{path} refused a change that breaks one of its rules ({error})", fix)
    fix = "restore a backup, or move it away to start an empty store"
    return StoreError("store_damaged", f"{path} is damaged or was edited ({error})", fix)
