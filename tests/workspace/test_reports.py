import subprocess

import pytest
from msgspec.structs import replace

from graphx.protocol.workspace import Clues
from tests.support.repository import git, write_files
from tests.workspace.conftest import on_disk


def verify(bench, place, base, script, known=()):
    before = bench.measure(place).tree
    subprocess.run(script, shell=True, cwd=place.root, check=True)
    traces = bench.workspaces.traces(
        place,
        base,
        before,
        bench.measure(place).tree,
        Clues(remembered=frozenset(known), changed=frozenset(known)),
    )
    return traces, replace(place, reports=traces.reports)


@pytest.mark.parametrize("is_git", [True, False])
def test_report_is_no_part_of_a_revision_until_someone_else_changes_it(bench, is_git):
    repo = bench.repository() if is_git else bench.folder / "plain"
    write_files(repo, {"work": "1"})
    base, place = bench.measure(repo).tree, bench.place(repo)

    for run in "12":
        traces, place = verify(bench, place, base, f"mkdir -p out; echo {run} > out/junit.xml")
        assert (traces.before, traces.after, traces.left) == (base, base, ("out/junit.xml",))
        assert bench.measure(place).tree == bench.reopen().measure(place).tree == base

    write_files(repo, {"out/junit.xml": "mine"})
    assert bench.workspaces.changed(place, base, bench.measure(place).tree) == ["out/junit.xml"]


def test_report_that_git_comes_to_track_is_part_of_a_revision(bench):
    repo = bench.repository()
    base = bench.measure(repo).tree
    _, place = verify(bench, bench.place(repo), base, "echo 1 > lock")
    assert bench.measure(place).tree == base

    git(repo, "add", "lock")

    assert bench.workspaces.changed(place, base, bench.measure(place).tree) == ["lock"]


def test_file_that_has_become_a_report_is_neither_shown_as_deleted_nor_restored(bench):
    repo = bench.repository({"a": "1"})
    write_files(repo, {"junit.xml": "old"})
    base = bench.measure(repo)
    traces, place = verify(bench, bench.place(repo), base.tree, "echo new > junit.xml", ["junit.xml"])
    assert traces.before == traces.after == bench.measure(place).tree
    write_files(repo, {"a": "2"})
    now = bench.measure(place).tree

    assert bench.workspaces.changed(place, base.tree, now) == ["a"]
    assert "junit" not in bench.workspaces.diff(place, base.tree, now)
    bench.restore(place, base)
    assert {path: each[1] for path, each in on_disk(repo).items()} == {"a": b"1", "junit.xml": b"new\n"}


@pytest.mark.parametrize(
    ("script", "undone"),
    [
        ("git checkout -q -- .", ("deleted", "edited", "staged")),
        ("git clean -fq", ("added",)),
        ("git stash -qu", ("added", "deleted", "edited", "staged")),
        ("echo 'x = 1' > spaced; echo formatted > edited", ()),
        ("mv clean renamed", ()),
        ("echo '*.tmp' > .gitignore", ()),
    ],
)
def test_verifier_that_changes_the_work_leaves_no_report_and_what_it_undid_is_named(bench, script, undone):
    repo = bench.repository({"edited": "1", "staged": "2", "deleted": "3", "clean": "4", "spaced": "x = 1\n"})
    base = bench.measure(repo).tree
    write_files(repo, {"staged": "first"})
    git(repo, "add", "staged")
    write_files(repo, {"edited": "work", "staged": "second", "added": "new", "spaced": "x=1\n"})
    (repo / "deleted").unlink()

    traces, _ = verify(bench, bench.place(repo), base, script)

    assert (traces.undone, traces.left, traces.reports) == (undone, (), None)
    assert traces.before != traces.after
