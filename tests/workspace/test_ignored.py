import os
import subprocess
import time

import pytest

from graphx.adapters.host.workspace import ignored
from graphx.adapters.host.workspace.ignored import written_by_agents
from tests.support.repository import write_files
from tests.workspace.conftest import let_stamps_settle


def turn(bench, place, attempt, work, by_agent=True):
    """What a host does around one turn. It is another host that sees the turn end."""
    files = str(bench.home / "files" / attempt)
    bench.measure(place)
    bench.workspaces.note_ignored(place, files)
    work()
    bench.workspaces = bench.reopen()
    bench.measure(place)
    return bench.workspaces.ignored_changes(place, files, attempt, by_agent=by_agent)


def test_ignored_files_that_were_written_or_deleted_are_named_and_caches_are_not(bench):
    repo = bench.repository({".gitignore": ".env\ndist/\nvenv/\n"})
    write_files(repo, {".env": "1", "dist/same": "1", "dist/gone": "1", "logs/old": "1"})

    def work():
        write_files(repo, {".env": "2", "dist/a/new": "", "logs/new": "", "source": ""})
        write_files(repo, {"dist/__pycache__/x": "", "node_modules/x": "", "venv/pyvenv.cfg": ""})
        (repo / "dist/gone").unlink()

    assert turn(bench, bench.place(repo, "logs"), "a", work) == [".env", "dist/a/new", "dist/gone", "logs/new"]


def test_write_that_keeps_an_ignored_files_stamp_is_seen(bench, monkeypatch):
    repo = bench.repository({".gitignore": ".env\n"})
    write_files(repo, {".env": "1"})
    # As on a file system whose clock does not tick during the test.
    monkeypatch.setattr(ignored, "stamped", lambda status: status.st_size)
    monkeypatch.setattr(ignored, "stamp", lambda status, since: ignored.UNSURE)

    assert turn(bench, bench.place(repo), "a", lambda: None) == []
    assert turn(bench, bench.place(repo), "b", lambda: write_files(repo, {".env": "2"})) == [".env"]


@pytest.mark.parametrize("at_first", [{}, {"dist/old": ""}])
def test_later_turn_still_names_what_the_first_turn_wrote(bench, at_first):
    repo = bench.repository({".gitignore": "dist/\n"})
    write_files(repo, at_first)
    turn(bench, bench.place(repo), "a", lambda: write_files(repo, {"dist/new": ""}))

    assert turn(bench, bench.place(repo), "a", lambda: None) == ["dist/new"]


def test_watching_a_workspace_without_ignored_files_writes_nothing_and_starts_nothing(bench, monkeypatch):
    place, files = bench.place(bench.repository()), str(bench.home / "files/a")
    bench.measure(place)
    monkeypatch.setattr(subprocess, "Popen", None)

    bench.workspaces.note_ignored(place, files)

    assert bench.workspaces.ignored_changes(place, files, "a", by_agent=True) == []
    assert os.listdir(bench.home / "files") == []


def test_ignored_file_is_an_agents_whoever_rewrites_it_until_it_stops_being_ignored(bench):
    work = bench.checkout(bench.repository({".gitignore": "lib/\n*.out\n"}))
    place = bench.worktree(work)
    turn(bench, place, "a", lambda: write_files(work, {"lib/util": "", "a.out": "", "b.out": ""}))
    turn(bench, place, "b", lambda: write_files(work, {"a.out": "built", "c.out": ""}), by_agent=False)
    with bench.workspaces.open(place, "read") as objects:
        others = {path: each.others for path, each in written_by_agents(objects, place).items()}
        assert others == {b"a.out": {"b"}, b"b.out": set(), b"lib/util": set()}

        assert turn(bench, place, "c", lambda: write_files(work, {".gitignore": "*.out\n"})) == []
        assert list(written_by_agents(objects, place)) == [b"a.out", b"b.out"]


def test_ignored_file_written_later_or_gone_counts_as_changed(bench):
    repo = bench.repository({".gitignore": "dist/\n"})
    write_files(repo, {"dist/app": ""})
    place, then, changed = bench.place(repo), time.time(), bench.workspaces.ignored_changed_since
    let_stamps_settle()
    write_files(repo, {"source": "", "dist/.DS_Store": ""})

    assert not changed(place, then, ["dist/app"])
    assert changed(place, then, ["dist/app", "dist/gone"])
    write_files(repo, {"dist/app": "2"})
    assert changed(place, then, [])
