"""The index by which runs are searched: a cache in a file of its own, which each search brings up to date.

So a run pays nothing for it, and the store needs no FTS5, whose tables a dump does not restore.
"""

import os
import sqlite3
import threading
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from msgspec.structs import asdict
from sqlalchemy import Update, bindparam, case, column, delete, exists, func, insert, select, table, update

from graphx.adapters.store import listing, sqlite
from graphx.adapters.store.sqlite import Statement
from graphx.adapters.store.statements import Selection
from graphx.adapters.store.tables import runs
from graphx.protocol.errors import StoreError
from graphx.protocol.limits import SEARCHED_INPUT_CHARACTERS
from graphx.protocol.search import RunQuery
from graphx.protocol.statuses import RUN_ENDED

# A row has its run's serial. Its `standing` is the status that the run ended with, or `open`.
_SCHEMA = """
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(id UNINDEXED, text, pieces, standing, tokenize = trigram)
"""
_words = table("words", *map(column, ("rowid", "id", "text", "pieces", "standing", "words")))
_is_its_run = _words.c.rowid == runs.c.serial
_standing = case((runs.c.ended_at.is_(None), "open"), else_=runs.c.status)
# The index knows runs of three characters. A shorter word is found among the `pieces`.
_SHORTEST_INDEXED = 3


def _pieces(text: str) -> str:
    """Each character and each pair of them, between spaces."""
    pairs = {word[at : at + 2] for word in set(text.split()) for at in range(len(word))}
    return f" {' '.join(pairs | set(text))} "


def _unindexed() -> Selection:
    branch = func.json_extract(runs.c.memo, "$.site.destination.name")
    inputs = listing.inputs_as_lines(SEARCHED_INPUT_CHARACTERS)
    text = func.printf("%s\n%s\n%s\n%s\n%s", runs.c.id, runs.c.workflow, runs.c.workspace, branch, inputs)
    return select(runs.c.serial, runs.c.id, text, func.pieces(text), _standing).where(
        runs.c.serial > bindparam("after")
    )


@cache
def _search(filters: listing.Filters) -> Statement:
    def found() -> Selection:
        wanted = _words.c.words.match(bindparam("phrases")), _words.c.rowid < bindparam("before")
        ids = select(runs.c.id).where(_is_its_run, *wanted, *listing.conditions(filters))
        return ids.order_by(_words.c.rowid.desc()).limit(bindparam("limit"))

    return Statement(found)


def _phrases(query: RunQuery) -> str:
    """With the filters among them, the index passes over the runs that those would refuse."""
    words = f"{query.text} {query.workflow or ''} {query.workspace or ''}".replace("\0", " ").split()
    wanted = [("text", it) if len(it) >= _SHORTEST_INDEXED else ("pieces", f" {it} ") for it in words]
    if query.status:
        wanted.append(("standing", query.status if query.status in RUN_ENDED else "open"))
    return " ".join(f'{name}:"{text.replace('"', '""')}"' for name, text in wanted) or '""'


def _ended_since() -> Update:
    ended = select(runs.c.serial).where(
        _words.c.words.match("standing:open"), _is_its_run, runs.c.ended_at.is_not(None)
    )
    status = select(runs.c.status).where(_is_its_run).scalar_subquery()
    return update(_words).where(_words.c.rowid.in_(ended.correlate(None))).values(standing=status)


_last = Statement(
    lambda: (
        select(_words.c.rowid, exists().where(_is_its_run, runs.c.id == _words.c.id))
        .order_by(_words.c.rowid.desc())
        .limit(1)
    )
)
_clear = Statement(lambda: delete(_words))
_add = Statement(
    lambda: insert(_words).from_select(["rowid", "id", "text", "pieces", "standing"], _unindexed())
)
_mark_ended = Statement(_ended_since)


class SearchIndex:
    def __init__(self, store: str) -> None:
        self._store, self._path = store, f"{os.path.dirname(store)}/search.db"
        self._turn = threading.Lock()

    def find(self, query: RunQuery, before: int, limit: int) -> list[str]:
        """The ids of the runs, newest first."""
        values = asdict(query) | {"before": before, "limit": limit, "phrases": _phrases(query)}
        try:
            with self._turn, closing(sqlite.connect(self._path)) as index:
                index.execute("ATTACH ? AS store", [f"{Path(self._store).absolute().as_uri()}?mode=ro"])
                _catch_up(index)
                return [run for (run,) in _search(listing.filters_of(query)).run(index, **values)]
        except (sqlite.Error, OSError) as error:
            fix = (
                "delete it, as it is only a cache"
                if sqlite3.sqlite_version_info >= (3, 34)
                else "get SQLite 3.34"
            )
            raise StoreError("store_unwritable", f"cannot search with {self._path} ({error})", fix) from error

    def forget(self) -> None:
        """It has a copy of the inputs of runs that are gone."""
        with suppress(FileNotFoundError):
            os.unlink(self._path)


def _catch_up(index: sqlite.Connection) -> None:
    index.execute(_SCHEMA)
    index.create_function("pieces", 1, _pieces)
    sqlite.begin(index, writing=True)
    last, is_there = next(iter(_last.run(index)), (0, True))
    if not is_there:
        # Later runs may have been given the serials of those that were removed.
        _clear.run(index)
    _mark_ended.run(index)
    _add.run(index, after=last if is_there else 0)
    index.commit()
