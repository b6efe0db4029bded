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
from sqlalchemy import bindparam, column, delete, exists, func, insert, select, table

from graphx.adapters.store import listing, sqlite
from graphx.adapters.store.rows import json_text
from graphx.adapters.store.sqlite import Statement
from graphx.adapters.store.statements import Selection
from graphx.adapters.store.tables import runs
from graphx.protocol.errors import StoreError
from graphx.protocol.limits import SEARCHED_INPUT_CHARACTERS
from graphx.protocol.search import RunQuery

_SCHEMA = "CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(id UNINDEXED, text, tokenize = trigram)"
# A row has its run's serial.
_words = table("words", *map(column, ("rowid", "id", "text")))
# The index knows runs of three characters. A shorter word is looked for in the text.
_SHORTEST_INDEXED = 3


def _unindexed() -> Selection:
    branch = func.json_extract(runs.c.memo, "$.site.destination.name")
    parts = (
        runs.c.id,
        runs.c.workflow,
        runs.c.workspace,
        branch,
        listing.inputs_as_lines(SEARCHED_INPUT_CHARACTERS),
    )
    text = func.printf("\n".join(["%s"] * len(parts)), *parts)
    return select(runs.c.serial, runs.c.id, text).where(runs.c.serial > bindparam("after"))


def _found(filters: listing.Filters, has_phrases: bool) -> Selection:
    word = func.json_each(bindparam("short")).table_valued("value").c.value
    lacks_one = exists(
        select(word).where(func.instr(func.lower(_words.c.text), func.lower(word)) == 0).correlate(_words)
    )
    wanted = [_words.c.text.match(bindparam("phrases"))] * has_phrases + listing.conditions(filters)
    found = select(runs.c.id).where(_words.c.rowid == runs.c.serial, _words.c.rowid < bindparam("before"))
    return found.where(*wanted, ~lacks_one).order_by(_words.c.rowid.desc()).limit(bindparam("limit"))


@cache
def _search(filters: listing.Filters, has_phrases: bool) -> Statement:
    return Statement(lambda: _found(filters, has_phrases))


_last = Statement(
    lambda: (
        select(_words.c.rowid, exists().where(runs.c.serial == _words.c.rowid, runs.c.id == _words.c.id))
        .order_by(_words.c.rowid.desc())
        .limit(1)
    )
)
_clear = Statement(lambda: delete(_words))
_add = Statement(lambda: insert(_words).from_select(["rowid", "id", "text"], _unindexed()))


class SearchIndex:
    def __init__(self, store: str) -> None:
        self._store, self._path = store, f"{os.path.dirname(store)}/search.db"
        self._turn = threading.Lock()

    def find(self, query: RunQuery, before: int, limit: int) -> list[str]:
        """The ids of the runs, newest first."""
        words = query.text.replace("\0", " ").split()
        short = [each for each in words if len(each) < _SHORTEST_INDEXED]
        # With the filters among them, the index passes over most runs that those would refuse.
        long = (it for it in (*words, query.workflow, query.workspace) if it and len(it) >= _SHORTEST_INDEXED)
        phrases = " ".join('"' + each.replace('"', '""') + '"' for each in long)
        values = asdict(query) | {
            "before": before,
            "limit": limit,
            "phrases": phrases,
            "short": json_text(short),
        }
        try:
            with self._turn, closing(sqlite.connect(self._path)) as index:
                index.execute("ATTACH ? AS store", [f"{Path(self._store).absolute().as_uri()}?mode=ro"])
                _catch_up(index)
                return [
                    run for (run,) in _search(listing.filters_of(query), bool(phrases)).run(index, **values)
                ]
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
    sqlite.begin(index, writing=True)
    last, is_there = next(iter(_last.run(index)), (0, True))
    if not is_there:
        # Later runs may have been given the serials of those that were removed.
        _clear.run(index)
    _add.run(index, after=last if is_there else 0)
    index.commit()
