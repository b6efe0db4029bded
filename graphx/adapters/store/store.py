"""The SQLite store: one connection, opened on first use and shared between threads."""

import os
import threading
import time
from contextlib import ExitStack
from types import TracebackType

import msgspec

from graphx.adapters.store import sqlite, statements
from graphx.adapters.store.locks import FileLock, ctrl_z_deferred
from graphx.adapters.store.machine import claim_for_this_machine
from graphx.adapters.store.search_index import SearchIndex
from graphx.adapters.store.session import StoreSession
from graphx.adapters.store.tables import SCHEMA_VERSION
from graphx.protocol.errors import StoreError
from graphx.protocol.search import RunQuery
lazy from graphx.adapters.store.migrating import migrate

_FAULTS = (sqlite.Error, msgspec.MsgspecError)
# Writes that follow one another within this time, with no other writer between, share one look at the version.
_TRUSTED_SECONDS = 0.005


class SqliteStore:
    def __init__(self, home: str, patience: float | None = None) -> None:
        self._patience = patience
        self._home, self.path = home, f"{home}/graphx.db"
        # Held to open the connection, and to use it.
        self._turn = threading.Lock()
        self._opened: _Opened | None = None
        self._index = SearchIndex(self.path)
        self._signals = ExitStack()
        self._signals.enter_context(ctrl_z_deferred())

    def read(self) -> _Transaction:
        return _Transaction(self, self._turn, writing=False)

    def write(self) -> _Transaction:
        return _Transaction(self, self._turn, writing=True)

    def lock_for(self, run: str) -> FileLock:
        try:
            return FileLock(f"{self._home}/runs/{run}/commit.lock", f"run {run}", self._patience)
        except OSError as error:
            raise sqlite.explain(self.path, error) from error

    def opened(self) -> _Opened:
        if self._opened is None:
            with self._turn:
                self._opened = self._opened or _Opened(self.path, self._patience)
        return self._opened

    def search(self, query: RunQuery, limit: int) -> list[str]:
        with self.read() as session:
            before = session.serial_before(query)
        return self._index.find(query, before, limit)

    def forget_searches(self) -> None:
        self._index.forget()

    def problems(self) -> list[str]:
        """What SQLite's own check finds wrong with the file."""
        with self.read():
            return sqlite.integrity_problems(self.opened().connection)

    def close(self) -> None:
        with self._turn:
            if opened := self._opened:
                self._opened = None
                opened.connection.close()
        self._signals.close()


class _Opened:
    def __init__(self, path: str, patience: float | None) -> None:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        claim_for_this_machine(path)
        # Held around every write, and so around every checkpoint beside another connection. SQLite before
        # 3.51.3 can corrupt a WAL database when one connection checkpoints just as another writes.
        self.lock = FileLock(f"{path}.lock", path, patience)
        self.connection = sqlite.connect(path)
        self.session = StoreSession(self.connection)
        self.trusted_until = 0.0
        if self._is_behind():
            with self.lock:
                if self._is_behind():
                    migrate(self.connection)

    def _is_behind(self) -> bool:
        return not sqlite.has_table(self.connection, "alembic_version") or self.version() < SCHEMA_VERSION

    def require_known_version(self, path: str) -> None:
        if (version := self.version()) > SCHEMA_VERSION:
            self.trusted_until = 0.0
            cause = f"{path} has schema {version}, and this GraphX knows only up to {SCHEMA_VERSION}"
            raise StoreError("store_newer", cause, "upgrade GraphX")
        self.trusted_until = time.monotonic() + _TRUSTED_SECONDS

    def version(self) -> str:
        return str(statements.schema_version.value(self.connection) or "")


class _Transaction:
    __slots__ = ("_opened", "_store", "_turn", "_writing")

    def __init__(self, store: SqliteStore, turn: threading.Lock, *, writing: bool) -> None:
        self._store, self._turn, self._writing = store, turn, writing

    def __enter__(self) -> StoreSession:
        try:
            self._opened = opened = self._store.opened()
            # This comes first, so that a writer that waits for it keeps no thread from reading.
            may_have_changed = opened.lock.__enter__() if self._writing else True
        except (*_FAULTS, OSError) as error:
            raise sqlite.explain(self._store.path, error) from error
        self._turn.acquire()
        try:
            sqlite.begin(opened.connection, writing=self._writing)
            # A later release may migrate the store while this process has it open. It takes the lock for that.
            if may_have_changed or time.monotonic() > opened.trusted_until:
                opened.require_known_version(self._store.path)
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return opened.session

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
            self._turn.release()
            if self._writing:
                self._opened.lock.__exit__()
        if isinstance(error, _FAULTS):
            raise sqlite.explain(self._store.path, error) from error
