"""Reads a database whose writer was just killed.

SQLite writes a commit to its log, and then announces it in the log's shared index. A kill between the two
leaves it in doubt. While the index lives, nobody sees it and the next commit overwrites it. If all who have the
database open die first, the index is rebuilt from the log, and the commit counts.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path


def rows_after_a_kill(database, query):
    """The rows that the next process may find: those with the commit in doubt, and those without it."""
    with (
        tempfile.TemporaryDirectory() as folder,
        # Closed after the connection, since closing a file drops every lock that this process has on it.
        database.open("rb") as file,
        closing(sqlite3.connect(database, timeout=30, isolation_level=None)) as live,
    ):
        # Recovering the log is left to the product.
        live.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
        # No survivor writes to the log while it is copied.
        live.execute("BEGIN IMMEDIATE")
        Path(folder, "copy").write_bytes(file.read())
        Path(folder, "copy-wal").write_bytes(Path(f"{database}-wal").read_bytes())
        with closing(sqlite3.connect(Path(folder, "copy"))) as recovered:
            return {*live.execute(query), *recovered.execute(query)}
