"""What GraphX writes to OpenCode's database, which also holds the user's own sessions."""

import sqlite3
from contextlib import ExitStack, closing

import psutil
import pytest

from graphx.adapters.host.acp import replays

LAYOUT = """
PRAGMA journal_mode = WAL;
CREATE TABLE session_v2 (id TEXT PRIMARY KEY, parent_id TEXT, resume_attempts INTEGER DEFAULT 0);
CREATE TABLE job (session_id TEXT, kind TEXT);
INSERT INTO session_v2 (id, parent_id) VALUES ('users', NULL), ('users child', 'users');
INSERT INTO job VALUES ('users', 'subagent');
"""
OURS = """
INSERT INTO session_v2 (id, parent_id) VALUES ('ours', NULL), ('child', 'ours'), ('grandchild', 'child');
INSERT INTO job VALUES ('ours', 'subagent'), ('child', 'subagent'), ('ours', 'shell');
"""


@pytest.fixture
def opened(tmp_path):
    with ExitStack() as stack:

        def open_database(name, script):
            connection = stack.enter_context(closing(sqlite3.connect(tmp_path / name)))
            connection.executescript(script)
            return connection

        yield open_database


def test_the_database_is_the_one_with_our_session_whatever_else_is_open(opened, tmp_path):
    opened("locked.db", "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; CREATE TABLE notes (x);")
    opened("other.db", LAYOUT)
    opened("opencode.db", LAYOUT + OURS)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replays, "_BUSY_SECONDS", 0)
        assert replays.database_of(psutil.Process(), "ours") == (tmp_path / "opencode.db").resolve()


def test_forbidding_a_replay_leaves_the_users_sessions_and_jobs_alone(opened, tmp_path):
    database = opened("opencode.db", LAYOUT + OURS)

    replays.forbid_replay(tmp_path / "opencode.db", "ours")

    spent = database.execute("SELECT id FROM session_v2 WHERE resume_attempts > 10")
    assert {name for (name,) in spent} == {"ours", "child", "grandchild"}
    assert set(database.execute("SELECT * FROM job")) == {("users", "subagent"), ("ours", "shell")}


@pytest.mark.parametrize(
    "change",
    [
        "CREATE TRIGGER tidy AFTER DELETE ON job BEGIN DELETE FROM session_v2; END;",
        "ALTER TABLE job RENAME kind TO type;",
    ],
)
def test_a_database_of_another_layout_is_not_written(opened, tmp_path, change):
    database = opened("opencode.db", LAYOUT + OURS + change)
    before = list(database.iterdump())

    with pytest.raises(sqlite3.Error):
        replays.forbid_replay(tmp_path / "opencode.db", "ours")

    assert list(database.iterdump()) == before
