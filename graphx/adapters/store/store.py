"""The SQLite store: one connection, opened on first use and shared between threads."""

import os
import threading
from types import TracebackType

import msgspec

from graphx.adapters.store import sqlite, statements
from graphx.adapters.store.session import Session
from graphx.adapters.store.tables import SCHEMA_VERSION
from graphx.protocol.errors import StoreError

_FAULTS = (sqlite.Error, msgspec.MsgspecError)


class SqliteStore:
    def __init__(self, home: str) -> None:
        self.path = f"{home}/graphx.db"
        self._turn = threading.Lock()
        self._opened: _Opened | None = None

    def read(self) -> "_Transaction":
        return _Transaction(self, self._turn, writing=False)

    def write(self) -> "_Transaction":
        return _Transaction(self, self._turn, writing=True)

    def opened(self) -> "_Opened":
        if self._opened is None:
            self._opened = _Opened(self.path)
        return self._opened

    def problems(self) -> list[str]:
        """What SQLite's own check finds wrong with the file."""
        with self.read():
            return sqlite.integrity_problems(self.opened().connection)

    def close(self) -> None:
        with self._turn:
            if opened := self._opened:
                self._opened = None
                # The last connection to close checkpoints.
                opened.lock.acquire()
                opened.connection.close()
                opened.lock.close()


class _Opened:
    def __init__(self, path: str) -> None:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        self.lock = sqlite.WriteLock(path)
        self.connection = sqlite.connect(path)
        self.session = Session(self.connection)
        if self._version(path) != SCHEMA_VERSION:
            self.lock.acquire()
            try:
                if self._version(path) != SCHEMA_VERSION:
                    from graphx.adapters.store.migrating import migrate

                    migrate(self.connection)
            finally:
                self.lock.release()

    def _version(self, path: str) -> str:
        known = sqlite.has_table(self.connection, "alembic_version")
        version = str(statements.schema_version.value(self.connection) or "") if known else ""
        if version > SCHEMA_VERSION:
            message = f"{path} has schema {version}, and this GraphX knows only up to {SCHEMA_VERSION}"
            raise StoreError("store_newer", f"{message}; upgrade GraphX")
        return version


class _Transaction:
    __slots__ = ("_locked", "_opened", "_store", "_turn", "_writing")

    def __init__(self, store: SqliteStore, turn: threading.Lock, *, writing: bool) -> None:
        self._store, self._turn, self._writing, self._locked = store, turn, writing, False

    def __enter__(self) -> Session:
        self._turn.acquire()
        try:
            self._opened = self._store.opened()
            if self._writing:
                self._opened.lock.acquire()
                self._locked = True
            sqlite.begin(self._opened.connection, writing=self._writing)
        except BaseException as error:
            self._leave()
            if isinstance(error, (*_FAULTS, OSError)):
                raise sqlite.explain(self._store.path, error) from error
            raise
        return self._opened.session

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        connection = self._opened.connection
        try:
            try:
                if error is None:
                    connection.commit()
            finally:
                connection.rollback()
        except sqlite.Error as fault:
            error = error or fault
        finally:
            self._leave()
        if isinstance(error, _FAULTS):
            raise sqlite.explain(self._store.path, error) from error

    def _leave(self) -> None:
        if self._locked:
            self._opened.lock.release()
        self._turn.release()
