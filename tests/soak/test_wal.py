import sqlite3
import subprocess
import sys
from contextlib import closing

from tests.soak.wal import rows_after_a_kill

QUERY = "SELECT name FROM open_attempts"
# Putting the index back leaves what a kill leaves between the two halves of a commit.
_CUT_OFF = """
import sqlite3, sys
writer = sqlite3.connect(sys.argv[1])
writer.executescript("INSERT INTO open_attempts VALUES ('first')")
index = open(sys.argv[1] + "-shm", "r+b", buffering=0)
before = index.read()
writer.executescript("UPDATE open_attempts SET name = 'second'")
index.seek(0)
index.write(before)
print(flush=True)
input()
"""


def _read(database):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(QUERY).fetchall()


def test_a_commit_in_doubt_is_read_both_ways_and_stays_in_doubt(tmp_path):
    database = tmp_path / "store.db"
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE open_attempts (name)")

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _CUT_OFF, database], **pipes) as keeper:
        keeper.stdout.readline()
        assert rows_after_a_kill(database, QUERY) == {("first",), ("second",)}
        assert _read(database) == [("first",)]
        keeper.kill()

    assert _read(database) == [("second",)]
